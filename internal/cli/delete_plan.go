package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

func printPlan(p *report.Printer, s *session, targets []object.Ref, planned *plan.Plan) {
	for _, ref := range planned.Missing {
		p.Linef(report.Plain, "%s was not found.", ref)
	}
	if planned.Empty() {
		if len(planned.Refusals) == 0 {
			p.Linef(report.Heading, "Nothing to delete.")
		}
	} else {
		printUsers(p, planned.InUse)
		what := joinRefs(targets)
		if planned.Selection.Selects() && len(targets) > 3 {
			what = finding.Count(len(targets), "target")
		}
		p.Linef(report.Heading, "Plan: delete %s, in %s", what, s.where)
		printUnits(p, planned.Units)
		for _, e := range deleteEffects(planned) {
			if e.label != inUseLabel { // Those are counted above.
				p.Blank()
				p.Linef(report.Bad, "%s. %s:", e.label, e.text)
				p.Objects("  ", e.objects)
			}
		}
	}
	printSection(p, "Notes:", report.Warn, slices.Concat(planned.Notes, planned.Unverifiable))
	printSection(p, "Stays:", report.Plain, findingsOf(planned.Stays))
	if !planned.Empty() {
		p.Blank()
		printSteps(p, "", planned)
		p.Blank()
	}
}

// printUsers counts, by namespace and kind, what still uses the target.
func printUsers(p *report.Printer, inUse []finding.Finding) {
	const most = 10
	counts, seen := map[string]map[string]int{}, map[object.Ref]bool{}
	for _, f := range inUse {
		for _, ref := range f.Objects {
			if counts[ref.Namespace] == nil {
				counts[ref.Namespace] = map[string]int{}
			}
			if !seen[ref] {
				seen[ref] = true
				counts[ref.Namespace][ref.Kind]++
			}
		}
	}
	if len(seen) == 0 {
		return
	}
	p.Linef(report.Warn, "Still in use by %s outside the target:", finding.Count(len(seen), "object"))
	var rows [][]string
	for _, namespace := range slices.Sorted(maps.Keys(counts)) {
		if len(rows) == most && !p.Verbose {
			rows = append(rows, []string{"and", finding.Count(len(counts)-most, "more namespace") + " (-v names them)"})
			break
		}
		var kinds []string
		for _, kind := range slices.Sorted(maps.Keys(counts[namespace])) {
			kinds = append(kinds, fmt.Sprintf("%s (%d)", kind, counts[namespace][kind]))
		}
		rows = append(rows, []string{cmp.Or(namespace, "(no namespace)"), strings.Join(kinds, ", ")})
	}
	p.Table("  ", rows)
	p.Blank()
}

func printSection(p *report.Printer, heading string, tone report.Tone, findings []finding.Finding) {
	if len(findings) > 0 {
		p.Blank()
		p.Linef(report.Heading, "%s", heading)
		p.Findings(tone, findings)
	}
}

func printUnits(p *report.Printer, units []*cascade.Unit) {
	const most = 20
	for i, u := range units {
		if i == most && !p.Verbose {
			p.Linef(report.Plain, "  and %d more releases", len(units)-most)
			return
		}
		facts := slices.Clone(u.Facts)
		if u.Owner != nil && u.Owner.Ref != u.ID {
			facts = append(facts, "owned by "+u.Owner.Ref.String())
		}
		if u.Owner != nil && u.Owner.Remote {
			facts = append(facts, "in a remote cluster")
		}
		if u.Foreign {
			facts = append(facts, "foreign")
		}
		if len(facts) == 0 {
			facts = []string{"no records"}
		}
		p.Hang(report.Plain, "  ", "    ", fmt.Sprintf("%s (%s)", u.ID, strings.Join(facts, ", ")))
	}
}

