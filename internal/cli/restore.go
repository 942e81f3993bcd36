package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/restore"
)

type restoreFlags struct {
	writing
	last, list, overwrite bool
	only, except          []string
}

func (a *app) restoreCommand() *cobra.Command {
	var f restoreFlags
	cmd := &cobra.Command{
		Use:   "restore (FILE | --last | --list)",
		Short: "Put back what delete, recover, unblock or forget has changed",
		Long: `Restore makes the objects of a backup again, in the reverse order of a teardown,
and takes back unmoor's edits. A volume that was kept is bound to its claim again.
No hook runs, and no finished Job. If it stops, the same command resumes.

It cannot bring back deleted data, or what an operator removed outside the cluster.
It leaves an object that has been made again since, unless you give --overwrite.`,
		Example: `  unmoor restore --list
  unmoor restore --last --dry-run
  unmoor restore --last --only secret/db-password -n shop --overwrite`,
		RunE: func(cmd *cobra.Command, args []string) error {
			given := slices.DeleteFunc([]bool{len(args) > 0, f.last, f.list}, func(given bool) bool { return !given })
			switch {
			case len(given) != 1 || len(args) > 1:
				return errors.New("give one backup file, or --last, or --list")
			case f.list:
				return a.listBackups(&f)
			}
			return a.restore(cmd.Context(), &f, args)
		},
	}
	flags := cmd.Flags()
	f.addFlagsForNoTarget(flags)
	flags.BoolVar(&f.last, "last", false, "Restore the newest backup of this cluster that no restore wrote")
	flags.BoolVar(&f.list, "list", false, "List the backups, the newest first")
	flags.BoolVar(&f.overwrite, "overwrite", false, "Replace objects that have been made again since; never data, CRDs or owners")
	flags.StringArrayVar(&f.only, "only", nil, "Restore only this `TYPE/NAME`, with what it holds or owns")
	flags.StringArrayVar(&f.except, "except", nil, "Leave out this `TYPE/NAME`, with what it holds or owns")
	return cmd
}

func restoreTargets(flag string, values []string, namespace string) (targets []restore.Target, err error) {
	for _, value := range values {
		named, err := oneTarget([]string{value})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		targets = append(targets, restore.Target{Type: named.typ, Name: named.name, Namespace: namespace})
	}
	return targets, nil
}

// restoreRequest reads a named file before it connects, so that an error in it comes first.
func (a *app) restoreRequest(ctx context.Context, f *restoreFlags, args []string) (s *session, request restore.Request, err error) {
	if request.Overwrite = f.overwrite; !f.last {
		if request.Backup, err = backup.Open(ctx, args[0]); err != nil {
			return nil, request, err
		}
	}
	if s, err = a.connectToWrite(ctx); err != nil {
		return nil, request, err
	}
	var exceptErr error
	request.Only, err = restoreTargets("--only", f.only, s.namespace)
	request.Except, exceptErr = restoreTargets("--except", f.except, s.namespace)
	if err = cmp.Or(err, exceptErr); err != nil || !f.last {
		return s, request, err
	}
	dir, files, err := a.backups(f)
	here := backup.Identify(ctx, s.Client)
	i := slices.IndexFunc(files, func(file backup.File) bool { return file.Cluster.Is(here) && file.Label != backup.RestoreLabel })
	if err == nil && i < 0 {
		err = fmt.Errorf("%s has no backup that names %s; unmoor restore --list shows all", dir, s.where)
	} else if err == nil {
		request.Backup, err = backup.Open(ctx, files[i].Path)
	}
	return s, request, err
}

func (a *app) backups(f *restoreFlags) (dir string, files []backup.File, err error) {
	if dir, err = a.backupDir(&f.writing); err == nil {
		files, err = backup.List(dir)
	}
	return dir, files, err
}

func (a *app) restore(parent context.Context, f *restoreFlags, args []string) error {
	store, err := a.backupStore(&f.writing)
	if err != nil {
		return err
	}
	ctx, cancel := a.bounded(parent)
	defer cancel()
	s, request, err := a.restoreRequest(ctx, f, args)
	if err != nil {
		return err
	}
	// A command that the user is told to run first may write a newer backup.
	a.Args = slices.Clone(a.Args)
	if i := slices.IndexFunc(a.Args, func(arg string) bool { return arg == "--last" || strings.HasPrefix(arg, "--last=") }); f.last && i >= 0 {
		a.Args[i] = request.Files[0].Path
	}
	a.progress.Status("reading the cluster")
	plan, err := restore.Prepare(ctx, s.Client, request)
	if err != nil {
		return err
	}
	a.localize(plan.Left, plan.Blocked, plan.Notes)
	d := newRestoreDocument(plan, f.dryRun)
	printRestorePlan(a.planPrinter(&f.writing), s, plan)
	if len(plan.Steps)+len(plan.Refusals) == 0 {
		return a.reportRestore(d, s, f, restore.Result{Left: plan.Left})
	}
	if d.Refusals = a.approve(parent, s, &f.writing, restoreQuestion(s, plan), plan.Refusals); len(d.Refusals) > 0 {
		if d.Outcome = deleteRefused; f.last && len(plan.Refusals) > 0 {
			d.Resume = a.again()
			a.printResume(d.Resume)
		}
		return finish(a, d, statusRefused)
	}
	if f.dryRun {
		a.out.Linef(report.Heading, "Dry run. Nothing was changed.")
		return finish(a, d, statusOK)
	}
	if !f.yes {
		var cancelRun context.CancelFunc
		ctx, cancelRun = a.bounded(parent)
		defer cancelRun()
		approved := plan
		if plan, err = restore.Prepare(ctx, s.Client, request); err != nil {
			return err
		} else if !plan.Within(approved) {
			return errors.New("the cluster has changed since that plan was made; nothing was changed, so run this again")
		}
	}
	result, err := restore.Run(ctx, s.Client, plan, store, a.progress)
	if err != nil {
		return err
	}
	return a.reportRestore(d, s, f, result)
}

func restoreQuestion(s *session, plan *restore.Plan) question {
	var replaced []object.Ref
	written := map[object.Ref]bool{}
	for _, step := range plan.Steps {
		for _, item := range step.Items {
			if written[item.Ref] = true; item.Action == restore.Overwrite && plan.Overwrite {
				replaced = append(replaced, item.Ref)
			}
		}
	}
	newest := plan.Files[0]
	q := question{
		action: "put back " + finding.Count(len(written), "object"), final: len(replaced) == 0,
		target: "The backup of " + cmp.Or(newest.Command, newest.Path),
	}
	if len(replaced) > 0 {
		q.name, q.effects = cmp.Or(s.context, "overwrite"), []effect{{"Replaced", "These have been made again since", replaced}}
	}
	return q
}
