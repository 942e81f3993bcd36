package teardown

import (
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hooks"
)

// Stage is a kind of step. Scripts see it in JSON.
type Stage string

// The stages, in the order in which one release goes through them.
const (
	StageDeadBackends Stage = "dead-backends"
	StageDeleteOwners Stage = "delete-owners"
	StageKeepData     Stage = "keep-data"
	StageBegin        Stage = "begin"
	StagePreDelete    Stage = "pre-delete-hooks"
	StageRemote       Stage = "remote-release"
	StageCustom       Stage = "custom-resources"
	StageExtensions   Stage = "webhooks"
	StageWorkloads    Stage = "workloads"
	StageConfig       Stage = "configuration"
	StageContainers   Stage = "crds-and-namespaces"
	StagePostDelete   Stage = "post-delete-hooks"
	StageLeftovers    Stage = "hook-leftovers"
	StageHistory      Stage = "history"
	StageFinishOwners Stage = "finish-owners"
	StageLast         Stage = "last-namespaces"
)

var titles = map[Stage]string{
	StageDeadBackends: "Delete webhooks and APIServices that have no backend",
	StageDeleteOwners: "Hold and delete the owner, so that its manager does not reinstall",
	StageKeepData:     "Protect the data",
	StageBegin:        "Mark the release as uninstalling",
	StagePreDelete:    "Run pre-delete hooks",
	StageRemote:       "Tear down the release in its remote cluster",
	StageCustom:       "Delete custom resources and objects with finalizers, while their controllers run",
	StageExtensions:   "Delete webhooks and APIServices",
	StageWorkloads:    "Delete workloads",
	StageConfig:       "Delete configuration, Services, RBAC and storage",
	StageContainers:   "Delete CRDs and namespaces",
	StagePostDelete:   "Run post-delete hooks",
	StageLeftovers:    "Delete what hooks left",
	StageHistory:      "Verify, then end the history",
	StageFinishOwners: "Let the manager finish with the owner",
	StageLast:         "Delete the namespaces that were needed until now",
}

// Title says what the stage does.
func (s Stage) Title() string {
	return titles[s]
}

// Step is one part of a plan. Its objects are deleted in parallel, and confirmed gone before the next step begins.
type Step struct {
	Stage Stage
	// Units are the releases that the step is for.
	Units []*Unit
	// Items are deleted. Along go with them: their dependents, and the rest of a namespace.
	Items, Along []*Item
	// Hooks are those of the step's one unit.
	Hooks []hooks.Hook
	// Remote is the plan for the cluster of the step's one unit.
	Remote *Plan
	// Changes says what the step does besides deleting.
	Changes []string

	// emptied are CRDs that stay, and must be left with no instance.
	emptied []*Item
}

// Idle reports whether the step has nothing to show. It may still verify, or remove what an earlier step makes.
func (s Step) Idle() bool {
	return len(s.Items)+len(s.Along)+len(s.Hooks)+len(s.Changes) == 0 && s.Remote == nil
}

// Plan is all that a teardown will do, and all that stands in its way.
type Plan struct {
	Steps []Step
	// Staying is what was considered and is not deleted.
	Staying []finding.Finding
	Notes   []finding.Finding
	// Refusals must be empty for the plan to run.
	Refusals []finding.Finding

	cascade    *cascade
	protection protection
}

// Decide returns the plan for a snapshot.
func Decide(s *Snapshot) *Plan {
	c := reach(s)
	p := &Plan{cascade: c, protection: c.protection()}
	p.schedule()
	p.Refusals = slices.Concat(s.refusals, p.Refusals, p.refusals())
	p.Staying = c.stayers()
	p.Notes = slices.Concat(s.notes, p.Notes, p.warnings())
	for _, step := range p.Steps {
		if step.Remote != nil {
			p.Refusals = append(p.Refusals, inRemote(step.Units[0], step.Remote.Refusals)...)
			p.Staying = append(p.Staying, inRemote(step.Units[0], step.Remote.Staying)...)
			p.Notes = append(p.Notes, inRemote(step.Units[0], step.Remote.Notes)...)
		}
	}
	return p
}

// inRemote rewords findings about another cluster. Their commands go, since they would act on this one.
func inRemote(u *Unit, findings []finding.Finding) []finding.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Evidence = append(slices.Clone(findings[i].Evidence), "This is in the remote cluster of "+u.Ref().String()+".")
	}
	finding.Walk(findings, func(f *finding.Finding) { f.Command = nil })
	return findings
}

// Units returns the releases that the plan tears down.
func (p *Plan) Units() []*Unit {
	return p.cascade.units
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool {
	return !slices.ContainsFunc(p.Steps, func(s Step) bool { return !s.Idle() })
}

// Resumes reports whether the plan shows signs of an earlier attempt: a release that is uninstalling, or a target
// that is being deleted or is marked as one of several.
func (p *Plan) Resumes() bool {
	return slices.ContainsFunc(p.cascade.order, func(item *Item) bool {
		return item.Terminating() && (item.Reason == AsTarget || item.Reason == AsOwner) ||
			item.Annotations[journalAnnotation] != "" || item.Annotations[severalAnnotation] != ""
	})
}
