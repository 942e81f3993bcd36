package inventory

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// ownerKinds are listed whole, since what Kubernetes makes from a member carries no marks.
var ownerKinds = []schema.GroupKind{object.Pod, object.ReplicaSet, object.Job, object.Claim}

// scopes returns where members can be. Elsewhere it looks for lookalikes, in the kinds that the unit has.
func (j *judge) scopes() []snapshot.Scope {
	selector := j.u.Store.Selector()
	scopes := snapshot.Selecting(selector, j.s.Namespace(""))
	for _, namespace := range j.namespaces {
		scopes = append(scopes, snapshot.Selecting(selector, j.s.Namespace(namespace))...)
	}
	named := map[snapshot.Scope]bool{}
	for _, kind := range ownerKinds {
		named[snapshot.Scope{Kind: kind, Namespace: j.u.Marks.Namespace}] = true
	}
	var elsewhere []snapshot.Scope
	operated := map[string]bool{}
	for _, entry := range j.u.Entries {
		if _, err := j.s.APIs.Kind(entry.GroupKind()); err != nil || named[snapshot.ScopeOf(entry.Ref)] {
			continue
		}
		named[snapshot.ScopeOf(entry.Ref)] = true
		if entry.Source == manager.FromManifest && !j.op.MembersOnly {
			elsewhere = append(elsewhere, snapshot.Scope{Kind: entry.GroupKind()})
		}
		if entry.Namespace != "" && entry.IsCustom() && !operated[entry.Namespace] {
			// An operator can make a dependent of any kind.
			operated[entry.Namespace], scopes = true, append(scopes, j.s.Namespace(entry.Namespace)...)
		}
		for _, kind := range ownerKinds {
			if entry.Namespace != "" && entry.IsWorkload() {
				named[snapshot.Scope{Kind: kind, Namespace: entry.Namespace}] = true
			}
		}
	}
	// A lookalike that is missed is only not listed.
	if j.u.Recorded {
		j.s.ListMeanwhile(snapshot.Selecting(selector, elsewhere)...)
	} else {
		j.s.List(snapshot.Selecting(selector, j.s.Everything())...)
	}
	return slices.AppendSeq(scopes, maps.Keys(named))
}

// sortBlindSpots tells the kinds that make the unit unknown from those that are only noted.
func (j *judge) sortBlindSpots(unlisted map[schema.GroupKind]error) (blind, unseen map[schema.GroupKind]error) {
	var members []*object.Meta
	for _, o := range j.With(Member) {
		members = append(members, o.Meta)
	}
	blind, unseen = map[schema.GroupKind]error{}, map[schema.GroupKind]error{}
	for _, group := range j.s.APIs.Down() {
		unlisted[schema.GroupKind{Group: group}] = fmt.Errorf("%s: %w", group, cluster.ErrDiscovery)
	}
	for kind, err := range unlisted {
		if j.u.Recorded && j.canDoWithout(kind) && Lasting(j.s, kind, err) {
			unseen[kind] = err
		} else {
			blind[kind] = err
		}
	}
	maps.Copy(blind, UnreadData(j.s, members))
	maps.Copy(blind, j.unreadAppliers())
	return blind, unseen
}

// canDoWithout reports whether a unit with a record can be confirmed gone without a list of a kind. What its entries
// name is then read by name.
func (j *judge) canDoWithout(kind schema.GroupKind) bool {
	has := func(match func(manager.Entry) bool) bool { return slices.ContainsFunc(j.u.Entries, match) }
	switch kind {
	case object.Pod:
		return !has(func(e manager.Entry) bool { return e.IsWorkload() || e.IsCustom() })
	case object.Claim:
		// Any object can own a claim. If all data is to be deleted, only those of a StatefulSet would be left.
		return j.op.Data == AllData && !has(func(e manager.Entry) bool { return e.Is(object.StatefulSet) || e.IsCustom() })
	}
	return true
}

// Lasting reports whether the failure to list a kind will last until someone acts: the kind is forbidden, or what
// serves it is down. Any other failure may pass, so nothing may be concluded from it.
func Lasting(s *snapshot.Snapshot, kind schema.GroupKind, err error) bool {
	switch {
	case apierrors.IsForbidden(err), errors.Is(err, cluster.ErrDiscovery), apierrors.IsMethodNotSupported(err):
		return true
	case errors.Is(err, snapshot.ErrPending), !object.NewRef(kind, "", "").IsCustom():
		return false
	case apierrors.IsNotFound(err):
		return true // Discovery shows a kind that its server does not have.
	}
	served, _ := s.APIs.Kind(kind)
	if definition, err := s.Definition(served.FullName()); err == nil {
		return definition.Converts
	}
	service, _ := s.Extension(object.NewRef(object.APIService, "", served.Version+"."+served.Group))
	return service.Unavailable
}
