package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// recoverFlags are the flags of unmoor recover.
type recoverFlags struct {
	writing
	options                  recovery.Options
	strategy                 string
	all, allNamespaces, wait bool
}

func (a *app) recoverCommand() *cobra.Command {
	f := &recoverFlags{}
	cmd := &cobra.Command{
		Use:   "recover (TARGET... | --all)",
		Short: "Make a wedged release upgradable again, or rescue a deleted claim",
		Long: `Make a release upgradable again after an interrupted install, upgrade, rollback
or uninstall, or when its records are damaged or name APIs that are gone.

TARGET is release/NAME, a Flux helmrelease/NAME or a k3s helmchart/NAME. A
release that has an owner is recovered by its manager's rules. For an Argo CD
application/NAME, recover ends a sync that can never finish.

For pvc/NAME or pv/NAME, it retains the volume of a claim that was deleted by
mistake, waits until the claim is gone, and makes it again on the same volume.

recover refuses while the Helm that locked the release may still be running, and
where a manager could answer the repair with an uninstall.`,
		Example: `  # See what is wrong, and what would be done
  unmoor recover release/web -n shop --dry-run

  # In a pipeline, before helm upgrade --install
  unmoor recover release/web -n shop --wait --timeout 20m --ignore-not-found -y

  # You killed Helm yourself, and want the last good revision back
  unmoor recover release/web -n shop --assume-dead --strategy rollback

  # A claim was deleted by mistake, and its Pod still runs
  unmoor recover pvc/data -n shop

  # Everything that is wedged, in every namespace
  unmoor recover --all -A`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.recover(cmd.Context(), f, args) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.all, "all", false, "Recover every wedged release of the namespace")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "With --all, look in every namespace")
	flags.DurationVar(&f.options.OlderThan, "older-than", writer.DefaultOlderThan, "How long ago the last write to the release must be")
	flags.DurationVar(&f.options.HelmTimeout, "helm-timeout", writer.DefaultHelmTimeout, "The --timeout that plain Helm was run with")
	flags.BoolVar(&f.wait, "wait", false, "Wait, up to --timeout, until Helm has finished or counts as dead")
	flags.BoolVar(&f.options.AssumeDead, "assume-dead", false, "Continue even if Helm may still be running; a running hook is still a refusal")
	flags.BoolVar(&f.options.StopHooks, "stop-hooks", false, "Delete the release's hook Jobs and Pods that are still running")
	flags.BoolVar(&f.options.IgnoreManager, "ignore-manager", false, ignoreManagerUsage)
	flags.StringVar(&f.strategy, "strategy", "unlock", "unlock, or rollback to go back to the last good revision, also from a failed one")
	flags.BoolVar(&f.options.OutsideNamespace, "outside-namespace", false, "Let a rollback write outside the release's namespace")
	flags.BoolVar(&f.options.AllowGrants, "allow-grants", false, "Let a rollback create or change RBAC objects")
	flags.BoolVar(&f.options.SkipInstallHooks, "skip-install-hooks", false, "Skip the install hooks that did not run, if a new install would replace data")
	f.addFlags(flags)
	return cmd
}

// check needs no cluster, so usage errors come first.
func (f *recoverFlags) check(args []string) ([]target, error) {
	f.options.Rollback = f.strategy == "rollback"
	switch {
	case !f.options.Rollback && f.strategy != "unlock":
		return nil, fmt.Errorf("--strategy is %q; it takes unlock or rollback", f.strategy)
	case f.options.OlderThan < 0:
		return nil, fmt.Errorf("--older-than is %s; it must be zero or more", f.options.OlderThan)
	case f.options.HelmTimeout <= 0:
		return nil, fmt.Errorf("--helm-timeout is %s; it must be more than zero", f.options.HelmTimeout)
	case f.options.OutsideNamespace && !f.options.Rollback:
		return nil, errors.New("--outside-namespace needs --strategy rollback")
	case f.options.AllowGrants && !f.options.Rollback:
		return nil, errors.New("--allow-grants needs --strategy rollback")
	case f.allNamespaces && !f.all:
		return nil, errors.New("-A needs --all; a target's namespace is given with -n")
	case f.all && len(args) > 0:
		return nil, errors.New("give targets or --all, not both")
	case f.all:
		return nil, nil
	case len(args) == 0:
		return nil, errors.New("name a target, such as release/NAME, or give --all")
	}
	return parseTargets(args)
}

func (a *app) recover(ctx context.Context, f *recoverFlags, args []string) error {
	targets, err := f.check(args)
	if err != nil {
		return err
	}
	r := &recoverRun{app: a, flags: f}
	if r.store, err = a.backupStore(&f.writing); err != nil {
		return err
	}
	if r.session, err = a.connectToWrite(ctx); err != nil {
		return err
	}
	resolving, cancel := a.bounded(ctx)
	defer cancel()
	refs, err := r.session.resolve(resolving, targets)
	if err != nil {
		return err
	}
	// These have no records to repair, so each sort has a recovery of its own.
	for _, sort := range []struct {
		has func(object.Ref) bool
		run func(context.Context, []object.Ref) error
	}{
		{func(ref object.Ref) bool { return ref.Is(object.Claim, object.Volume) }, r.rescue},
		{func(ref object.Ref) bool { return owners.GitOpsOf(ref) != nil }, r.recoverOperations},
	} {
		switch i := slices.IndexFunc(refs, sort.has); {
		case i < 0:
		case slices.ContainsFunc(refs, func(ref object.Ref) bool { return !sort.has(ref) }):
			return fmt.Errorf("recover %s in a command of its own, without releases", refs[i])
		case f.options.Rollback:
			return fmt.Errorf("%s has no revision to roll back to; leave out --strategy", refs[i])
		default:
			return sort.run(ctx, refs)
		}
	}
	if err := r.plan(ctx, refs); err != nil {
		return err
	}
	r.run(ctx)
	return r.report()
}
