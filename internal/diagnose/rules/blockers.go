package rules

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/diagnose/controllers"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Waiting is like objects that wait on one finalizer, with the verdict on its controller.
type Waiting struct {
	Objects []object.Meta
	Verdict controllers.Verdict
	// Obstacles would make the finalizer's removal fail.
	Obstacles []finding.Finding
}

// Holdup is what waits on one finalizer at or under a target.
type Holdup struct {
	// Target is zero, and Err says why, if it could not be read.
	Target  object.Meta
	Err     error
	Waiting []Waiting
	// Others are the other finalizers that terminating objects wait on there, Kubernetes' own aside.
	Others     []string
	BlindSpots []facts.BlindSpot
	// Partial is whether some of a namespace's contents, or of a CRD's instances, could not be listed.
	Partial bool
	// Data is, for each object that waits, the data that Kubernetes deletes once the object is gone.
	Data map[object.Ref][]object.Ref
	// Claims are, for each Pod that waits, the claims at risk that it keeps.
	Claims map[object.Ref][]object.Ref
	// Cascades is, for each object that waits, the deleted owner whose manager then deletes the rest of Data.
	Cascades map[object.Ref]object.Ref
	// Left is, for each owner that waits, what it has applied and would leave.
	Left map[object.Ref][]object.Ref
	// DataUnseen is why there could be more.
	DataUnseen error
}

// WaitingOn finds the terminating objects that have a finalizer: the target itself and, if that is a namespace or a
// CRD, its contents or instances.
func WaitingOn(s *facts.Facts, target object.Ref, finalizer string) Holdup {
	d, err := s.DetailOf(target)
	if err != nil {
		return Holdup{Err: err}
	}
	h := Holdup{Target: d.Meta}
	objects := []*object.Meta{&d.Meta}
	switch {
	case d.Is(object.Namespace):
		in := s.ContentsOf(d.Name)
		objects, h.Partial = append(objects, in.Objects...), !in.Whole() || len(s.APIs.Down()) > 0
	case d.Is(object.CRD):
		_, instances, err := instancesOf(s, d.Name)
		objects, h.Partial = append(objects, instances...), err != nil
	}
	objects = facts.Where(objects, (*object.Meta).Terminating)
	for _, m := range objects {
		h.Others = append(h.Others, facts.Where(m.OutsideFinalizers(), func(name string) bool { return name != finalizer })...)
	}
	h.Others = facts.SortedSet(h.Others)
	if !object.BuiltInFinalizer(finalizer) {
		h.Waiting = waiting(s, facts.Where(objects, func(m *object.Meta) bool { return slices.Contains(m.Finalizers, finalizer) }), finalizer)
	}
	h.BlindSpots = s.BlindSpots()
	h.findData(s)
	h.findClaims(s)
	h.findApplied(s, finalizer)
	return h
}

// findData leaves out what a namespace's deletion takes anyway.
func (h *Holdup) findData(s *facts.Facts) {
	h.Data = map[object.Ref][]object.Ref{}
	scopes := map[string][]snapshot.Scope{}
	var owners []object.Meta
	for _, w := range h.Waiting {
		for _, m := range w.Objects {
			if m.Namespace == "" {
				scopes[""] = s.Everything()
			} else if namespace, err := s.TryMeta(facts.NamespaceRef(m.Namespace)); err == nil && namespace.Terminating() {
				continue
			} else if scopes[m.Namespace] == nil {
				scopes[m.Namespace] = s.Namespace(m.Namespace)
			}
			owners = append(owners, m)
		}
	}
	h.DataUnseen = s.List(slices.Concat(slices.Collect(maps.Values(scopes))...)...)[object.Claim]
	seen := map[types.UID]bool{}
	for _, owner := range owners {
		for queue := []*object.Meta{&owner}; len(queue) > 0; queue = queue[1:] {
			m := queue[0]
			if seen[m.UID] {
				continue
			}
			// Without its finalizer, other data leaves what it holds behind. A claim does not.
			if seen[m.UID] = true; (m.UID != owner.UID || m.Is(object.Claim)) && data.Is(s.Snapshot, m) && (!data.ScaledAway(m) || m.UID == owner.UID) {
				h.Data[owner.Ref] = append(h.Data[owner.Ref], m.Ref)
			}
			if !inventory.LeavesDependents(m) {
				queue = append(queue, s.Dependents(m.UID)...)
			}
		}
	}
}

