package release

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// pendingHooks returns the delete hooks that a record has still to run.
func pendingHooks(apis *cluster.APIs, record history.Record, namespace string) manager.Hooks {
	var pending manager.Hooks
	if record.Ended() {
		return pending
	}
	entry, ours := readEntry(record)
	event := func(name string, done bool) []hooks.Hook {
		if done || pending.Err != nil {
			return nil
		}
		found, unserved, err := hooks.For(apis, record.Payload, namespace, name)
		pending.Unserved, pending.Err = append(pending.Unserved, unserved...), err
		for i := range found {
			if !phaseCounts(record, found[i].Index, name) {
				found[i].Phase = ""
			}
		}
		return found
	}
	if pending.Before = event(hooks.PreDelete, entry.Done != ""); !ours && hooks.Finished(pending.Before) {
		pending.Before = nil // Helm itself got past them.
	}
	pending.After = event(hooks.PostDelete, entry.Done == hooks.PostDelete)
	return pending
}

// phaseCounts reports whether a hook's stored phase is from this uninstall and this event. A hook has one phase for
// all of its events, so it may be from the install.
func phaseCounts(record history.Record, index int, event string) bool {
	if record.Status() != history.Uninstalling {
		return false
	}
	if len(record.Payload.Hooks[index].Events) == 1 {
		return true
	}
	entry, ours := readEntry(record)
	return ours && (event == hooks.PreDelete || entry.Done == hooks.PreDelete)
}

// Doubts is for the object of a hook. Hooks carry no marks, so only who made it, when, and who else names it can tell
// whose it is.
func (r store) Doubts(s *snapshot.Snapshot, m *object.Meta, everywhere bool) []manager.Doubt {
	if program := r.otherProgram(m.Writers); program != "" {
		return []manager.Doubt{{Evidence: "it was written by " + program + ", and not by Helm"}}
	}
	if !m.WrittenBy(cluster.FieldManager) && !r.ranAt(m.Created) {
		return []manager.Doubt{{Evidence: "it was made at a time when Helm was not running for this release"}}
	}
	var doubts []manager.Doubt
	others, err := r.neighbours(s, m, everywhere)
	for _, record := range others {
		named, readErr := hooksIn(s, record.Ref)
		// Anyone can store a record that is too large to read, and that must not bear on other namespaces.
		if distant := record.Namespace != r.StorageNamespace; !errors.Is(readErr, cluster.ErrAbsent) && (!distant || !errors.Is(readErr, history.ErrTooLarge)) {
			err = errors.Join(err, readErr)
		}
		if rival := object.NewRef(object.Release, record.Namespace, record.Labels["name"]); named[m.Ref] {
			doubts = append(doubts, manager.Doubt{Rival: rival, Evidence: "release " + strings.TrimPrefix(rival.Path(), r.StorageNamespace+"/") + " names it too"})
		}
	}
	if err != nil {
		doubts = append(doubts, manager.Doubt{Evidence: "it could be another release's: " + err.Error()})
	}
	return doubts
}

// ranAt reports whether Helm may have been running for the release at a time of the server's.
func (r store) ranAt(t time.Time) bool {
	pruned := r.Records[0].Revision > 1 && t.Before(r.Records[0].Created)
	return pruned || slices.ContainsFunc(r.Records, func(record history.Record) bool { return ranAt(record, t) })
}

// ranAt rests on Helm making a record before its first hook, and writing it again after its last.
func ranAt(record history.Record, t time.Time) bool {
	uninstalling := record.LabelStatus() == history.Uninstalling && record.Annotations[manager.JournalAnnotation] == ""
	unfinished := record.LabelStatus().Pending() || uninstalling || len(record.Writers) == 0
	return !t.Before(record.Created) && (unfinished || slices.ContainsFunc(record.Writers, func(w object.Writer) bool {
		return w.Name != cluster.FieldManager && !t.After(w.Time)
	}))
}

// neighbours returns the records of other releases that may name an object: the newest of each release that is stored
// beside this one or beside the object, and any that Helm may have been running for when the object was made.
func (r store) neighbours(s *snapshot.Snapshot, m *object.Meta, everywhere bool) ([]history.Record, error) {
	others, err := r.otherReleases(s, everywhere)
	var records []history.Record
	for _, other := range others {
		if other.Ref() == r.Ref() && other.Newest().Kind == r.Newest().Kind || other.Newest().Ended() {
			continue
		}
		near := other.StorageNamespace == r.StorageNamespace || other.StorageNamespace == m.Namespace || m.Namespace == ""
		for _, record := range other.Records {
			if near && record.UID == other.Newest().UID || ranAt(record, m.Created) {
				records = append(records, record)
			}
		}
	}
	return records, err
}

// otherReleases lists the releases that are stored beside this one or, if the user may, those of the whole cluster.
func (r store) otherReleases(s *snapshot.Snapshot, everywhere bool) ([]history.Release, error) {
	if !everywhere {
		found, err := listRecords(s, cluster.Query{Kind: r.Newest().GroupKind(), Namespace: r.StorageNamespace, Labels: history.Selector})
		return history.Group(found), err
	}
	type listing struct {
		releases []history.Release
		err      error
	}
	listed := snapshot.Derive(s, r.StorageNamespace, func() listing {
		var all []object.Meta
		var failed error
		for _, kind := range history.AnyDriver.Kinds() {
			found, err := listRecords(s, cluster.Query{Kind: kind, Labels: history.Selector})
			if apierrors.IsForbidden(err) {
				found, err = listRecords(s, cluster.Query{Kind: kind, Namespace: r.StorageNamespace, Labels: history.Selector})
			}
			if all = append(all, found...); !apierrors.IsForbidden(err) {
				failed = errors.Join(failed, err)
			}
		}
		return listing{history.Group(all), failed}
	})
	return listed.releases, listed.err
}

// hookObjects are the objects that one record's hooks name.
type hookObjects map[object.Ref]bool

// hooksIn keeps only the names, since there can be as many records to read as the cluster has releases.
func hooksIn(s *snapshot.Snapshot, ref object.Ref) (hookObjects, error) {
	apis := s.APIs
	return snapshot.Ask(s, ref, func(ctx context.Context, c cluster.Reader) (hookObjects, error) {
		record, err := history.Read(ctx, c, ref)
		if record.Payload == nil {
			return nil, err
		}
		named, namespace := hookObjects{}, history.Release{StorageNamespace: ref.Namespace, Records: []history.Record{record}}.Marks().Namespace
		for _, hook := range record.Payload.Hooks {
			entries, _ := history.ParseManifest(hook.Manifest) // What is no object names none.
			for _, entry := range entries {
				made, _ := entry.In(apis, namespace) // A kind that is not served has no objects to confuse.
				named[made] = true
			}
		}
		return named, nil
	})
}
