package rules

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/upgrade"
)

// OperatorDropped means that an upgrade deletes an operator with its resources, or while they stay.
const OperatorDropped finding.ID = "operator-dropped"

// droppedOperator finds the custom kinds that a workload of the release may edit now, and none may after the upgrade.
func droppedOperator(s *facts.Facts, u *upgrade.Upgrade, deleted []object.Ref) (findings []finding.Finding) {
	isDeleted := facts.IndexBy(deleted, func(ref object.Ref) object.Ref { return ref })
	workloads := facts.Where(u.From, func(e history.Entry) bool { return e.Is(facts.WorkloadKinds...) })
	if !slices.ContainsFunc(workloads, func(e history.Entry) bool { return isDeleted[e.Ref] != nil }) {
		return nil
	}
	before, after := policyIn(u.From), policyIn(u.To)
	staying := facts.Where(u.To, func(e history.Entry) bool { return e.Is(facts.WorkloadKinds...) })
	for _, kind := range s.APIs.Kinds() {
		crd, custom := crdOf(s, kind.GroupKind)
		if !custom {
			continue
		}
		defines := slices.ContainsFunc(slices.Concat(u.From, u.EarlierCRDs), func(e history.Entry) bool { return e.Ref == crd })
		operators := editors(before, workloads, kind, defines)
		if len(operators) == 0 || len(editors(after, staying, kind, defines)) > 0 || slices.ContainsFunc(operators, func(ref object.Ref) bool { return isDeleted[ref] == nil }) {
			continue
		}
		s.See(snapshot.Scope{Kind: kind.GroupKind})
		f := finding.Finding{ID: OperatorDropped, Object: operators[0]}
		for _, m := range s.OfKind(kind.GroupKind) {
			if held := len(m.OutsideFinalizers()) > 0; held || defines && isDeleted[m.Ref] == nil && isDeleted[crd] == nil {
				f.Objects = append(f.Objects, m.Ref)
			}
		}
		if len(f.Objects) > 0 {
			f.Summary = fmt.Sprintf("The chart no longer has %s, and nothing else in it serves %s", operators[0], finding.Count(len(f.Objects), kind.Kind+" object"))
			f.Fix = "Delete those objects in an earlier upgrade, while their operator runs. Or install another operator first."
			f.Caution = "With no operator, what they made is not cleaned up, and a finalizer makes their deletion hang."
			findings = append(findings, f)
		}
	}
	return findings
}

func policyIn(entries []history.Entry) facts.Policy {
	var objects []facts.RBACObject
	for _, entry := range entries {
		var u unstructured.Unstructured
		if entry.Group == object.Role.Group && u.UnmarshalJSON(entry.JSON) == nil {
			u.SetNamespace(entry.Namespace)
			if read, err := facts.NewRBACObject(&u); err == nil {
				objects = append(objects, read)
			}
		}
	}
	facts.Aggregate(objects)
	return facts.NewPolicy(objects, nil)
}

// editors returns the workloads whose account may edit a kind. A wildcard counts only for the chart's own kinds.
func editors(policy facts.Policy, workloads []history.Entry, kind cluster.Kind, defines bool) (found []object.Ref) {
	grants := policy.Grants(kind)
	for _, workload := range workloads {
		spec := decoded[struct {
			Spec struct {
				Template corev1.PodTemplateSpec `json:"template"`
			} `json:"spec"`
		}](workload.JSON).Spec.Template.Spec
		account := object.NewRef(object.ServiceAccount, workload.Namespace, cmp.Or(spec.ServiceAccountName, "default"))
		if slices.ContainsFunc(grants, func(g facts.Grant) bool { return g.IsFor(account) && (defines || g.Specific) }) {
			found = append(found, workload.Ref)
		}
	}
	return found
}
