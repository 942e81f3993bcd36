package needs

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// backend returns what is deleted of a Service and of the workloads behind it. It is empty if the Service still answers then.
func (f *finder) backend(service object.Ref) (providers []*cascade.Item) {
	item := f.c.At(service)
	if item != nil {
		providers = append(providers, item)
	}
	near := f.controllersWhere(func(w *workload) bool { return w.Namespace == service.Namespace })
	if len(near) == 0 {
		return providers
	}
	live, _ := snapshot.Get[corev1.Service](f.s, service) // One that cannot be read selects nothing.
	selector := labels.SelectorFromSet(live.Spec.Selector)
	stays := func(m *object.Meta) bool {
		return m.Is(object.Pod) && f.c.Item(m.UID) == nil && !m.Terminating() && selector.Matches(labels.Set(m.Labels))
	}
	if selector.Empty() || item == nil && slices.ContainsFunc(f.s.InNamespace(service.Namespace), stays) {
		return providers
	}
	return append(providers, itemsOf(slices.DeleteFunc(near, func(w *workload) bool { return !selector.Matches(labels.Set(w.Template.Labels)) }))...)
}

func (f *finder) mayHaveBackend() bool {
	return len(f.controllers)+len(f.byKind[object.Service]) > 0
}

// backends finds the webhooks and APIServices that call something which is deleted.
func (f *finder) backends() {
	if !f.mayHaveBackend() {
		return
	}
	for _, kind := range []schema.GroupKind{object.ValidatingWebhooks, object.MutatingWebhooks, object.APIService} {
		extensions, err := observe.Extensions(f.s, kind)
		f.unread(kind, err)
		for _, extension := range extensions {
			for _, service := range extension.Services {
				n := Need{
					Providers: f.backend(service), What: "the backend behind " + service.String(),
					Loss: "Each request that they cover fails afterwards, and that can stall this teardown.",
				}
				if len(n.Providers) > 0 && f.c.Item(extension.UID) == nil && (!slices.Contains(extension.Required, service) || observe.Dead(f.s, extension)) {
					continue // It loses nothing.
				}
				f.add(n, &extension.Meta)
			}
		}
	}
}

// converters finds the instances whose conversion webhook is deleted. A CRD is large, so of each API group only one is
// read, unless its converter is deleted or the target has it.
func (f *finder) converters() {
	if !f.mayHaveBackend() {
		return
	}
	f.unread(object.CRD, f.s.ListOne(snapshot.Scope{Kind: object.CRD}))
	other := map[string]bool{}
	for _, crd := range f.s.OfKind(object.CRD) {
		_, group, _ := strings.Cut(crd.Name, ".")
		ours := f.c.Item(crd.UID) != nil || f.c.Staying[crd.UID].Meta != nil
		if other[group] && !ours || !slices.ContainsFunc(crd.Writers, func(w object.Writer) bool { return w.Converter }) {
			continue
		}
		definition, _ := f.s.Definition(crd.Name) // A CRD that cannot be read names no converter.
		n := Need{
			Providers: f.backend(definition.Converter), What: "the converter behind " + definition.Converter.String(),
			Loss: "They may be unreadable afterwards, and a namespace that holds one may never finish deleting.",
		}
		if other[group] = len(n.Providers) == 0; !other[group] && definition.Established {
			if err := f.s.ListOne(snapshot.Scope{Kind: definition.Kind}); !f.emptied(definition.Kind) {
				f.unlisted(n.What, definition.Kind, err)
			}
			f.add(n, f.s.OfKind(definition.Kind)...)
		}
	}
}

// aggregatedAPIs finds the objects of an API whose APIService is deleted, and the autoscalers that read it.
func (f *finder) aggregatedAPIs() {
	if len(f.byKind[object.APIService]) == 0 {
		return
	}
	extensions, _ := observe.Extensions(f.s, object.APIService) // The plan fails without them.
	for _, extension := range extensions {
		item := f.c.Item(extension.UID)
		if item == nil || observe.Dead(f.s, extension) {
			continue
		}
		n := Need{Providers: []*cascade.Item{item}, What: "the API " + extension.Group, Loss: "Its objects cannot be read afterwards, and autoscalers get no metrics from it."}
		var users []*object.Meta
		for _, kind := range f.s.APIs.Stored() {
			if kind.Group == extension.Group {
				found, err := f.within(kind, reach{""})
				f.unlisted(n.What, kind.GroupKind, err)
				users = append(users, found...)
			}
		}
		if strings.HasSuffix(extension.Group, "metrics.k8s.io") {
			users = append(users, f.naming(n.What, observe.MetricsAPIs, is(extension.Group), object.Autoscaler)...)
		}
		f.add(n, users...)
	}
}
