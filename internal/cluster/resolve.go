package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/object"
)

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
		hint := ""
		if nearest, ok := object.Nearest(name, append(names, "release")); ok && nearest != name {
			hint = fmt.Sprintf("; did you mean %q?", nearest)
		} else if down := a.Down(); len(down) > 0 {
			hint = "; it may be in an API that is not answering: " + strings.Join(down, ", ")
		}
		return Kind{}, fmt.Errorf("the cluster has no type %q%s", typ, hint)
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
