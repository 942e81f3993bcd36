package manager

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// OtherManager refuses to change what a manager that unmoor does not drive would change back.
const OtherManager finding.ID = "other-manager"

// Sign shows that a manager which unmoor only recognizes is at work. It is zero if there is none.
type Sign struct {
	Manager  string
	Evidence string
}

// Found reports whether there is a sign.
func (s Sign) Found() bool {
	return s.Manager != ""
}

// Refusal refuses to change a target that has the sign.
func (s Sign) Refusal(target object.Ref) finding.Finding {
	return finding.Finding{
		ID: OtherManager, Object: target, Evidence: []string{s.Evidence}, Flags: []string{"--ignore-manager"},
		Summary: fmt.Sprintf("%s is managed by %s, which unmoor cannot stop", target, s.Manager),
		Fix:     fmt.Sprintf("Make the change through %s", s.Manager),
		Caution: "With --ignore-manager, that manager may undo the change, or work against it.",
	}
}

// signature is one way to recognize a manager. All of its parts must match. A label or an annotation is KEY, for any
// value, or KEY=VALUE.
type signature struct {
	manager             string
	labels, annotations []string
	fieldManager        string
	// chartAnnotation is a key in Chart.yaml, and release is NAMESPACE/PREFIX of a release's name.
	chartAnnotation, release string
}

// signatures are from each project's source or documentation. docs/ownership.md lists them for users.
var signatures = []signature{
	{manager: "Fleet", chartAnnotation: "fleet.cattle.io/bundle-id"},
	{manager: "Fleet", fieldManager: "fleetagent"},
	{manager: "Sveltos", annotations: []string{"projectsveltos.io/owner-kind", "projectsveltos.io/owner-name"}},
	{manager: "Crossplane's provider-helm", fieldManager: "provider-helm"},
	{manager: "OLM", labels: []string{"olm.owner"}},
	{manager: "OLM", labels: []string{"olm.operatorframework.io/owner-kind", "olm.operatorframework.io/owner-name"}},
	{manager: "a ResourceSet of the Flux Operator", labels: []string{"resourceset.fluxcd.controlplane.io/name", "resourceset.fluxcd.controlplane.io/namespace"}},
	{manager: "AKS", labels: []string{"kubernetes.azure.com/managedby=aks"}},
	{manager: "AKS", release: "kube-system/aks-managed-"},
	{manager: "EKS", fieldManager: "eks"},
	{manager: "GKE", labels: []string{"addonmanager.kubernetes.io/mode"}, annotations: []string{"components.gke.io/component-name"}},
}

// Recognize returns the sign that an object's metadata gives.
func Recognize(m *object.Meta) Sign {
	for _, s := range signatures {
		switch {
		case s.fieldManager != "" && m.WrittenBy(s.fieldManager):
			return Sign{s.manager, fmt.Sprintf("%s has the field manager %s", m.Ref, s.fieldManager)}
		case len(s.labels) > 0 && hasAll(m.Labels, s.labels) && hasAll(m.Annotations, s.annotations):
			return Sign{s.manager, fmt.Sprintf("%s has the label %s", m.Ref, s.labels[0])}
		case len(s.labels) == 0 && len(s.annotations) > 0 && hasAll(m.Annotations, s.annotations):
			return Sign{s.manager, fmt.Sprintf("%s has the annotation %s", m.Ref, s.annotations[0])}
		}
	}
	return Sign{}
}

// RecognizeRelease returns the sign that a Helm release gives by its name, its chart and its newest record, which is
// zero if it has none.
func RecognizeRelease(release object.Ref, chartAnnotations map[string]string, record *object.Meta) Sign {
	for _, s := range signatures {
		switch {
		case s.chartAnnotation != "" && chartAnnotations[s.chartAnnotation] != "":
			return Sign{s.manager, "Its chart has the annotation " + s.chartAnnotation}
		case s.release != "" && strings.HasPrefix(release.Path(), s.release):
			return Sign{s.manager, "Its name begins with " + s.release}
		}
	}
	// These two leave no mark. Their programs are both named manager, and Helm's SDK writes records under that name.
	if record.WrittenBy("manager") {
		return Sign{
			"a controller that runs Helm, such as Cluster API's Helm add-ons or Sveltos",
			fmt.Sprintf("%s has the field manager \"manager\"", record.Ref),
		}
	}
	return Recognize(record)
}

// RecognizeWriter reports whether a field manager is that of a recognized manager.
func RecognizeWriter(fieldManager string) bool {
	return fieldManager != "" && slices.ContainsFunc(signatures, func(s signature) bool { return s.fieldManager == fieldManager })
}

func hasAll(set map[string]string, wanted []string) bool {
	for _, want := range wanted {
		key, value, exact := strings.Cut(want, "=")
		if got, ok := set[key]; !ok || exact && got != value {
			return false
		}
	}
	return true
}
