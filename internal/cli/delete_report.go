package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/teardown"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
	"github.com/unmoor-dev/unmoor/internal/teardown/run"
)

// The outcomes of a delete.
const (
	deletePlanned     = "planned"
	deleteNothing     = "nothing-to-do"
	deleteRefused     = "refused"
	deleteGone        = "gone"
	deleteStalled     = "stalled"
	deleteInterrupted = "interrupted"
)

type deleteDocument struct {
	report.Header
	Outcome  string            `json:"outcome"`
	DryRun   bool              `json:"dryRun"`
	Targets  []object.Ref      `json:"targets"`
	Missing  []object.Ref      `json:"missing,omitempty"`
	Releases []plannedRelease  `json:"releases,omitempty"`
	Steps    []plannedStep     `json:"steps"`
	Staying  []plan.Staying    `json:"staying,omitempty"`
	Notes    []finding.Finding `json:"notes,omitempty"`
	Refusals []finding.Finding `json:"refusals,omitempty"`
	undoing

	Gone       []object.Ref      `json:"gone,omitempty"`
	Left       []object.Ref      `json:"left,omitempty"`
	Unverified []object.Ref      `json:"unverified,omitempty"`
	StalledAt  plan.Stage        `json:"stalledAt,omitempty"`
	Findings   []finding.Finding `json:"findings,omitempty"`
	Diagnosis  *diagnose.Report  `json:"diagnosis,omitempty"`
	Resume     advice.Command    `json:"resume,omitzero"`
	Outside    *teardown.Outside `json:"outside,omitempty"`

	// selected is whether the targets were not named.
	selected bool
}

type plannedRelease struct {
	object.Ref
	Owner   object.Ref `json:"owner,omitzero"`
	Via     object.Ref `json:"via,omitzero"`
	Foreign bool       `json:"foreign,omitempty"`
}

type plannedStep struct {
	ID      int             `json:"id"`
	After   []plan.Edge     `json:"after,omitempty"`
	Stage   plan.Stage      `json:"stage"`
	Track   object.Ref      `json:"track,omitzero"`
	Objects []plannedObject `json:"objects,omitempty"`
	Along   []plannedObject `json:"along,omitempty"`
	Hooks   []hooks.Hook    `json:"hooks,omitempty"`
	Changes []string        `json:"changes,omitempty"`
	Remote  []plannedStep   `json:"remote,omitempty"`
}

type plannedObject struct {
	object.Ref
	Reason     cascade.Reason `json:"reason"`
	Via        object.Ref     `json:"via,omitzero"`
	Foreign    bool           `json:"foreign,omitempty"`
	HelmLeaves bool           `json:"helmLeaves,omitempty"`
	Evidence   []string       `json:"evidence,omitempty"`
}

func newDeleteDocument(targets []object.Ref, p *plan.Plan, dryRun bool) deleteDocument {
	document := deleteDocument{
		Header: report.NewHeader("Delete"), Outcome: deletePlanned, DryRun: dryRun, Targets: targets, Missing: p.Missing,
		Steps: plannedSteps(p), Staying: p.Stays, Notes: slices.Concat(p.Notes, p.Unverifiable),
	}
	for _, u := range p.Units {
		release := plannedRelease{Ref: u.ID, Via: u.Via, Foreign: u.Foreign}
		if u.Owner != nil {
			release.Owner = u.Owner.Ref
		}
		document.Releases = append(document.Releases, release)
	}
	return document
}

func plannedSteps(p *plan.Plan) []plannedStep {
	objects := func(items []*cascade.Item) []plannedObject {
		all := make([]plannedObject, len(items))
		for i, item := range items {
			all[i] = plannedObject{Ref: item.Ref, Reason: item.Reason, Via: item.Via, Foreign: item.Foreign}
			if item.BeyondManager != "" {
				all[i].HelmLeaves, all[i].Evidence = true, []string{item.BeyondManager}
			}
		}
		return all
	}
	steps := []plannedStep{}
	for i, step := range p.Steps {
		if step.Idle() {
			continue
		}
		planned := plannedStep{
			ID: i, After: shownEdges(p, step), Stage: step.Stage, Track: step.Track,
			Objects: objects(step.Items), Along: objects(step.Along), Hooks: step.Hooks, Changes: step.Changes,
		}
		if step.Remote != nil {
			planned.Remote = plannedSteps(step.Remote)
		}
		steps = append(steps, planned)
	}
	return steps
}

