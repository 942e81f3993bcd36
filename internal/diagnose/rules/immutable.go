package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/upgrade"
)

const (
	// FieldImmutable means that a chart changes a field that only a new object can have.
	FieldImmutable finding.ID = "field-immutable"
	// VersionStored means that a chart drops a version of a CRD at which instances may be stored.
	VersionStored finding.ID = "crd-version-stored"
)

// unchangeable explains fields that cannot be changed in place. It gives a command only where deleting loses no data.
func unchangeable(s *facts.Facts, t trial, evidence []string) finding.Finding {
	f := finding.Finding{
		ID: FieldImmutable, Object: t.Ref, Evidence: evidence,
		Fix: "Keep the old value in the chart. Or delete the object, and upgrade at once:", Command: advice.Replace(t.Ref),
	}
	fields, live := t.Immutable, upgrade.Meta(history.Entry{Ref: t.Ref, JSON: t.Live})
	switch {
	case t.Is(object.CRD) && strings.HasPrefix(fields[0], "status.storedVersions"):
		return storedVersion(t)
	case t.Is(object.StatefulSet):
		fields = replaceSet(&f, t)
	case t.Is(object.CRD, object.Namespace), t.IsCustom(), data.IsVolumeOrClaim(&live), data.MayBe(s.APIs, &live):
		f.Fix, f.Command = "Keep the old value in the chart.", advice.Command{}
		f.Caution = "Do not delete it, and do not give it a new name in the chart: either can destroy what it holds."
	}
	f.Summary = fmt.Sprintf("The chart changes %s of %s, which cannot be changed in place", finding.Some(fields), t.Ref)
	return f
}

func decoded[T any](raw []byte) (value T) {
	_ = json.Unmarshal(raw, &value) // A field of the wrong type is left out, and the server rejects it.
	return value
}

// replaceSet returns the fields that differ, since the server names only the spec.
func replaceSet(f *finding.Finding, t trial) []string {
	live, wanted := decoded[appsv1.StatefulSet](t.Live).Spec, decoded[appsv1.StatefulSet](t.JSON).Spec
	var fields []string
	samePods := equality.Semantic.DeepEqual(live.Selector, wanted.Selector)
	if !samePods {
		fields = append(fields, "spec.selector")
	}
	if live.ServiceName != wanted.ServiceName {
		fields, samePods = append(fields, "spec.serviceName"), false // A running Pod keeps its host name.
	}
	if (live.PodManagementPolicy == appsv1.ParallelPodManagement) != (wanted.PodManagementPolicy == appsv1.ParallelPodManagement) {
		fields = append(fields, "spec.podManagementPolicy")
	}
	sameClaim := func(a, b corev1.PersistentVolumeClaim) bool {
		if b.Spec.VolumeMode == nil {
			a.Spec.VolumeMode = nil // The server has filled it in.
		}
		return a.Name == b.Name && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && equality.Semantic.DeepEqual(a.Spec, b.Spec)
	}
	if !slices.EqualFunc(live.VolumeClaimTemplates, wanted.VolumeClaimTemplates, sameClaim) {
		fields = append(fields, "spec.volumeClaimTemplates")
		f.Caution = "Claims that exist keep their size and class. Only new ones follow the new template."
	}
	for _, template := range live.VolumeClaimTemplates {
		if !slices.ContainsFunc(wanted.VolumeClaimTemplates, func(other corev1.PersistentVolumeClaim) bool { return other.Name == template.Name }) {
			f.Caution = fmt.Sprintf("The chart no longer has the claim template %s, so the new Pods start without its data.", template.Name)
		}
	}
	// A new set has only what the chart gives it, also where the old one kept replicas that an autoscaler had added.
	if len(upgrade.ScaledAway(t.Live, t.JSON, t.Live, false)) > 0 && samePods {
		f.Fix, f.Command = "Keep the old value in the chart. Or give the chart all the replicas that run now, and run this again.", advice.Command{}
		f.Caution = "Do not replace the StatefulSet. The new one would have fewer replicas, and under whenScaled: Delete it destroys the data of the others."
	} else if samePods {
		f.Fix, f.Command = "Keep the old value in the chart. Or delete only the StatefulSet, and upgrade at once:", advice.ReplaceSetAlone(t.Ref)
	}
	if len(fields) == 0 {
		return t.Immutable
	}
	return fields
}

func definitionIn(raw []byte) apiextensionsv1.CustomResourceDefinition {
	return decoded[apiextensionsv1.CustomResourceDefinition](raw)
}

func storedVersion(t trial) finding.Finding {
	live, wanted := definitionIn(t.Live), definitionIn(t.JSON)
	stays := func(name string) bool {
		return slices.ContainsFunc(wanted.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == name })
	}
	f := finding.Finding{
		ID: VersionStored, Object: t.Ref,
		Summary: fmt.Sprintf("The chart drops version %s of %s, which status.storedVersions still lists",
			strings.Join(slices.DeleteFunc(live.Status.StoredVersions, stays), ", "), t.Ref),
		Fix:     "First upgrade to a chart that has both versions, and stores the new one. Then run this again, for the command that migrates.",
		Caution: "Deleting the CRD would delete every instance. Editing status.storedVersions alone can make them unreadable.",
	}
	for _, version := range live.Spec.Versions {
		if version.Storage && stays(version.Name) {
			f.Fix, f.Command = fmt.Sprintf("Store every instance as %s, and upgrade again:", version.Name), advice.MigrateStorage(t.Ref, version.Name)
		}
	}
	return f
}
