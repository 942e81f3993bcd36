package inventory

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// MadeBy reports whether a claim was made from one of a StatefulSet's templates. Such a claim has no owner and no
// marks: its name and the set's selector, which it gets as labels, are all that tie it to the set.
func MadeBy(claim *object.Meta, set *appsv1.StatefulSet) bool {
	if claim.Namespace != set.Namespace || set.Spec.Selector == nil {
		return false
	}
	for _, template := range set.Spec.VolumeClaimTemplates {
		ordinal, ok := strings.CutPrefix(claim.Name, template.Name+"-"+set.Name+"-")
		if _, err := strconv.ParseUint(ordinal, 10, 32); ok && err == nil {
			return labels.SelectorFromSet(set.Spec.Selector.MatchLabels).Matches(labels.Set(claim.Labels))
		}
	}
	return false
}