// findClaims takes any Pod of a deleted namespace to keep all its claims, since Kubernetes deletes Pods first.
func (h *Holdup) findClaims(s *facts.Facts) {
	h.Claims = map[object.Ref][]object.Ref{}
	for _, w := range h.Waiting {
		for _, pod := range facts.Where(w.Objects, func(m object.Meta) bool { return m.Is(object.Pod) }) {
			atRisk := snapshot.Derive(s.Snapshot, claimsAtRisk(pod.Namespace), func() []object.Ref { return data.ClaimsAtRisk(s.Snapshot, pod.Namespace) })
			h.Claims[pod.Ref] = facts.Where(atRisk, func(claim object.Ref) bool {
				m, err := s.Lookup(claim)
				return err != nil || !m.Terminating() && !data.ScaledAway(m) ||
					slices.ContainsFunc(podsByClaim(s, pod.Namespace)[claim.Name], func(user facts.Pod) bool { return user.UID == pod.UID }) ||
					data.ScaledAway(m) && m.Owners[0].UID == pod.UID
			})
		}
	}
}

type claimsAtRisk string

// findApplied finds what a manager that applies objects itself would then leave, or go on to delete.
func (h *Holdup) findApplied(s *facts.Facts, finalizer string) {
	h.Cascades, h.Left = map[object.Ref]object.Ref{}, map[object.Ref][]object.Ref{}
	for _, w := range h.Waiting {
		for _, m := range w.Objects {
			o, waits := cascadingOwner(s, []facts.Detail{{Meta: m}})
			leaves := owners.GitOpsOf(m.Ref) != nil && (!waits || o.UID != m.UID || strings.HasPrefix(finalizer, o.Manager.Finalizer()))
			if leaves {
				h.Left[m.Ref] = appliedBy(s, m.Ref)
			}
			if !waits || leaves && o.UID == m.UID || o.Remote {
				continue
			}
			for _, member := range appliedInventory(s, o).With(inventory.Member) {
				// An owner or a namespace can have data behind it.
				if !member.Terminating() && (data.Is(s.Snapshot, member.Meta) || owners.Is(member.Ref) || member.Is(object.Namespace)) {
					h.Data[m.Ref], h.Cascades[m.Ref] = append(h.Data[m.Ref], member.Ref), o.Ref
				}
			}
		}
	}
}

func appliedBy(s *facts.Facts, owner object.Ref) (applied []object.Ref) {
	if o, err := readOwner(s, owner); err == nil && !o.Remote {
		for _, member := range ownMembers(appliedInventory(s, o)) {
			applied = append(applied, member.Ref)
		}
	}
	return applied
}

func waiting(s *facts.Facts, objects []*object.Meta, finalizer string) []Waiting {
	var all []Waiting
	held := facts.Where(s.Detailed(objects), func(d facts.Detail) bool { return slices.Contains(d.Finalizers, finalizer) })
	for _, group := range facts.GroupBy(held, func(d facts.Detail) string {
		return d.Kind + controllers.JudgeFinalizer(s, d, finalizer).Key() + likenessOf(s, d).Webhooks
	}) {
		w := Waiting{Verdict: controllers.JudgeFinalizer(s, group[0], finalizer), Obstacles: ghostsAmong(s, group)}
		if w.Obstacles == nil {
			w.Obstacles = removalOf(s, group[0], finalizer)
		}
		for _, c := range group[0].Reasons() {
			w.Verdict.Evidence = append(slices.Clip(w.Verdict.Evidence), group[0].String()+" says "+c.String())
		}
		for _, d := range group {
			w.Objects = append(w.Objects, d.Meta)
		}
		all = append(all, w)
	}
	return all
}

// Backend judges what stands behind a webhook configuration or an APIService. A configuration is as alive as the
// liveliest of its webhooks. The result has the object as the one thing that waits.
func Backend(s *facts.Facts, extension object.Ref) Holdup {
	var h Holdup
	var v controllers.Verdict
	if extension.Is(object.APIService) {
		api, err := facts.Get(s, extension, newAPIService)
		h.Target, h.Err, v = api.Meta, err, apiBackend(s, api)
	} else {
		config, err := facts.Get(s, extension, newWebhookConfig)
		h.Target, h.Err, v = config.Meta, err, configBackend(s, config)
	}
	h.Waiting, h.BlindSpots = []Waiting{{Objects: []object.Meta{h.Target}, Verdict: v}}, s.BlindSpots()
	return h
}
