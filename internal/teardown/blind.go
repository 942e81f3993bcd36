package teardown

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Findings about what could not be read.
const (
	// CascadeUnknown refuses a plan of which a part that could need a decision cannot be seen.
	CascadeUnknown finding.ID = "cascade-unknown"
	// PartlyUnseen notes kinds that could not be listed, and that no decision rests on.
	PartlyUnseen finding.ID = "partly-unseen"
)

// blindRefusals refuses wherever a check that safety rests on could not run.
func (c *cascade) blindRefusals() []finding.Finding {
	refusals := c.unseenRefusals()
	for _, namespace := range c.ofKind(object.Namespace) {
		blind := c.world.BlindSpots(c.world.Namespace(namespace.Name))
		for _, group := range c.world.APIs.Down() {
			blind[schema.GroupKind{Group: group}] = fmt.Errorf("%s: %w", group, cluster.ErrDiscovery)
		}
		refusals = append(refusals, c.blindTo(namespace.Ref, blind)...)
	}
	for _, crd := range append(c.ofKind(object.CRD), c.emptied...) {
		err := c.definitions[crd.Name].err
		if kind, ok := c.instanceKind(crd.Name); ok && err == nil {
			if _, err = c.world.APIs.Kind(kind); err == nil {
				err = c.world.Blind(inventory.Scope{Kind: kind})
			}
		}
		if err != nil {
			refusals = append(refusals, finding.Finding{
				ID: CascadeUnknown, Object: crd.Ref, Evidence: []string{err.Error()}, Command: finding.Unmoor("why", crd.Ref),
				Summary: fmt.Sprintf("The instances of %s cannot be listed, so they are unknown, not absent", crd.Ref),
			})
		}
	}
	for _, u := range c.units {
		if _, readable := u.Release.NewestReadable(); !readable && !u.elsewhere() {
			// Marks are all there is to go by. What the user may not list, the user could not delete either.
			blind := c.world.BlindSpots(c.world.Marked())
			maps.DeleteFunc(blind, func(_ schema.GroupKind, err error) bool { return apierrors.IsForbidden(err) })
			refusals = append(refusals, c.blindTo(u.Release.Ref(), blind)...)
		}
	}
	return append(refusals, c.unlistable()...)
}

// unseenRefusals refuses for objects that a record names and that cannot be read.
func (c *cascade) unseenRefusals() []finding.Finding {
	byKind := map[schema.GroupKind][]object.Ref{}
	for _, ref := range slices.SortedFunc(maps.Keys(c.unseen), object.Compare) {
		if !c.leavesWithTarget(ref.Group) && !c.Options.ignores(ref.Group) {
			byKind[ref.GroupKind()] = append(byKind[ref.GroupKind()], ref)
		}
	}
	var refusals []finding.Finding
	for _, kind := range sortedKinds(byKind) {
		unseen := byKind[kind]
		refusal := finding.Finding{
			ID: CascadeUnknown, Objects: unseen, Evidence: []string{c.unseen[unseen[0]].Error()},
			Summary: fmt.Sprintf("%s of the release cannot be read, so cannot be confirmed gone", finding.Count(len(unseen), "object")),
		}
		if errors.Is(c.unseen[unseen[0]], cluster.ErrDiscovery) {
			refusal.Flags = []string{"--ignore-api " + kind.Group}
			refusal.Caution = "With that flag the rest goes, these are reported as unverified, and the history stays."
		}
		refusals = append(refusals, refusal)
	}
	return refusals
}

// unlistable refuses where claims or Pods may exist unseen.
func (c *cascade) unlistable() []finding.Finding {
	var refusals []finding.Finding
	checked := map[inventory.Scope]bool{}
	check := func(scope inventory.Scope, consequence string, flags ...string) {
		if err := c.world.Blind(scope); err != nil && !checked[scope] && c.namespaces[scope.Namespace] == nil {
			checked[scope] = true
			refusals = append(refusals, finding.Finding{ID: CascadeUnknown, Summary: consequence, Evidence: []string{err.Error()}, Flags: flags})
		}
	}
	for _, item := range c.order {
		if item.IsWorkload() && !item.Is(object.Pod) {
			check(inventory.Scope{Kind: object.Pod, Namespace: item.Namespace}, "Pods cannot be listed, so they cannot be confirmed gone")
		}
		// Any object can own a claim.
		if c.Options.Data != DeleteData && item.Reason != AsRecord {
			check(inventory.Scope{Kind: object.Claim, Namespace: item.Namespace},
				"Claims cannot be listed, so it is not known whether data would go", "--delete-data")
		}
		if err := c.sets[item.Ref].err; err != nil {
			refusals = append(refusals, finding.Finding{
				ID: CascadeUnknown, Object: item.Ref, Summary: fmt.Sprintf("The claims of %s are not known", item.Ref), Evidence: []string{err.Error()},
			})
		}
	}
	return refusals
}

// blindTo makes one refusal of the kinds that could hide part of what a container holds.
func (c *cascade) blindTo(container object.Ref, blind map[schema.GroupKind]error) []finding.Finding {
	var evidence, groups []string
	waivable := true
	for _, kind := range sortedKinds(blind) {
		if c.Options.ignores(kind.Group) || c.leavesWithTarget(kind.Group) {
			continue
		}
		if len(evidence) < 3 {
			evidence = append(evidence, blind[kind].Error())
		}
		groups, waivable = append(groups, kind.Group), waivable && kind.Group != ""
	}
	if len(groups) == 0 {
		return nil
	}
	refusal := finding.Finding{
		ID: CascadeUnknown, Object: container, Evidence: evidence,
		Summary: fmt.Sprintf("It is not known what %s holds: %s cannot be listed", container, finding.Count(len(groups), "kind")),
	}
	if slices.Sort(groups); waivable {
		refusal.Flags = []string{"--ignore-api " + strings.Join(slices.Compact(groups), ",")}
	}
	return []finding.Finding{refusal}
}

// leavesWithTarget reports whether an API group is served by an APIService of the target that has no backend.
// That one goes first, and the group's objects cease to exist for the cluster.
func (c *cascade) leavesWithTarget(group string) bool {
	return slices.ContainsFunc(c.extensions, func(e inventory.Extension) bool { return e.Group == group && group != "" && c.dead[e.UID] })
}

// blindNotes names the kinds in which a dependent could hide. The garbage collector would take it unconfirmed.
func (c *cascade) blindNotes() []finding.Finding {
	namespaces, wide := c.extent(nil)
	var scopes []inventory.Scope
	for _, namespace := range namespaces {
		if c.namespaces[namespace] == nil {
			scopes = append(scopes, c.world.Namespace(namespace)...)
		}
	}
	if wide && len(c.ofKind(object.Namespace)) == 0 {
		scopes = append(scopes, c.world.Everything()...)
	}
	if len(c.units) > 0 {
		scopes = append(scopes, c.world.Marked()...)
	}
	var forbidden, failing []string
	blind := c.world.BlindSpots(scopes)
	for _, kind := range sortedKinds(blind) {
		if apierrors.IsForbidden(blind[kind]) {
			forbidden = append(forbidden, kind.Kind)
		} else if !errors.Is(blind[kind], inventory.ErrNotRead) {
			failing = append(failing, kind.String())
		}
	}
	for _, group := range c.world.APIs.Down() {
		if !c.leavesWithTarget(group) {
			failing = append(failing, group)
		}
	}
	var evidence []string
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
