package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// judgeEntries gives a verdict on each live object that a record names.
func (j *judge) judgeEntries() {
	for i := range j.u.Entries {
		entry := &j.u.Entries[i]
		m, err := j.s.Find(entry.Ref)
		if errors.Is(err, cluster.ErrNotServed) {
			err = cmp.Or(j.notServed(entry.GroupKind()), err)
		}
		switch {
		case err == nil:
			o := Object{Meta: m, Entry: entry}
			o.Ground, o.Evidence = j.groundOf(entry, m)
			o.Unproven = o.Ground == InManifest && !vouchedFor(j.u, m)
			j.give(o)
		case cluster.Absent(err):
			j.Absent = append(j.Absent, entry)
		case entry.Source == manager.FromManifest, entry.Source == manager.FromHook && j.op.Hooks != NoHookObjects, entry.Source == manager.FromCRDFolder && j.op.CRDs:
			j.Unread[entry.Ref] = err
		}
	}
}

// notServed returns an error if a kind that discovery lacks may still have objects, as when its CRD serves no version.
func (j *judge) notServed(kind schema.GroupKind) error {
	return snapshot.Derive(j.s, kind, func() struct{ error } {
		if object.NewRef(kind, "", "").IsCustom() {
			_ = j.s.ListOne(snapshot.Scope{Kind: object.CRD}) // For a user who may not list CRDs, discovery has the last word.
		}
		for _, crd := range j.s.OfKind(object.CRD) {
			if _, group, _ := strings.Cut(crd.Name, "."); group != kind.Group {
				continue
			}
			if definition, _ := j.s.Definition(crd.Name); definition.Established && definition.Kind == kind {
				return struct{ error }{fmt.Errorf("%s exists, and serves no version", crd.Ref)}
			}
		}
		return struct{ error }{}
	}).error
}

func (j *judge) groundOf(entry *manager.Entry, m *object.Meta) (Ground, string) {
	marks, marked := j.u.Store.MarksOf(m)
	switch {
	case marked && marks != j.u.Marks:
		return MarkedOtherwise, "Taken over by: " + marks.String()
	case !marked && (entry.Source == manager.FromManifest || entry.Source == manager.FromHook && !m.IsHook()):
		return MarkedOtherwise, "The live object has no marks"
	}
	if evidence := j.appliedByOther(entry, m); evidence != "" {
		return ManagedByOther, evidence
	}
	if evidence := j.u.Store.Spares(j.op.Upgrade, entry, m); evidence != "" {
		return KeptByPolicy, evidence
	}
	switch {
	case marked && entry.Current:
		return InManifest, "The manifest names it, and its marks agree"
	case marked:
		return InManifest, "An earlier revision names it, and its marks agree"
	case m.Is(object.CRD) && j.op.CRDs:
		return InCRDFolder, fmt.Sprintf("The %s installed it, and --delete-crds was given", j.u.Noun())
	case m.Is(object.CRD):
		return CRDLeft, fmt.Sprintf("The %s installed it without marks", j.u.Noun())
	case entry.Source == manager.FromCRDFolder:
		return MarkedOtherwise, "The live object has no marks"
	}
	return j.groundOfHook(entry, m)
}

// DoubtAboutHook says why a live object that has the name of one of a unit's hooks may not be the unit's, if it may not.
// It is for a repair, and reads only the namespace of the records.
func DoubtAboutHook(s *snapshot.Snapshot, u *manager.Unit, m *object.Meta) string {
	i := slices.IndexFunc(u.Entries, func(entry manager.Entry) bool { return entry.Ref == m.Ref })
	switch marks, marked := u.Store.MarksOf(m); {
	case i < 0 || !m.IsHook():
		return "it was not made as a Helm hook"
	case marked && marks != u.Marks:
		return "it belongs to release " + marks.String()
	}
	return doubtAboutHook(&u.Entries[i], m, u.Store.Doubts(s, m, false), nil)
}

func doubtAboutHook(entry *manager.Entry, m *object.Meta, doubts []manager.Doubt, with map[object.Ref]bool) string {
	if instance := m.Instance(); instance != "" && instance != entry.Meta().Instance() {
		return "it is labelled for the release " + instance
	}
	for _, doubt := range doubts {
		if !with[doubt.Rival] {
			return doubt.Evidence
		}
	}
	return ""
}

// groundOfHook judges an object that has the name of one of the unit's hooks.
func (j *judge) groundOfHook(entry *manager.Entry, m *object.Meta) (Ground, string) {
	if j.op.Hooks == NoHookObjects {
		return HookLeft, "Helm never deletes what a hook has left"
	}
	if doubt := doubtAboutHook(entry, m, j.u.Store.Doubts(j.s, m, true), j.op.With); doubt != "" {
		return DoubtfulHook, fmt.Sprintf("%s: %s", m.Ref, doubt)
	}
	if j.op.Hooks == HomeHookObjects && m.Namespace != j.u.ID.Namespace {
		return HookLeft, "It is outside namespace " + j.u.ID.Namespace
	}
	return FromHook, "A hook of the release made it, and no other release names it"
}
