package teardown

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// severalAnnotation is on a target, or on its newest record, from before the first delete of a command that has
// several. To a later run it shows that a target which is missing has been deleted, and not misspelt.
const severalAnnotation = "unmoor.dev/one-of-several"

// markTargets leaves owners alone, since a write can provoke their manager. It ignores failures: a target that
// cannot be edited may still be deleted, and --ignore-not-found resumes without the mark.
func (r *run) markTargets(ctx context.Context) {
	c := r.plan.cascade
	if len(c.request.Targets) < 2 {
		return
	}
	var targets []*object.Meta
	for _, item := range c.order {
		newest := item.Reason == AsRecord && item.unit.Via == object.Ref{} && item.UID == item.unit.Release.Newest().UID
		if newest || item.Reason == AsTarget && !item.Terminating() && slices.Contains(c.request.Targets, item.Ref) {
			targets = append(targets, item.Meta)
		}
	}
	_ = r.editAll(ctx, targets, setAnnotation(severalAnnotation, "true"))
}

func setAnnotation(name, value string) func(*unstructured.Unstructured) []cluster.Op {
	return func(u *unstructured.Unstructured) []cluster.Op {
		if u.GetAnnotations() == nil {
			return []cluster.Op{cluster.Set(map[string]string{name: value}, "metadata", "annotations")}
		}
		return setString(value, "metadata", "annotations", name)(u)
	}
}
