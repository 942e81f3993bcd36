package argo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/applied"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// settingsName is the ConfigMap in which each installation of Argo CD says how it marks objects.
const settingsName = "argocd-cm"

// tracking is how one installation marks what it applies. It is Argo CD's [applied.Marking].
type tracking struct {
	// home is the installation's namespace. An Application there is named without its namespace.
	home, installation string
	// method is empty for the default: the label before Argo CD 3, and the annotation since.
	method, label string
}

const byLabel = "label"

func trackingIn(settings corev1.ConfigMap) tracking {
	return tracking{
		home: settings.Namespace, installation: settings.Data["installationID"], method: settings.Data["application.resourceTrackingMethod"],
		label: cmp.Or(settings.Data["application.instanceLabelKey"], object.InstanceLabel),
	}
}

func installations(s *snapshot.Snapshot) ([]tracking, error) {
	return snapshot.Ask(s, settingsName, func(ctx context.Context, c cluster.Reader) ([]tracking, error) {
		return cluster.Collect(ctx, c, cluster.Query{Kind: object.ConfigMap, Fields: "metadata.name=" + settingsName}, func(u *unstructured.Unstructured) (tracking, bool, error) {
			settings, err := cluster.As[corev1.ConfigMap](u)
			return trackingIn(settings), settings.Name == settingsName, err
		})
	})
}

// trackingOf returns the tracking of the installation that serves an Application.
func trackingOf(s *snapshot.Snapshot, o *manager.Owner) (tracking, error) {
	home := cmp.Or(o.StorageNamespace, o.Namespace)
	settings, err := snapshot.Get[corev1.ConfigMap](s, object.NewRef(object.ConfigMap, home, settingsName))
	if !errors.Is(err, cluster.ErrAbsent) {
		return trackingIn(settings), err
	}
	// With no status to go by, an Application outside every installation's namespace is that of the only one.
	if all, _ := installations(s); o.StorageNamespace == "" && len(all) == 1 {
		return all[0], nil
	}
	settings.Namespace = home
	return trackingIn(settings), nil
}

// Unit has the entries of status.resources. Those follow the source, so it is the marks that find every object.
func (by Manager) Unit(s *snapshot.Snapshot, o *manager.Owner) (*manager.Unit, error) {
	s.List(s.Everything()...)
	t, err := trackingOf(s, o)
	if err != nil {
		return nil, fmt.Errorf("finding out how Argo CD marks the objects of %s: %w", o.Ref, err)
	}
	if t.method == "" && t.labelsAlone(s, o) {
		t.method = byLabel
	}
	var entries []manager.Entry
	for _, listed := range o.Sync.Listed {
		switch {
		case listed.Is(object.CRD):
			entries = append(entries, manager.Entry{Ref: listed.Ref, Source: manager.FromCRDFolder})
		case listed.Wanted || t.method != byLabel: // By label, Argo CD also lists whatever else has that label.
			entries = append(entries, manager.Entry{Ref: listed.Ref, Source: manager.FromManifest, Current: true})
		}
	}
	u := applied.Unit(s, o, t, fmt.Sprint(t), entries)
	u.WeakMarks = t.method == byLabel
	return u, nil
}

// labelsAlone reports whether Argo CD has written an Application's objects with its label, and none with a tracking id.
func (t tracking) labelsAlone(s *snapshot.Snapshot, o *manager.Owner) (labelled bool) {
	t.method = byLabel
	for _, listed := range o.Sync.Listed {
		m, err := s.Lookup(listed.Ref)
		if err != nil {
			continue
		}
		if m.Annotations[trackingKey] != "" {
			return false
		}
		marks, _ := t.MarksOf(m)
		labelled = labelled || marks == o.Marks() && manager.Wrote(Manager{}, m)
	}
	return labelled
}

// Selector is empty: no request can select by an annotation.
func (tracking) Selector() string { return "" }

func (t tracking) MarksOf(m *object.Meta) (object.Marks, bool) {
	instance, _ := trackingID(m)
	if t.method == byLabel {
		instance = m.Labels[t.label]
	} else if m.Annotations[installKey] != t.installation {
		return object.Marks{}, false
	}
	ref := t.application(instance)
	return object.Marks{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}, instance != "" && !m.Is(object.CRD)
}

func (t tracking) Copier(m *object.Meta) (string, bool) {
	_, own := trackingID(m)
	switch {
	case t.method == byLabel && manager.Wrote(Manager{}, m), t.method != byLabel && own:
		return "", false
	case len(m.Writers) > 0 && !manager.Wrote(Manager{}, m):
		return m.Writers[0].Name, true
	}
	return "a program that copied another object", true
}

// application returns the Application that marks name as NAME or as NAMESPACE_NAME.
func (t tracking) application(instance string) object.Ref {
	if namespace, name, qualified := strings.Cut(instance, "_"); qualified {
		return object.NewRef(object.Application, namespace, name)
	}
	return object.NewRef(object.Application, t.home, instance)
}

// trackingID reads APPLICATION:GROUP/KIND:NAMESPACE/NAME, and reports whether that names the object itself.
func trackingID(m *object.Meta) (instance string, own bool) {
	parts := strings.SplitN(m.Annotations[trackingKey], ":", 3)
	if len(parts) != 3 {
		return "", false
	}
	namespace, name, _ := strings.Cut(parts[2], "/")
	// A hook with generateName is marked before it has a name.
	generated := name == "" && m.Annotations[hookKey]+m.Annotations[object.HookAnnotation] != ""
	return parts[0], parts[1] == m.Group+"/"+m.Kind && (name == m.Name || generated) && (m.Namespace == "" || namespace == m.Namespace)
}

// MarkedFor goes by a tracking id, or by the label of an installation that says that it tracks by label.
func (by Manager) MarkedFor(s *snapshot.Snapshot, m *object.Meta) object.Ref {
	instance, own := trackingID(m)
	if _, wrote := manager.WroteLast(by, m); !own && (!wrote || instance != "") {
		return object.Ref{}
	}
	var all []tracking
	if _, err := s.APIs.Kind(object.Application); err == nil {
		all, _ = installations(s) // Without them the namespace is not known.
	}
	all = slices.DeleteFunc(slices.Clone(all), func(t tracking) bool {
		_, marked := t.MarksOf(m)
		return !marked || own == (t.method == byLabel)
	})
	switch {
	case len(all) == 1:
		marks, _ := all[0].MarksOf(m)
		return object.NewRef(object.Application, marks.Namespace, marks.Name)
	case own:
		return tracking{}.application(instance)
	}
	return object.Ref{}
}
