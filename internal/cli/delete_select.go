package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
	"github.com/unmoor-dev/unmoor/internal/teardown"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// parse returns the targets or, for a selection, its types as targets with no name.
func (f *deleteFlags) parse(args []string) (targets []target, err error) {
	types, _, err := f.types(args, "unmoor delete release,kustomization --all")
	switch {
	case err != nil:
		return nil, err
	case !f.selects() && f.except != nil:
		return nil, errors.New("--except needs -l or --all")
	case !f.selects():
		return parseTargets(args)
	case f.except != nil && len(f.except) == 0:
		return nil, errors.New("--except is empty")
	}
	for _, text := range f.except {
		if parts := strings.Split(text, "/"); len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
			return nil, fmt.Errorf("--except is %q; it takes TYPE/NAME or TYPE/NAMESPACE/NAME", text)
		}
	}
	for _, typ := range types {
		targets = append(targets, target{typ: typ})
	}
	return targets, nil
}

func (s *session) selection(ctx context.Context, f *deleteFlags, types []target) (cascade.Selection, error) {
	selection := cascade.Selection{Labels: f.selector}
	refs, err := s.resolve(ctx, types)
	for _, ref := range refs {
		if selection.Kinds = append(selection.Kinds, ref.GroupKind()); !f.allNamespaces {
			selection.Namespace = cmp.Or(selection.Namespace, ref.Namespace)
		}
	}
	for _, text := range f.except {
		parts := strings.Split(text, "/")
		named, exceptErr := s.resolve(ctx, []target{{parts[0], parts[len(parts)-1]}})
		if exceptErr != nil {
			return selection, fmt.Errorf("--except: %w", exceptErr)
		}
		if named[0].Namespace = ""; len(parts) == 3 {
			named[0].Namespace = parts[1]
		}
		selection.Except = append(selection.Except, named[0])
	}
	return selection, err
}

// readOutside has time of its own, since the run may have used up --timeout.
func (a *app) readOutside(ctx context.Context, s *session, selection cascade.Selection, left []object.Ref) *teardown.Outside {
	ctx, cancel := context.WithTimeout(ctx, tidyTime/2)
	defer cancel()
	return teardown.ReadOutside(ctx, s.Client, selection, left)
}

func (a *app) printOutside(outside *teardown.Outside) {
	if outside == nil {
		return
	}
	var rows [][]string
	for _, e := range outside.LoadBalancers {
		rows = append(rows, []string{"load balancer", e.Ref.String(), cmp.Or(strings.Join(e.Addresses, ", "), "no address")})
	}
	for _, e := range outside.Volumes {
		details := strings.TrimSpace(e.Driver + " " + cmp.Or(e.Handle, "no handle"))
		if e.Claim.Name != "" {
			details += " (claim " + e.Claim.Path() + ")"
		}
		rows = append(rows, []string{"volume", e.Name, details})
	}
	where := ""
	if outside.Namespace != "" {
		where = " for namespace " + outside.Namespace
	}
	if len(rows)+len(outside.Unknown) == 0 {
		a.out.Linef(report.Good, "No load balancer and no volume is left%s.", where)
		return
	}
	a.out.Linef(report.Warn, "What still exists%s, and can cost money even after the cluster is deleted:", where)
	a.out.Table("  ", rows)
	for _, failure := range outside.Unknown {
		a.out.Linef(report.Warn, "  There may be more: %s", failure)
	}
}
