package controller

import (
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// The labels that steer the controller, on an owner or on its namespace.
const (
	// RecoverLabel, if "true", opts in to repairs of plain releases and to retries of Stalled HelmReleases.
	RecoverLabel = "unmoor.dev/recover"
	// GuardLabel, if "true", keeps a standing fence on owners.
	GuardLabel = "unmoor.dev/guard"
	// IgnoreLabel opts out of everything, with any value but "false". An annotation of this name does too.
	IgnoreLabel = "unmoor.dev/ignore"
)

// policy is what the labels ask for.
type policy struct {
	recover, guard, ignore bool
}

func policyOf(objects ...object.Meta) policy {
	var p policy
	for _, m := range objects {
		p.recover = p.recover || m.Labels[RecoverLabel] == "true"
		p.guard = p.guard || m.Labels[GuardLabel] == "true"
		for _, marks := range []map[string]string{m.Labels, m.Annotations} {
			value, set := marks[IgnoreLabel]
			p.ignore = p.ignore || set && value != "false"
		}
	}
	if p.ignore {
		return policy{ignore: true}
	}
	return p
}

// policyIn returns the policy of a namespace together with that of objects in it.
func (r *reconciler) policyIn(namespace string, objects ...object.Meta) policy {
	if m, found := r.cache.namespaces.get(object.NewRef(object.Namespace, "", namespace)); found {
		objects = append(objects, *m)
	}
	return policyOf(objects...)
}

// policyFor ignores the owner of unmoor's own release, whose fence would wait for a controller that is going.
func (r *reconciler) policyFor(o manager.Owner) policy {
	if !o.Remote && o.Marks() == (object.Marks{Name: r.OwnRelease, Namespace: r.Namespace}) {
		return policy{ignore: true}
	}
	return r.policyIn(o.Namespace, o.Meta)
}

// failing reports whether Flux says that a HelmRelease is in trouble, which is the only sign of a wedge that no
// record's label shows.
func failing(o manager.Owner) bool {
	return !o.Ready.True && o.Ready.Reason != "" && o.Ready.Reason != manager.ReasonProgressing
}
