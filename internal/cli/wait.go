package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manifestfile"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/waiting"
	"github.com/unmoor-dev/unmoor/wait"
)

type waitFlags struct {
	selecting
	condition string
	files     []string
	recursive bool
}

// waitRequest is what the user asked for. It has targets, types or objects from files, and only one of these.
type waitRequest struct {
	condition     wait.Condition
	targets       []target
	types         []string
	selector      labels.Selector
	allNamespaces bool
	fromFiles     []manifestfile.Object
}

func (a *app) waitCommand() *cobra.Command {
	var f waitFlags
	cmd := &cobra.Command{
		Use:   "wait (TARGET... | TYPE[,TYPE...] (-l SELECTOR | --all) | -f FILE)",
		Short: "Wait until objects or releases are ready, finished or gone",
		Long: `Wait until objects or Helm releases are ready, finished or gone. Changes are
printed as they happen, and each object that fails is named, with the reason.

  ready    rolled out and available; a paused Deployment is not waited for
  jobs     ready, and Jobs are complete
  hooks    Jobs and Pods have succeeded, and other kinds exist
  deleted  confirmed gone; what cannot be read never counts as gone`,
		Example: `  unmoor wait release/web -n shop
  unmoor wait deploy,sts -l tier=db --timeout 10m
  unmoor wait --for jobs job/migrate
  helm get manifest web | unmoor wait --for deleted -f -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := a.bounded(cmd.Context())
			defer cancel()
			f.hasSelector = cmd.Flags().Changed("selector")
			request, err := f.request(args)
			if err != nil {
				return err
			}
			if request.fromFiles, err = a.readManifests(ctx, f.files, f.recursive); err != nil {
				return err
			}
			s, err := a.connect(ctx)
			if err != nil {
				return err
			}
			document, err := a.wait(ctx, s, request)
			if err != nil {
				return err
			}
			var unmet []object.Ref
			for _, o := range document.unmet() {
				unmet = append(unmet, o.Ref)
			}
			document.Diagnosis = a.explainShortfall(cmd.Context(), s, unmet, request.condition == wait.Deleted)
			return a.reportWait(document)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.condition, "for", string(wait.Ready), "What to wait for: ready, jobs, hooks or deleted")
	f.addFlags(flags, "Wait for")
	flags.StringSliceVarP(&f.files, "filename", "f", nil, "Wait for the objects in this file or folder; - is standard input")
	flags.BoolVarP(&f.recursive, "recursive", "R", false, "With -f, also read subfolders")
	return cmd
}

func (f waitFlags) request(args []string) (waitRequest, error) {
	request := waitRequest{condition: wait.Condition(strings.ToLower(f.condition)), allNamespaces: f.allNamespaces}
	if request.condition == "delete" { // As kubectl spells it.
		request.condition = wait.Deleted
	}
	var err error
	switch {
	case !slices.Contains([]wait.Condition{wait.Ready, wait.Jobs, wait.Hooks, wait.Deleted}, request.condition):
		err = fmt.Errorf("--for is %q; it takes ready, jobs, hooks or deleted", f.condition)
	case f.recursive && len(f.files) == 0:
		err = errors.New("-R needs -f")
	case len(f.files) > 0 && (f.selects() || f.allNamespaces || len(args) > 0):
		err = errors.New("-f names the objects itself, so it takes no target, -l or --all; give -f once for each file")
	case len(f.files) > 0:
	case f.selects() || f.allNamespaces:
		request.types, request.selector, err = f.types(args, "unmoor wait deploy,sts --all")
	case len(args) == 0:
		err = errors.New("name what to wait for: a target such as release/NAME, a type with -l or --all, or -f")
	default:
		request.targets, err = parseTargets(args)
	}
	return request, err
}

// readManifests gives up when ctx ends, since a pipe may never close. The read itself cannot be interrupted, and
// ends with the process.
func (a *app) readManifests(ctx context.Context, paths []string, recursive bool) ([]manifestfile.Object, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	var objects []manifestfile.Object
	done := make(chan error, 1)
	go func() {
		var err error
		objects, err = manifestfile.Read(paths, recursive, a.In)
		done <- err
	}()
	select {
	case err := <-done:
		return objects, err
	case <-ctx.Done():
		return nil, fmt.Errorf("the input of -f had not ended: %w", context.Cause(ctx))
	}
}

func (a *app) wait(ctx context.Context, s *session, asked waitRequest) (waitDocument, error) {
	request := waiting.Request{
		Condition: asked.condition, Selector: asked.selector, AllNamespaces: asked.allNamespaces,
		Namespace: s.namespace, Driver: s.driver, Progress: a.progress, Verbose: a.verbosity > 0,
	}
	for _, name := range asked.types {
		request.Types = append(request.Types, waiting.Type{Name: name, Release: target{typ: name}.isRelease()})
	}
	for _, o := range asked.fromFiles {
		request.FromFiles = append(request.FromFiles, cluster.MetaOf(o.Unstructured).Ref)
	}
	var err error
	if request.Targets, err = s.resolve(ctx, asked.targets); err != nil {
		return waitDocument{}, err
	}
	result, err := waiting.For(ctx, s.Client, request)
	if err != nil {
		return waitDocument{}, a.withSuggestion(ctx, s, err)
	}
	return newWaitDocument(asked.condition, result, ctx.Err()), nil
}
