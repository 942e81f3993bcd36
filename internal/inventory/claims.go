package inventory

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// ClaimsOf gives a verdict on each claim that was made from the templates of a StatefulSet which is being deleted.
// The set and its unit can be nil.
func ClaimsOf(s *snapshot.Snapshot, set *appsv1.StatefulSet, u *manager.Unit, data DataChoice, deleted func(*object.Meta) bool) []Object {
	if set == nil {
		return nil
	}
	var claims []Object
	for _, template := range set.Spec.VolumeClaimTemplates {
		for _, claim := range claimsByPrefix(s)[object.NewRef(object.Claim, set.Namespace, template.Name+"-"+set.Name)] {
			o := Object{Meta: claim, Via: object.NewRef(object.StatefulSet, set.Namespace, set.Name)}
			if !MadeBy(claim, set) {
				// One that has an owner or marks is judged by those.
				if _, marked := claim.Marks(); NamedBy(claim.Ref, set) && len(claim.Owners) == 0 && !marked {
					o.Ground, o.Verdict, o.Evidence = DoubtfulClaim, Lookalike, "They lack the labels that "+o.Via.String()+" gives its claims"
					claims = append(claims, o)
				}
				continue
			}
			if o.Ground, o.Evidence = groundOfClaim(s, claim, u, data, deleted); set.UID != "" && DeletesClaims(set) {
				// The set's controller makes it the claim's owner, if it has not yet.
				o.Ground, o.Evidence = Dependent, "Its StatefulSet is set to delete its claims"
			}
			o.Verdict = o.Ground.Verdict()
			claims = append(claims, o)
		}
	}
	return claims
}

func groundOfClaim(s *snapshot.Snapshot, claim *object.Meta, u *manager.Unit, data DataChoice, deleted func(*object.Meta) bool) (Ground, string) {
	marks, marked := claim.Marks()
	_, ownersGo := OwnersAreDeleted(s, claim, deleted)
	policy, kept := claim.Annotations[object.ResourcePolicyAnnotation]
	if u != nil && u.GitOps() != nil {
		if evidence := u.Store.Spares(false, nil, claim); evidence != "" {
			return KeptByPolicy, evidence
		}
	}
	switch {
	case marked && (u == nil || marks != u.Marks):
		return MarkedOtherwise, "Taken over by: " + marks.String()
	case len(claim.Owners) > 0 && !ownersGo:
		return MarkedOtherwise, claim.Ref.String() + " has an owner that stays"
	case kept:
		return KeptByPolicy, fmt.Sprintf("The live object has %s: %q", object.ResourcePolicyAnnotation, policy)
	case data == DataAsManager:
		return SetClaimLeft, "They were made from volumeClaimTemplates"
	}
	return SetClaim, "A StatefulSet of the release made it, and --delete-data was given"
}

// claimsByPrefix returns the claims by their names without the ordinal.
func claimsByPrefix(s *snapshot.Snapshot) map[object.Ref][]*object.Meta {
	return snapshot.Derive(s, object.Claim, func() map[object.Ref][]*object.Meta {
		index := map[object.Ref][]*object.Meta{}
		for _, claim := range s.OfKind(object.Claim) {
			prefix := object.NewRef(object.Claim, claim.Namespace, claim.Name[:max(strings.LastIndex(claim.Name, "-"), 0)])
			index[prefix] = append(index[prefix], claim)
		}
		return index
	})
}

// MadeBy reports whether a claim was made from one of a StatefulSet's templates. Such a claim has no owner and no
// marks: its name and the set's selector, which it gets as labels, are all that tie it to the set.
func MadeBy(claim *object.Meta, set *appsv1.StatefulSet) bool {
	return NamedBy(claim.Ref, set) && set.Spec.Selector != nil && labels.SelectorFromSet(set.Spec.Selector.MatchLabels).Matches(labels.Set(claim.Labels))
}

// NamedBy reports whether a replica of a StatefulSet mounts a claim, whoever has made it. Two sets can give one name.
func NamedBy(claim object.Ref, set *appsv1.StatefulSet) bool {
	return claim.Namespace == set.Namespace && slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
		ordinal, ok := strings.CutPrefix(claim.Name, template.Name+"-"+set.Name+"-")
		_, err := strconv.ParseUint(ordinal, 10, 32)
		return ok && err == nil
	})
}

// DeletesClaims reports whether a StatefulSet's claims are deleted with it.
func DeletesClaims(set *appsv1.StatefulSet) bool {
	return set != nil && set.Spec.PersistentVolumeClaimRetentionPolicy != nil &&
		set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// setIn returns the StatefulSet that an entry describes, or nil.
func setIn(entry *manager.Entry) *appsv1.StatefulSet {
	var set appsv1.StatefulSet
	if !entry.Is(object.StatefulSet) || json.Unmarshal(entry.JSON, &set) != nil {
		return nil
	}
	set.Namespace, set.UID = entry.Namespace, ""
	return &set
}

func (j *judge) isMember(m *object.Meta) bool {
	o, _ := j.verdictOn(m.UID)
	return o.Verdict == Member
}

// judgeClaimsOfAbsentSet finds the claims of a StatefulSet that only a record still describes. A record can be forged,
// so its word counts in its own namespace alone.
func (j *judge) judgeClaimsOfAbsentSet(entry *manager.Entry) {
	if entry.Namespace == j.u.ID.Namespace {
		for _, claim := range ClaimsOf(j.s, setIn(entry), j.u, j.op.Data, j.isMember) {
			j.give(claim)
		}
	}
}

// judgeClaimed finds the claims that an earlier attempt tied to the unit.
func (j *judge) judgeClaimed() {
	if j.mayHaveTied("") {
		_ = j.s.ListOne(snapshot.Scope{Kind: object.Claim}) // With no record, the unit has noted any kind that cannot be listed.
	}
	claimed := snapshot.Derive(j.s, object.Claim, func() map[string][]*object.Meta {
		byUnit := map[string][]*object.Meta{}
		for _, claim := range j.s.OfKind(object.Claim) {
			byUnit[claim.Annotations[object.ClaimedAnnotation]] = append(byUnit[claim.Annotations[object.ClaimedAnnotation]], claim)
		}
		return byUnit
	})
	for _, claim := range claimed[j.u.Tie()] {
		o := Object{Meta: claim}
		if o.Ground, o.Evidence = groundOfClaim(j.s, claim, j.u, j.op.Data, j.isMember); !j.mayHaveTied(claim.Namespace) {
			o.Ground, o.Evidence = CopiedMarks, "The release is not known to have used namespace "+claim.Namespace
		}
		j.give(o)
	}
}

// mayHaveTied reports whether a tie to the unit counts in a namespace. A unit whose owner has vanished has nothing else
// left that tells where it was.
func (j *judge) mayHaveTied(namespace string) bool {
	return slices.Contains(j.namespaces, namespace) || j.u.GitOps() != nil && !j.u.Recorded
}
