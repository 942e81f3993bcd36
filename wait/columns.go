package wait

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

var (
	conditionColumn = regexp.MustCompile(`^\.?status\.conditions\[\?\(\s*@\.type\s*==\s*\\?["']([^"'\\]+)\\?["']\s*\)\]\.(status|reason|message)$`)
	// A condition with any other name, such as Paused or Active, can be False for good reasons.
	readinessName = regexp.MustCompile(`(?i)(ready|readytouse|available|healthy|programmed|established|accepted|synced|reconciled|reconcilesuccess|installed|applied|discovered|succeeded|completed?)$`)
	negatedName   = regexp.MustCompile(`(?i)(not|un)(ready|available|healthy|synced|reconciled|installed)|incomplete|(update|upgrade|version|patch)s?available|already`)
)

// signs are what an instance's status must show, beyond what kstatus asks, before it is ready.
type signs struct {
	// conditions must be True, and so must the booleans at the paths in flags.
	conditions []string
	flags      [][]string
	// phase is the value that status.phase must have, if the kind goes by that.
	phase string
	// statuses are the values that status.NAME.status must have, as pairs of a name and a value.
	statuses [][2]string
}

// signsOf reads the printer columns of one version of a CRD. Those of -o wide count only if no other has a sign.
func signsOf(crd *unstructured.Unstructured, version string) signs {
	var shown, wide signs
	for _, served := range records(crd.Object, "spec", "versions") {
		if text(served, "name") != version {
			continue
		}
		for _, column := range records(served, "additionalPrinterColumns") {
			into, path := &shown, strings.TrimSpace(text(column, "jsonPath"))
			if number(column, "priority") > 0 {
				into = &wide
			}
			fields := strings.Split(strings.TrimPrefix(path, "."), ".")
			if match := conditionColumn.FindStringSubmatch(path); match != nil && meansReady(match[1]) {
				into.conditions = append(into.conditions, match[1])
			} else if fields[0] == "status" && meansReady(fields[len(fields)-1]) && cmp.Or(typeAt(served, fields), text(column, "type")) == "boolean" {
				into.flags = append(into.flags, fields)
			}
		}
	}
	if len(shown.conditions)+len(shown.flags) > 0 {
		return shown
	}
	return wide
}

func meansReady(name string) bool {
	return readinessName.MatchString(name) && !negatedName.MatchString(name)
}

func typeAt(version map[string]any, fields []string) string {
	path := []string{"schema", "openAPIV3Schema"}
	for _, field := range fields {
		path = append(path, "properties", field)
	}
	return text(version, append(path, "type")...)
}

// verdict returns what is lacking. It is met if nothing is.
func (s signs) verdict(body *unstructured.Unstructured) Verdict {
	for _, name := range s.conditions {
		c := condition(body, name)
		switch observed := number(c, "observedGeneration"); {
		case c == nil:
			return Verdict{Reason: "its controller has not reported the condition " + name + " yet"}
		case observed > 0 && observed < body.GetGeneration():
			return Verdict{Reason: fmt.Sprintf("its %s condition is for generation %d, not %d", name, observed, body.GetGeneration())}
		case text(c, "status") != "True":
			// A run reports Unknown until it has ended.
			return Verdict{Reason: describeCondition(c), Failed: name == "Succeeded" && text(c, "status") == "False"}
		}
	}
	for _, path := range s.flags {
		if !flag(body.Object, path...) {
			return Verdict{Reason: strings.Join(path, ".") + " is not true"}
		}
	}
	for _, want := range s.statuses {
		if got := text(body.Object, "status", want[0], "status"); got != want[1] {
			return Verdict{Reason: fmt.Sprintf("its %s status is %s, not %s", want[0], cmp.Or(got, "not set yet"), want[1])}
		}
	}
	if phase := text(body.Object, "status", "phase"); s.phase != "" && phase != s.phase {
		return Verdict{Reason: fmt.Sprintf("its phase is %s, not %s", cmp.Or(phase, "not set yet"), s.phase), Failed: strings.EqualFold(phase, "failed")}
	}
	return Verdict{Met: true}
}

// Readiness judges one object as a wait for [Ready] does. The CRD is that of the object's kind. It is nil for a built-in
// kind, or if it could not be read; its printer columns then do not count.
func Readiness(object, crd *unstructured.Unstructured) Verdict {
	gvk := object.GroupVersionKind()
	j := newJudge(Ready, gvk.GroupKind(), nil)
	if crd != nil {
		j.signs = signsOf(crd, gvk.Version)
	}
	verdict, _ := j.ofBody(context.Background(), object.DeepCopy())
	return verdict
}

// readSigns gives the judge the signs in the kind's CRD, if it needs them. An error means that it has to be tried again.
func (k *kind) readSigns(ctx context.Context, resource schema.GroupVersionResource) error {
	builtIn := scheme.Scheme.IsGroupRegistered(resource.Group) || resource.Group == crds.Group || resource.Group == apiServices.Group
	if builtIn || k.judge.custom != nil || k.condition != Ready && k.condition != Jobs {
		return nil
	}
	name := resource.GroupResource().String()
	err := k.read(ctx, func(ctx context.Context) error {
		crd, err := k.Dynamic.Resource(crds).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			k.judge.signs = signsOf(crd, resource.Version)
		}
		return err
	})
	switch {
	case apierrors.IsForbidden(err):
		k.tracker.note(fmt.Sprintf("You may not read the CRD %s, so its objects are judged by kstatus alone: one with no status yet counts as ready", name))
	case err != nil && !isMissing(err, crds, name): // A kind with no CRD is an aggregated API's.
		return fmt.Errorf("its CRD, which says when it is ready, cannot be read: %w", err)
	}
	return nil
}
