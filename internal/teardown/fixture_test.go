package teardown

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

var (
	widget = schema.GroupKind{Group: "a.example.com", Kind: "Widget"}
	gadget = schema.GroupKind{Group: "b.example.com", Kind: "Gadget"}

	namespacedKinds = []schema.GroupKind{
		object.ConfigMap, object.Secret, object.Service, object.ServiceAccount, object.Claim, object.Pod, object.Deployment,
		object.ReplicaSet, object.Job, object.HelmRelease, widget, gadget,
	}
	clusterKinds = []schema.GroupKind{object.Namespace, object.CRD, object.ClusterRole, object.ValidatingWebhooks}
)

func plural(kind schema.GroupKind) string { return strings.ToLower(kind.Kind) + "s" }

// scene is a cluster on paper.
type scene struct {
	objects []*thing
	units   []*Unit
	targets []object.Ref
	// blind are the kinds that cannot be listed.
	blind    []schema.GroupKind
	mentions map[types.UID][]mention
}

type thing struct {
	object.Meta
}

func (s *scene) add(kind schema.GroupKind, namespace, name string) *thing {
	if slices.Contains(clusterKinds, kind) {
		namespace = ""
	}
	t := &thing{object.Meta{
		Ref: object.NewRef(kind, namespace, name), UID: types.UID(fmt.Sprint("uid-", len(s.objects))),
		Labels: map[string]string{}, Annotations: map[string]string{},
	}}
	s.objects = append(s.objects, t)
	return t
}

func (s *scene) crd(kind schema.GroupKind) *thing {
	return s.add(object.CRD, "", plural(kind)+"."+kind.Group)
}

func (s *scene) release(namespace, name string) *Unit {
	record := s.add(object.Secret, namespace, "record-of-"+name)
	u := &Unit{
		marks: object.Marks{Name: name, Namespace: namespace},
		Release: history.Release{Name: name, StorageNamespace: namespace, Records: []history.Record{
			{Meta: record.Meta, Revision: 1, Payload: &history.Payload{Status: history.Deployed}},
		}},
	}
	s.units = append(s.units, u)
	return u
}

func (s *scene) owned(namespace, name string, dependsOn ...string) *Unit {
	u := s.release(namespace, name)
	u.Owner = &manager.Owner{Meta: s.add(object.HelmRelease, namespace, name).Meta, Tracking: true}
	for _, other := range dependsOn {
		u.Owner.DependsOn = append(u.Owner.DependsOn, object.NewRef(object.HelmRelease, namespace, other))
	}
	u.origin = u.Owner
	return u
}

func (s *scene) refer(from, to *thing, field string) {
	if s.mentions == nil {
		s.mentions = map[types.UID][]mention{}
	}
	s.mentions[from.UID] = append(s.mentions[from.UID], mention{name: to.Name, field: field})
}

func (t *thing) in(u *Unit) *thing {
	u.named = append(u.named, inventory.Named{Entry: history.Entry{Ref: t.Ref}})
	return t.markedBy(u.marks)
}

func (t *thing) markedBy(marks object.Marks) *thing {
	t.Labels[object.ManagedByLabel] = "Helm"
	t.Annotations[object.ReleaseNameAnnotation], t.Annotations[object.ReleaseNamespaceAnnotation] = marks.Name, marks.Namespace
	return t
}

func (t *thing) under(owner *thing) *thing {
	t.Owners = append(t.Owners, metav1.OwnerReference{APIVersion: owner.GroupKind().WithVersion("v1").GroupVersion().String(), Kind: owner.Kind, Name: owner.Name, UID: owner.UID})
	return t
}

func (t *thing) held() *thing {
	t.Finalizers = []string{"example.com/cleanup"}
	return t
}

func (t *thing) kept() *thing {
	t.Annotations[object.ResourcePolicyAnnotation] = "keep"
	return t
}

func (s *scene) String() string {
	var text strings.Builder
	for _, t := range s.objects {
		fmt.Fprint(&text, t.Ref, " ", t.Annotations[object.ReleaseNameAnnotation], " ", t.Annotations[object.ResourcePolicyAnnotation], t.Finalizers)
		for _, owner := range t.Owners {
			fmt.Fprint(&text, " under ", owner.Name)
		}
		text.WriteString("\n")
	}
	return fmt.Sprint(&text, "targets: ", s.targets)
}

func (s *scene) decide(options Options) *Plan {
	var kinds []cluster.Kind
	for _, kind := range slices.Concat(namespacedKinds, clusterKinds) {
		kinds = append(kinds, cluster.Kind{
			GroupKind: kind, Version: "v1", Resource: plural(kind), Namespaced: slices.Contains(namespacedKinds, kind), Verbs: []string{"list", "delete"},
		})
	}
	world := inventory.NewWorld(cluster.NewAPIs(kinds))
	for _, scope := range world.Everything() {
		var metas []object.Meta
		for _, t := range s.objects {
			if t.Is(scope.Kind) {
				metas = append(metas, t.Meta)
			}
		}
		if slices.Contains(s.blind, scope.Kind) {
			world.Record(scope, nil, fmt.Errorf("listing %s: no answer", scope.Kind))
		} else {
			world.Record(scope, metas, nil)
		}
	}
	snapshot := newSnapshot(world, options)
	snapshot.units, snapshot.objects, snapshot.mentions = s.units, s.targets, s.mentions
	for _, kind := range []schema.GroupKind{widget, gadget} {
		snapshot.definitions[plural(kind)+"."+kind.Group] = lookup[inventory.Definition]{value: inventory.Definition{Kind: kind, Established: true}}
	}
	return Decide(snapshot)
}

// outline gives the plan's deletes by name: steps are apart by " > ", and what goes along is in brackets.
func outline(p *Plan) string {
	names := func(items []*Item) string {
		var all []string
		for _, item := range items {
			all = append(all, item.Name)
		}
		slices.Sort(all)
		return strings.Join(all, " ")
	}
	var steps []string
	for _, step := range p.Steps {
		if text := names(step.Items); len(step.Along) > 0 {
			steps = append(steps, text+" ("+names(step.Along)+")")
		} else if text != "" {
			steps = append(steps, text)
		}
	}
	return strings.Join(steps, " > ")
}