// shownEdges leads a step's edges past the steps that have nothing to show.
func shownEdges(p *plan.Plan, step plan.Step) []plan.Edge {
	var edges []plan.Edge
	for _, edge := range step.After {
		if !p.Steps[edge.Step].Idle() {
			edges = append(edges, edge)
			continue
		}
		for _, earlier := range shownEdges(p, p.Steps[edge.Step]) {
			edges = append(edges, plan.Edge{Step: earlier.Step, Reason: edge.Reason})
		}
	}
	slices.SortStableFunc(edges, func(a, b plan.Edge) int { return a.Step - b.Step })
	return slices.CompactFunc(edges, func(a, b plan.Edge) bool { return a.Step == b.Step })
}

// reportDelete closes a run with what is gone, kept, left and unverified.
func (a *app) reportDelete(document *deleteDocument, result run.Result) status {
	a.progress.Done()
	a.localizeStaying(result.Staying)
	document.Outcome, document.Staying = deleteGone, result.Staying
	document.Gone, document.Left, document.Unverified = slices.Concat(result.Releases, result.Gone), result.Left, result.Unverified

	gone := finding.Count(len(result.Gone), "object")
	if n := len(result.Releases); n > 3 {
		gone = finding.Count(n, "release") + " and " + gone
	} else if n > 0 {
		gone = joinRefs(result.Releases) + " and " + gone
	}
	stall := result.Stall
	if stall == nil {
		a.out.Linef(report.Good, "Gone, and confirmed: %s.", gone)
		a.printClosing(result)
		return statusOK
	}

	a.localize(stall.Findings)
	document.Outcome, document.StalledAt, document.Findings = deleteStalled, stall.Stage, stall.Findings
	if stall.OnlyLostData() && len(result.Left) == 0 {
		a.out.Linef(report.Bad, "Gone: %s. But data is lost.", gone)
		a.out.Findings(report.Warn, stall.Findings)
		a.printClosing(result)
		return statusStuck
	}
	document.Resume = a.again()
	if len(document.Targets) > 1 && !document.selected && !slices.Contains(a.Args, "--ignore-not-found") {
		document.Resume = a.again("--ignore-not-found")
	}
	verb := "Stalled"
	if stall.Interrupted {
		document.Outcome, verb = deleteInterrupted, "Interrupted"
	}
	a.out.Linef(report.Bad, "%s at: %s.", verb, stall.Stage.Title())
	a.out.Findings(report.Warn, stall.Findings)
	a.printShortfall(document.Diagnosis)
	a.out.Blank()
	a.out.Linef(report.Plain, "Gone so far: %s.", gone)
	a.printClosing(result)
	a.printNeededFlags(stall.Findings)
	a.printResume(document.Resume)
	return statusStuck
}

func (a *app) printClosing(result run.Result) {
	if a.out.Verbose {
		a.out.Objects("  ", result.Gone)
	}
	if len(result.Left) > 0 {
		a.out.Linef(report.Plain, "Not deleted yet: %s.", finding.Count(len(result.Left), "object"))
	}
	if a.out.Verbose {
		a.out.Objects("  ", result.Left)
	}
	if len(result.Unverified) > 0 {
		a.out.Linef(report.Heading, "Unverified:")
		a.out.Objects("  ", result.Unverified)
	}
	if len(result.Staying) > 0 {
		a.out.Linef(report.Heading, "Kept:")
	}
	for _, f := range result.Staying {
		a.out.Hang(report.Faint, "  ", "  ", f.Summary)
		a.out.Objects("    ", f.Objects)
	}
}

// irreversible says what a plan does that no restore undoes.
func irreversible(p *plan.Plan) string {
	lost := map[string]bool{}
	for _, item := range p.Items {
		lost["deleted data"] = lost["deleted data"] || item.Data && p.Options.Data == cascade.DeleteData
		cleansUp := item.Reason != cascade.AsOwner && item.Reason != cascade.AsBelonging && len(item.OutsideFinalizers()) > 0
		lost["what controllers removed outside the cluster"] = lost["what controllers removed outside the cluster"] || cleansUp
	}
	lost["what hooks removed"] = slices.ContainsFunc(p.Steps, func(step plan.Step) bool {
		return step.Stage == plan.StagePreDelete || step.Stage == plan.StagePostDelete
	})
	lost["files that Pods kept outside their claims"] = len(p.OfKind(object.Pod)) > 0
	maps.DeleteFunc(lost, func(_ string, applies bool) bool { return !applies })
	return strings.Join(slices.Sorted(maps.Keys(lost)), ", or ")
}
