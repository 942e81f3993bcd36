package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manifestfile"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// unnamed is the release name that helm template uses when it is given none.
const unnamed = "release-name"

// matches fails for input that was rendered for something else, or has lost its end. JSON says whose it is. The output
// of helm template does not, so it is compared with the stored manifest.
func (u *Upgrade) matches(release history.Release, rendered *manifestfile.Rendered) error {
	if stored := rendered.Release; stored != nil {
		if named := (object.Marks{Name: stored.Name, Namespace: stored.Namespace}); named != u.Marks {
			return fmt.Errorf("%s is for release %s, and not for %s", rendered.File, named, u.Marks)
		}
		return nil
	}
	base, _ := Base(release)
	const orJSON = "If the chart has changed that much, give the output of helm upgrade --dry-run=server -o json"
	if sign := u.signOfAnother(base, rendered.Chart); sign != "" {
		return fmt.Errorf("%s was not rendered for release %s: %s. Run helm template %s CHART -n %s. %s",
			rendered.File, u.Marks, sign, u.Marks.Name, u.Marks.Namespace, orJSON)
	}
	if !u.Install && u.endsEarly(base.Payload.Manifest, rendered.Last) {
		return fmt.Errorf("%s is cut short: it ends in the middle of an object. %s", rendered.File, orJSON)
	}
	u.LacksDataHooks = !u.Install && len(u.To) == len(rendered.Templates) && slices.ContainsFunc(base.Payload.Hooks, func(hook history.Hook) bool {
		return hook.On(events(false)...) && slices.Contains([]string{object.Claim.Kind, object.Volume.Kind, object.Namespace.Kind, object.StatefulSet.Kind}, hook.Kind)
	})
	return nil
}

func (u *Upgrade) signOfAnother(base history.Record, chart string) string {
	name, before, after := u.Marks.Name, instances(u.From), instances(u.To)
	if len(after) > 0 && !slices.Contains(after, name) && (slices.Contains(before, name) || slices.Contains(after, unnamed)) {
		return "its objects are labelled for the release " + after[0]
	}
	dropped := u.Dropped()
	if len(dropped) == 0 {
		return ""
	}
	if namespace := u.otherNamespace(dropped); namespace != "" {
		return "its objects are in namespace " + namespace
	}
	if other := u.otherName(dropped); other != "" {
		return "its objects are named after the release " + other
	}
	if len(dropped) == len(u.From) && (chart == "" || !strings.HasPrefix(base.Payload.Chart, chart+"-")) {
		return "it has none of the release's objects, and is not from the chart " + base.Payload.Chart
	}
	return ""
}

func instances(entries []history.Entry) (names []string) {
	for _, entry := range entries {
		if name := Meta(entry).Instance(); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// otherNamespace returns where the objects that named the release's namespace have moved, if all of them have.
func (u *Upgrade) otherNamespace(dropped []object.Ref) (other string) {
	named := map[object.Ref]string{}
	for _, entry := range u.To {
		namespace := Meta(entry).Namespace
		if namespace == u.Marks.Namespace {
			return ""
		}
		named[object.NewRef(entry.GroupKind(), u.Marks.Namespace, entry.Name)] = namespace
	}
	for _, ref := range dropped {
		if named[ref] != "" && Meta(u.from[ref]).Namespace == u.Marks.Namespace {
			return named[ref]
		}
	}
	return ""
}

// otherName returns the name that has taken the release's place in the objects' names, if none has the release's left.
func (u *Upgrade) otherName(dropped []object.Ref) string {
	prefix := u.Marks.Name + "-"
	if slices.ContainsFunc(u.To, func(e history.Entry) bool { return strings.HasPrefix(e.Name+"-", prefix) }) {
		return ""
	}
	i := slices.IndexFunc(dropped, func(ref object.Ref) bool { return strings.HasPrefix(ref.Name, prefix) })
	if i < 0 {
		return ""
	}
	for _, entry := range u.To {
		other, found := strings.CutSuffix(entry.Name, strings.TrimPrefix(dropped[i].Name, u.Marks.Name))
		if _, old := u.from[entry.Ref]; found && !old && entry.Kind == dropped[i].Kind {
			return other
		}
	}
	return ""
}

// endsEarly reports whether the input ends with the beginning of a stored document, in the middle of a line or with all
// later ones missing.
func (u *Upgrade) endsEarly(stored, last string) bool {
	begun := strings.TrimSpace(last)
	documents := history.SplitManifest(stored)
	i := slices.IndexFunc(documents, func(document string) bool { return strings.HasPrefix(document, begun) })
	if i < 0 || strings.TrimSpace(documents[i]) == begun {
		return false
	}
	if midLine := documents[i][len(begun)] != '\n'; midLine {
		return !strings.HasSuffix(last, "\n")
	}
	u.Shortened = true
	return i < len(documents)-1 && u.LacksEnd()
}

// LacksEnd reports whether the next manifest ends earlier than the last did. Helm sorts objects by kind, so input that
// is cut between two objects looks like that.
func (u *Upgrade) LacksEnd() bool {
	if len(u.To) == 0 {
		return false
	}
	i := slices.IndexFunc(u.From, func(e history.Entry) bool { return e.Ref == u.To[len(u.To)-1].Ref })
	return i >= 0 && i < len(u.From)-1 && !slices.ContainsFunc(u.From[i+1:], func(e history.Entry) bool { return u.to[e.Ref].JSON != nil })
}

// LacksWorkloads reports whether the next manifest has no workload, and the last had one.
func (u *Upgrade) LacksWorkloads() bool {
	runs := func(e history.Entry) bool { return e.IsWorkload() }
	return slices.ContainsFunc(u.From, runs) && !slices.ContainsFunc(u.To, runs)
}