func printSteps(p *report.Printer, indent string, planned *plan.Plan) {
	body, positions := indent+"    ", planned.Positions()
	var track object.Ref
	var previous plan.Position
	for i, step := range planned.Steps {
		if step.Idle() {
			continue
		}
		if step.Track != track {
			track, previous = step.Track, plan.Position{}
			p.Hang(report.Heading, indent, indent+"  ", describeTrack(planned, step))
		}
		if positions[i] != previous {
			p.Hang(report.Heading, fmt.Sprintf("%s%2d. ", indent, positions[i].Number), body, step.Stage.Title())
		} else if len(step.Hooks) == 0 {
			p.Hang(report.Faint, body, body, "then")
		}
		previous = positions[i]
		printItems(p, body, step)
		for _, hook := range step.Hooks {
			p.Hang(report.Plain, body, body+"  ", describeHook(hook))
		}
		for _, change := range step.Changes {
			p.Hang(report.Plain, body, body+"  ", change)
		}
		if step.Remote != nil {
			printSteps(p, body, step.Remote)
		}
	}
}

// describeTrack heads the steps of one unit under --keep-going, with the others that it waits for.
func describeTrack(planned *plan.Plan, first plan.Step) string {
	var after []string
	for _, edge := range first.After {
		if other := planned.Steps[edge.Step].Track; other.Name != "" && other != first.Track && !slices.Contains(after, other.String()) {
			after = append(after, other.String())
		}
	}
	name := "The other objects"
	if first.Track.Name != "" {
		name = first.Track.String()
	}
	if len(after) > 0 {
		return name + ", after " + finding.Some(after) + ":"
	}
	return name + ":"
}

func printItems(p *report.Printer, indent string, step plan.Step) {
	var own, along, foreign, beyond, unlisted []object.Ref
	derived := map[string]int{}
	for i, items := range [][]*cascade.Item{step.Items, step.Along} {
		for _, item := range items {
			switch {
			case item.Foreign:
				foreign = append(foreign, item.Ref)
			case item.BeyondManager != "" && item.Unit != nil && item.Unit.GitOps() != nil:
				unlisted = append(unlisted, item.Ref)
			case item.BeyondManager != "":
				beyond = append(beyond, item.Ref)
			case i == 0:
				own = append(own, item.Ref)
			case p.Verbose || !item.Derived():
				along = append(along, item.Ref)
			case !item.MadeByKubernetes():
				derived[item.Kind]++
			}
		}
	}
	printRoutine(p, indent, own)
	if len(beyond) > 0 {
		p.Hang(report.Faint, indent, indent, "which helm uninstall would leave:")
		p.Objects(indent+"  ", beyond)
	}
	if len(unlisted) > 0 {
		p.Hang(report.Faint, indent, indent, "which their manager may leave:")
		p.Objects(indent+"  ", unlisted)
	}
	if len(foreign) > 0 {
		p.Hang(report.Warn, indent, indent, "foreign:")
		p.Objects(indent+"  ", foreign)
	}
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(derived)) {
		counts = append(counts, finding.Count(derived[kind], kind))
	}
	if len(along)+len(counts) > 0 {
		p.Hang(report.Faint, indent, indent+"  ", strings.TrimSpace("and with them: "+strings.Join(counts, ", ")))
		printRoutine(p, indent+"  ", along)
	}
}

// printRoutine counts what it would take several lines to name. Data and foreign objects are named before the steps.
func printRoutine(p *report.Printer, indent string, refs []object.Ref) {
	const mostNamed = 3
	if p.Folds() && len(refs) > mostNamed {
		p.Hang(report.Plain, indent, indent+"  ", report.Counts(refs)+"; -v names them")
	} else {
		p.Objects(indent, refs)
	}
}

func describeHook(hook hooks.Hook) string {
	text := hook.Ref.String()
	if hook.ServiceAccount != "" {
		text += fmt.Sprintf(": image %s, as ServiceAccount %s", strings.Join(hook.Images, ", "), hook.ServiceAccount)
	}
	if hook.Done() {
		text += " (has succeeded, and is skipped)"
	}
	return text
}

func findingsOf(stays []plan.Staying) []finding.Finding {
	findings := make([]finding.Finding, len(stays))
	for i, s := range stays {
		findings[i] = s.Finding
	}
	return findings
}

func (a *app) localizeStaying(stays []plan.Staying) {
	findings := findingsOf(stays)
	a.localize(findings)
	for i := range stays {
		stays[i].Finding = findings[i]
	}
}
