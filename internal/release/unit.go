// Package release presents a Helm release as a [manager.Unit]. It holds what Helm itself does with a release's
// objects, which is the same under plain Helm, Flux and k3s.
package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Read returns the unit of a release. Its origin is the owner that applies it, or nil.
func Read(s *snapshot.Snapshot, ref object.Ref, driver history.Driver, origin *manager.Owner) (*manager.Unit, error) {
	twins := twinsOf(s, ref, driver)
	read, err := History(s, ref, driver)
	if err != nil {
		return nil, err
	}
	u := New(s, read, origin)
	u.Twins = twins
	return u, nil
}

// New returns the unit of a history that has been read. It asks for nothing.
func New(s *snapshot.Snapshot, release history.Release, origin *manager.Owner) *manager.Unit {
	versions := []string{release.Ref().Path()}
	for _, record := range release.Records {
		versions = append(versions, string(record.UID), record.ResourceVersion)
	}
	u := snapshot.Settle(s, strings.Join(versions, " "), func() manager.Unit { return fromRecords(s.APIs, release) })
	if u.Origin = origin; origin != nil && !u.Recorded {
		u.Marks = origin.Marks()
	}
	return &u
}

// ByMarks returns the unit of a release that is known by its marks alone.
func ByMarks(s *snapshot.Snapshot, marks object.Marks) *manager.Unit {
	return New(s, history.Release{Name: marks.Name, StorageNamespace: marks.Namespace}, nil)
}

func fromRecords(apis *cluster.APIs, release history.Release) manager.Unit {
	u := manager.Unit{ID: release.Ref(), Marks: release.Marks(), Store: store{release}}
	u.Entries, u.Unreadable = entriesOf(apis, release)
	for _, record := range release.Records {
		u.Records = append(u.Records, record.Meta)
	}
	record, ok := release.NewestReadable()
	if !ok {
		u.OtherManager = manager.RecognizeRelease(u.ID, nil, &object.Meta{})
		return u
	}
	u.Recorded, u.Facts = true, []string{record.Payload.Chart, fmt.Sprintf("revision %d", record.Revision), string(record.Status())}
	u.Progress, u.Hooks = progressOf(record), pendingHooks(apis, record, u.Marks.Namespace)
	u.OtherManager = cmp.Or(manager.RecognizeRelease(u.ID, record.Payload.ChartAnnotations, &record.Meta), signIn(u.Entries))
	return u
}

func signIn(entries []manager.Entry) manager.Sign {
	for _, entry := range entries {
		if entry.Current {
			if sign := manager.Recognize(new(entry.Meta())); sign.Found() {
				return sign
			}
		}
	}
	return manager.Sign{}
}

// entriesOf returns every object that any readable revision names, each once. If part of a record cannot be parsed,
// it returns the rest and an error.
func entriesOf(apis *cluster.APIs, release history.Release) ([]manager.Entry, error) {
	var (
		parser   history.ManifestParser
		all      []manager.Entry
		problems []error
	)
	namespace, index := release.Marks().Namespace, map[object.Ref]int{}
	newest, _ := release.NewestReadable()
	for _, record := range slices.Backward(release.Records) {
		if record.Payload == nil {
			problems = append(problems, fmt.Errorf("revision %d: %w", record.Revision, record.Unreadable))
			continue
		}
		add := func(manifest string, entry manager.Entry, hook int) {
			parsed, err := parser.Parse(manifest)
			if err != nil {
				problems = append(problems, fmt.Errorf("revision %d: %w", record.Revision, err))
			}
			for _, p := range parsed {
				if entry.Source == manager.FromHook {
					p.Name = hooks.NameOf(p, record.Payload, hook)
				}
				entry.Ref, _ = p.In(apis, namespace) // A kind that is not served shows when the object is looked up.
				entry.Keep, entry.JSON = p.Keep, p.JSON
				switch i, seen := index[entry.Ref]; {
				case entry.Name == "":
				case !seen:
					index[entry.Ref] = len(all)
					all = append(all, entry)
				case entry.Source < all[i].Source:
					all[i] = entry
				}
			}
		}
		add(record.Payload.Manifest, manager.Entry{Source: manager.FromManifest, Current: record.Revision == newest.Revision}, 0)
		for i, hook := range record.Payload.Hooks {
			add(hook.Manifest, manager.Entry{Source: manager.FromHook, PostDelete: hook.On(hooks.PostDelete)}, i)
		}
		for _, file := range record.Payload.CRDFiles {
			add(file, manager.Entry{Source: manager.FromCRDFolder}, 0)
		}
	}
	return all, errors.Join(problems...)
}

// Records returns the history behind a unit. It has no record if the unit is not a Helm release.
func Records(u *manager.Unit) history.Release {
	helm, _ := u.Store.(store)
	return helm.Release
}
