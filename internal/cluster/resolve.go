package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// UnknownTypeError means that no served kind goes by a name.
type UnknownTypeError struct {
	Type string
	// Nearest is the served name that was probably meant, if any.
	Nearest string
	// Down are the groups that failed discovery, and so may hold the type.
	Down []string
}

func (e *UnknownTypeError) Error() string {
	text := fmt.Sprintf("the cluster has no type %q", e.Type)
	if e.Nearest != "" {
		text += fmt.Sprintf("; did you mean %q?", e.Nearest)
	} else if len(e.Down) > 0 {
		text += "; it may be in an API that is not answering: " + strings.Join(e.Down, ", ")
	}
	return text
}

// Resolve finds the kind that a user means by a type: a plural, singular, short name or kind in any case, with an
// optional version and group. A built-in kind wins over a custom one, as in kubectl. Unlike kubectl it never picks
// between two custom kinds.
func (a *APIs) Resolve(typ string) (Kind, error) {
	name, qualifier, _ := strings.Cut(strings.ToLower(typ), ".")
	var names []string
	var matches []Kind
	for _, kind := range a.kinds {
		own := append([]string{strings.ToLower(kind.Kind), kind.Resource, kind.Singular}, kind.ShortNames...)
		names = append(names, own[:2]...)
		if name != "" && slices.Contains(own, name) && kind.inGroup(qualifier) {
			matches = append(matches, kind)
		}
	}
	for _, kind := range matches {
		builtIn := !object.NewRef(kind.GroupKind, "", "").IsCustom()
		if len(matches) == 1 || qualifier == "" && builtIn || qualifier != "" && qualifier == kind.Group {
			return kind, nil
		}
	}
	if len(matches) == 0 {
		unknown := &UnknownTypeError{Type: typ, Down: a.Down()}
		if nearest, _ := object.Nearest(name, append(names, "release")); nearest != name {
			unknown.Nearest = nearest
		}
		return Kind{}, unknown
	}
	var full []string
	for _, kind := range matches {
		full = append(full, kind.FullName())
	}
	slices.Sort(full)
	return Kind{}, fmt.Errorf("the type %q is ambiguous; use one of %s", typ, strings.Join(full, ", "))
}

// inGroup reports whether a qualifier is the kind's group, its leading labels, or "version.group".
func (k Kind) inGroup(qualifier string) bool {
	if qualifier == "" || qualifier == k.Group || strings.HasPrefix(k.Group, qualifier+".") {
		return true
	}
	version, group, _ := strings.Cut(qualifier, ".")
	return group == k.Group && slices.Contains(k.Versions, version)
}
