package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// Findings about what could not be read.
const (
	// CascadeUnknown refuses a plan of which a part that could need a decision cannot be seen.
	CascadeUnknown finding.ID = "cascade-unknown"
	// PartlyUnseen notes kinds that could not be listed, and that no decision rests on.
	PartlyUnseen finding.ID = "partly-unseen"
	// NotConfirmed means that it could not be read whether objects are gone.
	NotConfirmed finding.ID = "not-confirmed"
)

const needsEveryKind = "With no record, it can be confirmed gone only by a user who can list every kind"

// failures are the kinds that could not be read, each with the reason.
type failures = map[schema.GroupKind]error

// blindSpots is what follows from all that could not be read.
type blindSpots struct {
	refusals, unverifiable, notes []finding.Finding
}

// judgeBlindSpots refuses wherever a check that safety rests on could not run.
func judgeBlindSpots(s *snapshot.Snapshot, p *Plan) blindSpots {
	b := blindSpots{refusals: slices.Concat(unreadEntries(p), unreadContainers(s, p))}
	// blind gathers the kinds that the cascade cannot do without, wherever they showed.
	blind, unseen := unreadDependents(s, p)
	for _, u := range p.Units {
		maps.Copy(unseen, u.Inventory.Unseen)
		if u.Recorded {
			maps.Copy(blind, u.Inventory.Blind)
			continue
		}
		// Marks are all there is to go by. What the user may not list, the user could not delete either, so the rest can
		// be deleted. But it may be there.
		forbidden, failing := failures{}, failures{}
		for kind, err := range p.NotWaived(u.Inventory.Blind) {
			if apierrors.IsForbidden(err) && !p.Empty() {
				forbidden[kind] = err
			} else {
				failing[kind] = err
			}
		}
		for _, f := range unknownContents(u.ID, failing) {
			f.Fix = needsEveryKind
			b.refusals = append(b.refusals, f)
		}
		for _, f := range unknownContents(u.ID, forbidden) {
			f.ID, f.Flags, f.Fix = NotConfirmed, nil, needsEveryKind
			b.unverifiable = append(b.unverifiable, f)
		}
	}
	if len(b.refusals) == 0 {
		b.refusals = unreadKinds(p, p.NotWaived(blind))
	}
	b.notes = partlyUnseen(s, p, unseen)
	return b
}

// NotWaived returns the failures but those of API groups that the user has said to ignore, or that are withdrawn.
func (p *Plan) NotWaived(all map[schema.GroupKind]error) map[schema.GroupKind]error {
	all = maps.Clone(all)
	maps.DeleteFunc(all, func(kind schema.GroupKind, _ error) bool {
		return p.Options.Ignores(kind.Group) || p.Withdrawn[kind.Group]
	})
	return all
}

// unreadEntries refuses for objects that a record names and that cannot be read.
func unreadEntries(p *Plan) []finding.Finding {
	byKind, causes := map[schema.GroupKind][]object.Ref{}, failures{}
	for _, u := range p.Units {
		for _, ref := range slices.SortedFunc(maps.Keys(u.Inventory.Unread), object.Compare) {
			if p.At(ref) == nil {
				byKind[ref.GroupKind()], causes[ref.GroupKind()] = append(byKind[ref.GroupKind()], ref), u.Inventory.Unread[ref]
			}
		}
	}
	var refusals []finding.Finding
	for _, kind := range sortedKinds(p.NotWaived(causes)) {
		refusal := finding.Finding{
			ID: CascadeUnknown, Objects: byKind[kind], Evidence: []string{causes[kind].Error()},
			Summary: fmt.Sprintf("%s of the release cannot be read, so cannot be confirmed gone", finding.Count(len(byKind[kind]), "object")),
		}
		if errors.Is(causes[kind], cluster.ErrDiscovery) {
			refusal.Flags = []string{"--ignore-api " + kind.Group}
			refusal.Caution = "With that flag the rest is deleted, these are reported as unverified, and the history stays."
		}
		refusals = append(refusals, refusal)
	}
	return refusals
}

// unreadContainers refuses for each namespace, CRD and StatefulSet whose contents are not known.
func unreadContainers(s *snapshot.Snapshot, p *Plan) []finding.Finding {
	var refusals []finding.Finding
	for _, namespace := range p.OfKind(object.Namespace) {
		blind := s.List(s.Namespace(namespace.Name)...)
		for _, group := range s.APIs.Down() {
			blind[schema.GroupKind{Group: group}] = fmt.Errorf("%s: %w", group, cluster.ErrDiscovery)
		}
		refusals = append(refusals, unknownContents(namespace.Ref, p.NotWaived(blind))...)
	}
	for _, crd := range append(p.OfKind(object.CRD), p.Emptied...) {
		definition, err := s.Definition(crd.Name)
		if definition.Established {
			if _, err = s.APIs.Kind(definition.Kind); err == nil {
				err = s.ListOne(snapshot.Scope{Kind: definition.Kind})
			}
		}
		if err != nil && !errors.Is(err, cluster.ErrAbsent) {
			refusals = append(refusals, finding.Finding{
				ID: CascadeUnknown, Object: crd.Ref, Evidence: []string{err.Error()}, Command: advice.Why(crd.Ref),
				Summary: fmt.Sprintf("The instances of %s cannot be listed, so they are unknown, not absent", crd.Ref),
			})
		}
	}
	for _, set := range p.OfKind(object.StatefulSet) {
		if _, err := observe.Set(s, set.Ref); err != nil {
			refusals = append(refusals, finding.Finding{
				ID: CascadeUnknown, Object: set.Ref, Summary: fmt.Sprintf("The claims of %s are not known", set.Ref), Evidence: []string{err.Error()},
			})
		}
	}
	return refusals
}

