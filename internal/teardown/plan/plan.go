// Package plan decides what a teardown does, and in which order. A plan is a function of a snapshot: nothing here has
// a client or a clock, so a dry run and a real run share one plan.
//
// The volume of a claim that stays is set to Retain if the teardown runs a hook Job or Pod; deletes a custom resource or a
// workload with an operator's finalizer, in the claim's namespace or in none; or deletes a custom resource there that
// owns a StatefulSet or a claim. A StatefulSet with no operator and no hook needs no edit.
//
// Few users may list every kind, so of the kinds that could hide a dependent only claims and Pods are a reason to refuse.
package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/graph"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/needs"
)

// Plan is all that a teardown will do in one cluster, and all that stands in its way.
type Plan struct {
	*cascade.Cascade
	// Steps are in an order in which they could run one by one.
	Steps      []Step
	Protection Protection
	// Unheld are the owners, by UID, whose manager cannot be stopped first.
	Unheld map[types.UID]bool
	// Servers are the APIServices that are deleted, by the API group that each serves.
	Servers map[string]types.UID
	// Withdrawn are those of their groups that have no backend. Their objects cease to exist with the APIService.
	Withdrawn map[string]bool

	// Existed are the UIDs of all objects that were seen, in the plan or not.
	Existed map[types.UID]bool

	// InUse says who still uses what is deleted. Each is also among the refusals or the notes.
	InUse []finding.Finding
	// Stays is what was considered and is not deleted.
	Stays []Staying
	Notes []finding.Finding
	// Unverifiable says why the teardown cannot end as confirmed, although it can run.
	Unverifiable []finding.Finding
	// Refusals must be empty for the plan to run.
	Refusals []finding.Finding

	// bindings are those of admission policies whose parameters are deleted too.
	bindings map[*cascade.Item]bool
}

// Step is one action of a plan. Its objects are deleted in parallel, and it ends when they are confirmed gone.
type Step struct {
	Stage Stage
	// After are the steps that must have ended before this one begins.
	After []Edge
	// Track names the unit, namespace or CRD whose own sequence of steps this is in. It is set under --keep-going only.
	Track object.Ref
	// Units are those that the step is for.
	Units []*cascade.Unit
	// Items are deleted. Along are deleted with them: their dependents, and the rest of a namespace.
	Items, Along []*cascade.Item
	// Emptied are CRDs that stay, and must be left with no instance.
	Emptied []*cascade.Item
	// Attachments are waited for, and are not part of the target.
	Attachments []*cascade.Item
	// Hooks are those of the step's one unit.
	Hooks []hooks.Hook
	// Remote is the plan for the cluster of the step's one unit. See [Plan.SetRemote].
	Remote *Plan
	// Changes says what the step does besides deleting.
	Changes []string
}

// Edge leads to an earlier step, by its index in [Plan.Steps].
type Edge struct {
	Step   int    `json:"step"`
	Reason string `json:"reason"`
}

