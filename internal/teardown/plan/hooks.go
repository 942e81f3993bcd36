package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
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

// hookPlan is the delete hooks that each unit still has to run, and what the user must know of them.
type hookPlan struct {
	before, after   map[*cascade.Unit][]hooks.Hook
	refusals, notes []finding.Finding
}

func chooseHooks(s *snapshot.Snapshot, c *cascade.Cascade) hookPlan {
	h := hookPlan{before: map[*cascade.Unit][]hooks.Hook{}, after: map[*cascade.Unit][]hooks.Hook{}}
	// A nested unit's hooks would run with the outer owner's rights, which can be wider than its own.
	undecided := c.Options.Hooks == cascade.HooksUndecided || c.Options.Unattended && len(c.Units) > 1
	for _, u := range c.Units {
		if u.Owner != nil && u.GitOps() != nil {
			h.ownHooks(c, u)
			continue
		}
		all := slices.Concat(u.Hooks.Before, u.Hooks.After)
		if u.HookChoice(c.Options) == cascade.NoHooks {
			h.notes = append(h.notes, skipped(u, hookRefs(all), "as asked")...)
			continue
		}
		h.before[u], h.after[u] = u.Hooks.Before, u.Hooks.After
		h.notes = append(h.notes, skipped(u, u.Hooks.Unserved, "because the cluster no longer serves their kind")...)
		if err := cmp.Or(u.Hooks.Err, checkHookNamespaces(s, all)); err != nil {
			h.refusals = append(h.refusals, finding.Finding{
				ID: HooksCannotRun, Object: u.ID, Flags: []string{"--no-hooks"},
				Summary: fmt.Sprintf("The delete hooks of %s cannot run", u.ID), Evidence: []string{err.Error()},
			})
		} else if evidence := hookRisks(c, u, all); len(evidence) > 0 && undecided {
			h.refusals = append(h.refusals, finding.Finding{
				ID: HooksNeedChoice, Object: u.ID, Flags: []string{"--run-hooks", "--no-hooks"}, Evidence: evidence,
				Summary: fmt.Sprintf("%s has hooks that would be run or removed with your rights", u.ID),
			})
		}
	}
	return h
}

// lateNamespaces returns the namespaces that a unit's post-delete hooks need.
func (h hookPlan) lateNamespaces(c *cascade.Cascade, u *cascade.Unit) (names []string) {
	for _, hook := range h.after[u] {
		names = append(names, hook.Namespace)
	}
	if u.RunsOwnHooks(c.Options, hooks.PostDelete) {
		names = append(names, u.Owner.TargetNamespace)
	}
	return names
}

func skipped(u *cascade.Unit, refs []object.Ref, why string) []finding.Finding {
	if len(refs) == 0 {
		return nil
	}
	return []finding.Finding{{ID: HooksSkipped, Object: u.ID, Objects: refs, Summary: fmt.Sprintf("Delete hooks of %s are skipped, %s", u.ID, why)}}
}

// checkHookNamespaces returns an error if a hook's namespace takes no new objects.
func checkHookNamespaces(s *snapshot.Snapshot, all []hooks.Hook) error {
	for _, hook := range all {
		namespace, err := s.Find(object.NewRef(object.Namespace, "", hook.Namespace))
		if err == nil && namespace.Terminating() {
			return fmt.Errorf("namespace %s is being deleted, so %s cannot be made in it", hook.Namespace, hook.Ref)
		}
	}
	return nil
}

// hookRisks says why a release's hooks need a decision. Whoever can write Secrets in a namespace can write its
// records, so hooks run unasked only if that person could as well have made them.
func hookRisks(c *cascade.Cascade, u *cascade.Unit, all []hooks.Hook) []string {
	var evidence []string
	home := u.ID.Namespace
	for _, hook := range all {
		namesake := slices.IndexFunc(u.Inventory.Objects, func(o inventory.Object) bool {
			return o.Ref == hook.Ref && c.Item(o.UID) == nil && (o.Verdict == inventory.Lookalike || o.Verdict == inventory.Anothers)
		})
		switch {
		case namesake >= 0:
			evidence = append(evidence, fmt.Sprintf("Running %s replaces an object that may be another's: %s", hook.Ref, u.Inventory.Objects[namesake].Evidence))
		case hook.Namespace != home:
			evidence = append(evidence, fmt.Sprintf("%s is outside namespace %s", hook.Ref, home))
		case !hook.Runs() && !hook.Is(object.ConfigMap, object.Secret, object.ServiceAccount):
			evidence = append(evidence, fmt.Sprintf("%s may grant or need rights that its author lacks", hook.Ref))
		case hook.Runs() && !hook.Done() && c.Options.Data == cascade.KeepData:
			evidence = append(evidence, fmt.Sprintf("%s could delete the claims that --keep-data is to keep", hook.Ref))
		}
	}
	for _, item := range c.Items {
		if item.Reason == cascade.AsHook && item.Unit == u && item.Namespace != home && !slices.Contains(hookRefs(all), item.Ref) {
			evidence = append(evidence, fmt.Sprintf("%s is left from a hook, outside namespace %s; --no-hooks leaves it", item.Ref, home))
		}
	}
	return slices.Compact(evidence)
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
