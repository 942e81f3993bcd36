package teardown

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Findings about hooks in a plan.
const (
	// HooksNeedChoice refuses hooks that could do more than the release's author could.
	HooksNeedChoice finding.ID = "hooks-undecided"
	// HooksCannotRun refuses hooks that are sure to fail.
	HooksCannotRun finding.ID = "hooks-cannot-run"
	// HooksSkipped notes hooks that will not run.
	HooksSkipped finding.ID = "hooks-skipped"
)

// hooksToRun returns the delete hooks that a release still has to run, and adds what the user must know of them.
func (p *Plan) hooksToRun(u *Unit) (before, after []hooks.Hook) {
	before, after, unserved, err := p.cascade.pendingHooks(u)
	all := slices.Concat(before, after)
	if u.hookChoice(p.cascade.Options) == NoHooks {
		p.noteSkipped(u, hookRefs(all), "as asked")
		return nil, nil
	}
	p.noteSkipped(u, unserved, "because the cluster no longer serves their kind")
	if err == nil {
		err = p.cascade.homeless(all)
	}
	if err != nil {
		p.Refusals = append(p.Refusals, finding.Finding{
			ID: HooksCannotRun, Object: u.Release.Ref(), Flags: []string{"--no-hooks"},
			Summary: fmt.Sprintf("The delete hooks of %s cannot run", u.Release.Ref()), Evidence: []string{err.Error()},
		})
	} else if evidence := p.cascade.hookRisks(u, all); len(evidence) > 0 && p.cascade.Options.Hooks == HooksUndecided {
		p.Refusals = append(p.Refusals, finding.Finding{
			ID: HooksNeedChoice, Object: u.Release.Ref(), Flags: []string{"--run-hooks", "--no-hooks"}, Evidence: evidence,
			Summary: fmt.Sprintf("%s has hooks that would be run or removed with your rights", u.Release.Ref()),
		})
	}
	return before, after
}

func (c *cascade) pendingHooks(u *Unit) (before, after []hooks.Hook, unserved []object.Ref, err error) {
	record, ok := u.Release.NewestReadable()
	if !ok || record.Status() == history.Uninstalled {
		return nil, nil, nil, nil
	}
	j, _ := readJournal(record)
	event := func(name string, done bool) []hooks.Hook {
		if done || err != nil {
			return nil
		}
		var found []hooks.Hook
		var skipped []object.Ref
		found, skipped, err = hooks.For(c.world.APIs, record.Payload, u.marks.Namespace, name)
		unserved = append(unserved, skipped...)
		for i := range found {
			if !phaseCounts(record, found[i].Index, name) {
				found[i].Phase = ""
			}
		}
		return found
	}
	before = event(hooks.PreDelete, j.Done != "")
	if _, ours := readJournal(record); !ours && hooks.Finished(before) {
		before = nil // Helm itself got past them.
	}
	after = event(hooks.PostDelete, j.Done == hooks.PostDelete)
	return before, after, unserved, err
}

// phaseCounts reports whether a hook's stored phase is from this uninstall and this event. A hook has one phase for
// all of its events, so it may be from the install.
func phaseCounts(record history.Record, index int, event string) bool {
	if record.Status() != history.Uninstalling {
		return false
	}
	if len(record.Payload.Hooks[index].Events) == 1 {
		return true
	}
	j, ours := readJournal(record)
	return ours && (event == hooks.PreDelete || j.Done == hooks.PreDelete)
}

// homeless returns an error if a hook's namespace takes no new objects.
func (c *cascade) homeless(all []hooks.Hook) error {
	for _, hook := range all {
		namespace, err := c.world.Lookup(object.NewRef(object.Namespace, "", hook.Namespace))
		if err == nil && namespace.Terminating() {
			return fmt.Errorf("namespace %s is being deleted, so %s cannot be made in it", hook.Namespace, hook.Ref)
		}
	}
	return nil
}

// hookRisks says why a release's hooks need a decision. Whoever can write Secrets in a namespace can write its
// records, so hooks run unasked only if that person could as well have made them.
func (c *cascade) hookRisks(u *Unit, all []hooks.Hook) []string {
	var evidence []string
	home := u.Release.StorageNamespace
	for _, hook := range all {
		switch {
		case hook.Namespace != home:
			evidence = append(evidence, fmt.Sprintf("%s is outside namespace %s", hook.Ref, home))
		case !hook.Runs() && !hook.Is(object.ConfigMap, object.Secret, object.ServiceAccount):
			evidence = append(evidence, fmt.Sprintf("%s may grant or need rights that its author lacks", hook.Ref))
		case hook.Runs() && !hook.Done() && c.Options.Data == KeepData:
			evidence = append(evidence, fmt.Sprintf("%s could delete the claims that --keep-data is to keep", hook.Ref))
		}
	}
	for _, item := range c.order {
		if item.Reason == AsHook && item.unit == u && item.Namespace != home && !slices.Contains(hookRefs(all), item.Ref) {
			evidence = append(evidence, fmt.Sprintf("%s is left from a hook, outside namespace %s; --no-hooks leaves it", item.Ref, home))
		}
	}
	return slices.Compact(evidence)
}

func (p *Plan) noteSkipped(u *Unit, skipped []object.Ref, why string) {
	if len(skipped) > 0 {
		p.Notes = append(p.Notes, finding.Finding{
			ID: HooksSkipped, Object: u.Release.Ref(), Objects: skipped,
			Summary: fmt.Sprintf("Delete hooks of %s are skipped, %s", u.Release.Ref(), why),
		})
	}
}

func hookRefs(all []hooks.Hook) []object.Ref {
	var found []object.Ref
	for _, hook := range all {
		if !slices.Contains(found, hook.Ref) {
			found = append(found, hook.Ref)
		}
	}
	return found
}