// Decide returns the plan for a request. While the snapshot has reads pending, it may return none.
func Decide(s *snapshot.Snapshot, request cascade.Request) (*Plan, error) {
	c, err := cascade.Of(s, request)
	if err != nil || s.Pending() {
		return nil, err
	}
	extensions, extensionsErr := findExtensions(s, c)
	hooks, runTime := chooseHooks(s, c), probablyMadeAtRunTime(s, c, extensions)
	protection, cannotStay := protect(s, c, hooks, runTime)
	relation := needs.Of(s, c)
	placed := place(c, orderUnits(c, relation), extensions.dead, hooks, relation)
	p := &Plan{Cascade: c, Steps: schedule(placed, protection, hooks), Protection: protection, Stays: staying(s, c, runTime, protection.Leaving)}
	p.Servers, p.Withdrawn = extensions.servers(c)
	p.Existed, p.bindings = uidsOf(s.All()), bindingsIn(relation)

	blind := judgeBlindSpots(s, p)
	writers, writersErr := liveWriters(s, c)
	wouldReturn, mayReturn := appliedFromOutside(s, c)
	var unheldNotes []finding.Finding
	p.Unheld, unheldNotes = unheld(s, c)
	p.Unverifiable = blind.unverifiable
	p.Notes = slices.Concat(recordNotes(c), unheldNotes, placed.cycles, placed.order.cycles, hooks.notes, warnings(s, c, extensions), mayReturn, remotesLeft(c),
		blind.notes, leavingData(protection.Leaving))
	p.Refusals = slices.Concat(
		otherManagers(c), writers, ownerRefusals(s, c), unprovenRecords(s, c), sharedMarks(s, c), hooks.refusals, protectedNamespaces(c), blind.refusals,
		dataRefusals(s, c), cannotStay, claimsInUse(s, c), wouldReturn, withheld(c), foreignUnits(s, c), foreignObjects(s, c), historyRefusals(c), notInstalledByOwner(c),
	)
	if p.InUse = stillUsed(p, relation); c.Options.EvenIfInUse || c.Options.Unattended {
		p.Notes = append(withoutFlags(p.InUse), p.Notes...)
	} else {
		p.Refusals = append(slices.Clone(p.InUse), p.Refusals...)
	}
	return p, cmp.Or(extensionsErr, writersErr)
}

// Idle reports whether the step has nothing to show. It may still verify, or remove what an earlier step makes.
func (s Step) Idle() bool {
	return len(s.Items)+len(s.Along)+len(s.Hooks)+len(s.Changes) == 0 && s.Remote == nil
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool {
	return !slices.ContainsFunc(p.Steps, func(s Step) bool { return !s.Idle() })
}

// Position is a step's place among the stages of its track that have something to show, counted from 1.
type Position struct {
	Number, Of int
}

// Positions returns the position of each step. That of an idle step is zero. Steps of one stage in a row share theirs.
func (p *Plan) Positions() []Position {
	positions, counts, stages := make([]Position, len(p.Steps)), map[object.Ref]int{}, map[object.Ref]Stage{}
	for i, step := range p.Steps {
		if step.Idle() {
			continue
		}
		if stages[step.Track] != step.Stage || step.Remote != nil {
			counts[step.Track]++
		}
		stages[step.Track], positions[i].Number = step.Stage, counts[step.Track]
	}
	for i, step := range p.Steps {
		if !step.Idle() {
			positions[i].Of = counts[step.Track]
		}
	}
	return positions
}

// Graph returns the steps as nodes, by their indexes.
func (p *Plan) Graph() graph.Graph {
	g := make(graph.Graph, len(p.Steps))
	for i, step := range p.Steps {
		for _, edge := range step.After {
			g.Add(edge.Step, i)
		}
	}
	return g
}

// SeveralAnnotation is on a target, or on its newest record, from before the first delete of a command that has
// several. To a later run it shows that a target which is missing has been deleted, and not misspelt.
const SeveralAnnotation = "unmoor.dev/one-of-several"

// Settles reports whether a step deletes the binding of an admission policy, and a later one its parameter.
// The API server takes a moment to stop enforcing a binding.
func (p *Plan) Settles(step Step) bool {
	return slices.ContainsFunc(step.Items, func(item *cascade.Item) bool { return p.bindings[item] })
}

// Resumes reports whether the plan shows signs of an earlier attempt: a unit that is uninstalling, or a target that is
// being deleted or is marked as one of several.
func (p *Plan) Resumes() bool {
	return slices.ContainsFunc(p.Units, func(u *cascade.Unit) bool { return u.Progress.Resumed }) ||
		slices.ContainsFunc(p.Items, func(item *cascade.Item) bool {
			return item.Terminating() && (item.Reason == cascade.AsTarget || item.Reason == cascade.AsOwner) || item.Annotations[SeveralAnnotation] != ""
		})
}
