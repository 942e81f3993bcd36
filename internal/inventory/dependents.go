package inventory

import (
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// OwnersAreDeleted is the garbage collector's rule. It reports whether an object has owners, and each is gone or is
// being deleted. It also returns the first that is being deleted.
func OwnersAreDeleted(s *snapshot.Snapshot, m *object.Meta, deleted func(owner *object.Meta) bool) (first *object.Meta, all bool) {
	for _, reference := range m.Owners {
		switch owner, err := s.Owner(m, reference); {
		case errors.Is(err, cluster.ErrAbsent):
		case err != nil || !deleted(owner):
			return nil, false
		case first == nil:
			first = owner
		}
	}
	return first, len(m.Owners) > 0
}

// OwnersAreGone reports whether an object has owners, and each is confirmed gone.
func OwnersAreGone(s *snapshot.Snapshot, m *object.Meta) bool {
	_, gone := OwnersAreDeleted(s, m, func(*object.Meta) bool { return false })
	return gone
}

// LeavesDependents reports whether an object's deletion is set to leave its dependents.
func LeavesDependents(m *object.Meta) bool {
	return slices.Contains(m.Finalizers, metav1.FinalizerOrphanDependents)
}

// withoutOwner returns the objects of which no owner has been seen, by namespace. Their owners may be gone.
func withoutOwner(s *snapshot.Snapshot) map[string][]*object.Meta {
	type byNamespace map[string][]*object.Meta
	return snapshot.Derive(s, struct{}{}, func() byNamespace {
		found := byNamespace{}
		for _, m := range s.All() {
			seen := func(owner metav1.OwnerReference) bool { return s.ByUID(owner.UID) != nil }
			if len(m.Owners) > 0 && !slices.ContainsFunc(m.Owners, seen) {
				found[m.Namespace] = append(found[m.Namespace], m)
			}
		}
		return found
	})
}

// judgeOwnerless finds what is left of the dependents of members that are gone. Without it, a Pod that outlasts its
// Deployment would be nobody's, and the unit would pass for gone.
func (j *judge) judgeOwnerless() {
	absent := map[object.Ref]bool{}
	for _, entry := range j.Absent {
		absent[entry.Ref] = true
	}
	candidates := withoutOwner(j.s)
	for _, namespace := range slices.Sorted(maps.Keys(candidates)) {
		for _, m := range candidates[namespace] {
			o, found := j.tieToGoneOwner(m, absent)
			if !found {
				continue
			}
			if OwnersAreGone(j.s, m) {
				j.give(o)
			}
		}
	}
}

func (j *judge) tieToGoneOwner(m *object.Meta, absent map[object.Ref]bool) (Object, bool) {
	for _, owner := range m.Owners {
		had := j.op.Had[owner.UID] || slices.Contains(j.u.Progress.Owners, owner.UID)
		named := slices.ContainsFunc(snapshot.Ancestry(j.s.APIs, m, owner), func(ref object.Ref) bool { return absent[ref] })
		// The garbage collector never follows a reference to a kind that is not served, so there a record's word would
		// be the only ground.
		_, unserved := j.s.APIs.Kind(m.OwnerRef(owner).GroupKind())
		if (had || named) && (unserved == nil || m.Namespace == j.u.ID.Namespace) {
			return Object{Meta: m, Ground: Dependent, Via: m.OwnerRef(owner), Evidence: "Its owner was the release's, and is gone"}, true
		}
	}
	o := Object{Meta: m, Ground: Dependent, Via: m.OwnerRef(m.Owners[0])}
	_, unserved := j.s.APIs.Kind(o.Via.GroupKind())
	switch {
	case !m.IsWorkload() || unserved != nil || m.Namespace != j.u.Marks.Namespace:
		return o, false
	case m.Instance() == j.u.Marks.Name:
		o.Evidence = "It has the release's name in a label, and its owner is gone"
	case m.Instance() == "" && !j.u.Recorded && len(j.op.Had) == 0:
		o.Verdict, o.Evidence = Unknown, "Its owner is gone, and no record or label says whose that was"
	}
	return o, o.Evidence != ""
}

// judgeDependents follows the members to what the garbage collector deletes with them, and to the claims of their
// StatefulSets.
func (j *judge) judgeDependents() {
	for _, entry := range j.Absent {
		j.judgeClaimsOfAbsentSet(entry)
	}
	j.judgeClaimed()
	takesDependents := func(m *object.Meta) bool {
		o, _ := j.verdictOn(m.UID)
		return o.Verdict == Member && !LeavesDependents(m) && (o.Ground != InManifest || !j.u.LeavesDependents())
	}
	for i := 0; i < len(j.Objects); i++ { //nolint:intrange // The list grows while it is walked.
		o := j.Objects[i]
		if o.Verdict != Member {
			continue
		}
		for _, dependent := range j.s.Dependents(o.UID) {
			if owner, all := OwnersAreDeleted(j.s, dependent, takesDependents); all && owner != nil {
				j.give(Object{Meta: dependent, Ground: Dependent, Via: owner.Ref, Evidence: "Its owner is the release's"})
			}
		}
		if o.Is(object.StatefulSet) {
			set, err := snapshot.Get[*appsv1.StatefulSet](j.s, o.Ref)
			if err != nil && !cluster.Absent(err) {
				j.Unread[o.Ref] = err
			}
			for _, claim := range ClaimsOf(j.s, set, j.u, j.op.Data, takesDependents) {
				j.give(claim)
			}
		}
	}
}