// unreadDependents sorts the kinds in which a dependent could hide into those that the cascade cannot do without, and
// those that the garbage collector would delete unconfirmed.
func unreadDependents(s *snapshot.Snapshot, p *Plan) (blind, unseen failures) {
	var deleted []*object.Meta
	needed := snapshot.Scopes{}
	for _, item := range p.Items {
		if item.IsWorkload() && !item.Is(object.Pod) {
			needed[snapshot.Scope{Kind: object.Pod, Namespace: item.Namespace}] = true
		}
		// Any object can own a claim.
		if item.Reason != cascade.AsRecord && p.Options.Data != cascade.DeleteData {
			needed[snapshot.Scope{Kind: object.Claim, Namespace: item.Namespace}], deleted = true, append(deleted, item.Meta)
		}
	}
	blind, unseen = s.List(slices.Collect(maps.Keys(needed))...), failures{}
	maps.Copy(blind, inventory.UnreadData(s, deleted))
	if len(p.OfKind(object.Claim)) > 0 {
		// A tenant may not list volumes, and so cannot confirm that they are gone.
		if _, err := data.ListVolumes(s); apierrors.IsForbidden(err) {
			unseen[object.Volume] = err
		} else if err != nil {
			blind[object.Volume] = err
		}
	}
	for kind, err := range s.List(p.Extent(s)...) {
		if inventory.Lasting(s, kind, err) {
			unseen[kind] = err
		} else {
			blind[kind] = err
		}
	}
	return blind, unseen
}

func unreadKinds(p *Plan, blind failures) []finding.Finding {
	var refusals []finding.Finding
	for _, kind := range sortedKinds(blind) {
		refusal := finding.Finding{
			ID: CascadeUnknown, Evidence: []string{blind[kind].Error()},
			Summary: fmt.Sprintf("Objects of the kind %s cannot be read, so it is not known what would be deleted or left", kind),
		}
		switch {
		case cluster.MayPass(blind[kind]):
			refusal.Fix = "Run this again when the API server answers"
		case kind == object.Pod:
			refusal.Summary = "Pods cannot be listed, so they cannot be confirmed gone"
		case kind == object.Claim && p.Options.Data != cascade.DeleteData:
			refusal.Summary = "Claims cannot be listed, so it is not known whether data would be deleted"
			if p.Options.Data != cascade.KeepData {
				refusal.Flags = []string{"--delete-data"}
			}
		}
		if apierrors.IsForbidden(blind[kind]) {
			refusal.Fix = "Ask for the right to list them"
		}
		refusals = append(refusals, refusal)
	}
	return refusals
}

// unknownContents makes one refusal of the kinds that could hide part of what a namespace or a unit holds.
func unknownContents(container object.Ref, blind failures) []finding.Finding {
	if len(blind) == 0 {
		return nil
	}
	refusal := finding.Finding{
		ID: CascadeUnknown, Object: container,
		Summary: fmt.Sprintf("It is not known what %s holds: %s cannot be listed", container, finding.Count(len(blind), "kind")),
	}
	var groups []string
	for _, kind := range sortedKinds(blind) {
		if groups = append(groups, kind.Group); len(refusal.Evidence) < 3 {
			refusal.Evidence = append(refusal.Evidence, blind[kind].Error())
		}
	}
	if slices.Sort(groups); groups[0] != "" {
		refusal.Flags = []string{"--ignore-api " + strings.Join(slices.Compact(groups), ",")}
	}
	return []finding.Finding{refusal}
}

func partlyUnseen(s *snapshot.Snapshot, p *Plan, unseen failures) []finding.Finding {
	var forbidden, failing, evidence []string
	for _, kind := range sortedKinds(unseen) {
		if apierrors.IsForbidden(unseen[kind]) {
			forbidden = append(forbidden, kind.Kind)
		} else if kind.Kind != "" && !p.Withdrawn[kind.Group] {
			failing = append(failing, kind.String())
		}
	}
	failing = append(failing, slices.DeleteFunc(s.APIs.Down(), func(group string) bool { return p.Withdrawn[group] })...)
	if len(forbidden) > 0 {
		evidence = append(evidence, "You may not list: "+finding.Some(forbidden))
	}
	if len(failing) > 0 {
		evidence = append(evidence, "Not answering: "+finding.Some(failing))
	}
	if len(evidence) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: PartlyUnseen, Evidence: evidence,
		Summary: "Some kinds could not be listed, so dependents and strays among them are neither shown nor confirmed gone",
	}}
}

func sortedKinds[V any](byKind map[schema.GroupKind]V) []schema.GroupKind {
	return slices.SortedFunc(maps.Keys(byKind), func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
}
