package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// target is an object as the user named it.
type target struct {
	typ, name string
}

// parseTargets reads "TYPE/NAME..." or "TYPE NAME...". It needs no cluster, so usage errors come first.
func parseTargets(args []string) ([]target, error) {
	if len(args) == 0 {
		return nil, errors.New("name a target, such as release/NAME")
	}
	var targets []target
	if !strings.Contains(args[0], "/") {
		if len(args) == 1 {
			return nil, fmt.Errorf("%q is not a target; write TYPE/NAME, such as release/%s", args[0], args[0])
		}
		for _, name := range args[1:] {
			targets = append(targets, target{args[0], name})
		}
	} else {
		for _, arg := range args {
			typ, name, ok := strings.Cut(arg, "/")
			if !ok {
				return nil, fmt.Errorf("%q is not a target; write every target as TYPE/NAME, or one TYPE and then names", arg)
			}
			targets = append(targets, target{typ, name})
		}
	}
	for _, t := range targets {
		switch {
		case t.typ == "" || t.name == "":
			return nil, fmt.Errorf("%q is not a target; it needs a type and a name", t.typ+"/"+t.name)
		case len(content.IsPathSegmentName(t.name)) > 0 || len(t.name) > validation.DNS1123SubdomainMaxLength:
			return nil, fmt.Errorf("%q cannot be the name of an object; a namespace is given with -n", t.name)
		case t.isRelease() && !history.ValidName(t.name):
			return nil, fmt.Errorf("%q cannot be the name of a Helm release", t.name)
		}
	}
	return targets, nil
}

// oneTarget is parseTargets for a command that takes one.
func oneTarget(args []string) (target, error) {
	targets, err := parseTargets(args)
	if err != nil {
		return target{}, err
	}
	if len(targets) > 1 {
		return target{}, errors.New("name one target at a time")
	}
	return targets[0], nil
}

// isRelease reports whether the target is a Helm release. A CRD whose kind is Release needs its group.
func (t target) isRelease() bool {
	return strings.EqualFold(t.typ, "release") || strings.EqualFold(t.typ, "releases")
}

// resolve turns targets into refs, each once. It does not check that they exist.
func (s *session) resolve(ctx context.Context, targets []target) ([]object.Ref, error) {
	apis, err := s.APIs(ctx)
	if err != nil {
		return nil, err
	}
	var refs []object.Ref
	for _, t := range targets {
		kind := cluster.Kind{GroupKind: object.Release, Namespaced: true}
		if !t.isRelease() {
			if kind, err = apis.Resolve(t.typ); err != nil {
				return nil, err
			}
		}
		ref := object.NewRef(kind.GroupKind, "", t.name)
		if kind.Namespaced {
			ref.Namespace = s.namespace
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

// connectTo opens a session, and resolves the one target of a command in it.
func (a *app) connectTo(ctx context.Context, named target) (*session, object.Ref, error) {
	s, err := a.connect(ctx)
	if err != nil {
		return nil, object.Ref{}, err
	}
	refs, err := s.resolve(ctx, []target{named})
	if err != nil {
		return nil, object.Ref{}, err
	}
	return s, refs[0], nil
}

// notFound returns the error for a target that does not exist, with the nearest one that does.
func (s *session) notFound(ctx context.Context, ref object.Ref) error {
	text := fmt.Sprintf("%s not found in %s", ref, s.where)
	// Suggestions are a courtesy, so a list that fails only means that there is none.
	if name, ok := object.Nearest(ref.Name, s.names(ctx, ref, ref.Namespace)); ok && name != ref.Name {
		return fmt.Errorf("%s; did you mean %q?", text, name)
	}
	if ref.Namespace != "" {
		for _, other := range s.siblings(ctx, ref, "") {
			if other.Name == ref.Name && other != ref {
				return fmt.Errorf("%s; there is one in namespace %s (-n %[2]s)", text, other.Namespace)
			}
		}
	}
	return errors.New(text)
}

// names returns the names of the objects of ref's kind in a namespace, or none if they cannot be listed.
func (s *session) names(ctx context.Context, ref object.Ref, namespace string) []string {
	var names []string
	for _, sibling := range s.siblings(ctx, ref, namespace) {
		names = append(names, sibling.Name)
	}
	return names
}

func (s *session) siblings(ctx context.Context, ref object.Ref, namespace string) []object.Ref {
	var refs []object.Ref
	if ref.Is(object.Release) {
		releases, _ := history.Index(ctx, s.Client, s.driver, namespace)
		for _, release := range releases {
			refs = append(refs, release.Ref())
		}
		return refs
	}
	metas, _ := s.ListMeta(ctx, cluster.Query{Kind: ref.GroupKind(), Namespace: namespace})
	for _, m := range metas {
		refs = append(refs, m.Ref)
	}
	return refs
}

// withSuggestion says what the user may have meant, if an error is about a target that does not exist.
func (a *app) withSuggestion(ctx context.Context, s *session, err error) error {
	missing, ok := errors.AsType[*object.NotFoundError](err)
	if !ok {
		return err
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	return s.notFound(ctx, missing.Ref)
}
