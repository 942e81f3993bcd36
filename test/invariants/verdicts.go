package invariants

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// reasonUninstalled is the reason of the Event by which the controller calls a release gone.
const reasonUninstalled = "Uninstalled"

// A goneVerdict is a run's word that a release is gone.
type goneVerdict struct {
	release
	// byOwner is whether the run came to the release through a HelmRelease or HelmChart.
	byOwner bool
	// began is when the run started to look. What was made after lastLook is no part of the verdict, which is given at.
	began, lastLook, at time.Time
}

// document is the part of a command's JSON that calls things gone.
type document struct {
	Outcome string
	Gone    []struct{ Kind, Namespace, Name string }
	Staying []struct{ Objects []struct{ Name string } }
}

func (e *evidence) document() document {
	var d document
	_ = json.NewDecoder(strings.NewReader(e.Output)).Decode(&d) // Text says nothing.
	return d
}

func (e *evidence) reportsSuccess() bool { return e.Succeeded || e.document().Outcome == "gone" }

// goneVerdicts returns every release that the run called gone, by its exit status, its JSON or its Events.
func (e *evidence) goneVerdicts() []goneVerdict {
	if e.command == "controller" {
		return e.confirmations()
	}
	if waits := e.command == "wait" && e.flag("--for") == "deleted"; !waits && !e.tearsDown() || e.has("--dry-run") {
		return nil
	}
	requests := e.History.Where(func(r *audit.Request) bool { return r.Actor == e.Actor })
	if len(requests) == 0 {
		return nil
	}
	var verdicts []goneVerdict
	add := func(gone release, byOwner bool) {
		if !slices.ContainsFunc(verdicts, func(v goneVerdict) bool { return v.release == gone }) {
			verdicts = append(verdicts, goneVerdict{gone, byOwner, requests[0].Received, requests[len(requests)-1].Received, cmp.Or(e.Ended, time.Now())})
		}
	}
	if e.reportsSuccess() {
		for _, owner := range e.removedOwners() {
			if gone, local := owner.release(); local {
				add(gone, true)
			}
		}
		for _, gone := range slices.Concat(e.namedReleases(), e.releasesWritten()) {
			add(gone, false)
		}
	}
	for _, gone := range e.document().Gone {
		if gone.Kind == "Release" {
			add(release{gone.Namespace, gone.Name}, false)
		}
	}
	return verdicts
}

// removedOwners returns the owners that a teardown deleted or let go of, or that an uninstall Job worked for.
func (e *evidence) removedOwners() []stored {
	if uid := e.flag("--uid"); uid != "" {
		if owner := e.owner(types.UID(uid)); owner != nil {
			return []stored{owner.asOwner()}
		}
	}
	var owners []stored
	for _, r := range e.writes.Where(func(r *audit.Request) bool { return isOwner(r) && r.Succeeded() }) {
		if owner := e.before(r); r.Verb == "delete" || owner.Metadata.DeletionTimestamp != nil {
			owners = append(owners, owner)
		}
	}
	return owners
}

// namedReleases returns the targets that are given as release/NAME, or as release NAME...
func (e *evidence) namedReleases() []release {
	namespace := cmp.Or(e.flag("-n"), e.flag("--namespace"), e.Namespace)
	var named []release
	listing := false
	for i, arg := range e.Args {
		kind, name, qualified := strings.Cut(arg, "/")
		isRelease := strings.EqualFold(strings.TrimSuffix(kind, "s"), "release")
		switch {
		case i > 0 && e.Args[i-1] == "--except":
		case qualified && isRelease:
			named = append(named, release{namespace, name})
		case qualified || strings.HasPrefix(arg, "-"):
			listing = false
		case listing:
			named = append(named, release{namespace, arg})
		default:
			listing = isRelease
		}
	}
	return named
}

// releasesWritten returns the releases that a teardown reached, by their records. A record that is itself a target is
// only an object.
func (e *evidence) releasesWritten() []release {
	var reached []release
	for _, r := range e.writes {
		isTarget := slices.ContainsFunc(e.Args, func(arg string) bool { return strings.HasSuffix(arg, r.Name) })
		if name := releaseOfRecord(r); name != "" && r.Succeeded() && !isTarget {
			reached = append(reached, release{r.Namespace, name})
		}
	}
	return reached
}

// confirmations returns the releases from whose owners the controller lifted the fence as confirmed.
func (e *evidence) confirmations() []goneVerdict {
	var verdicts []goneVerdict
	for _, r := range e.writes.Where(func(r *audit.Request) bool { return r.Resource == "events" && r.Verb == "create" }) {
		var event struct {
			Reason         string
			InvolvedObject struct{ UID types.UID }
		}
		if json.Unmarshal(r.Body, &event) != nil || event.Reason != reasonUninstalled {
			continue
		}
		owner := e.owner(event.InvolvedObject.UID)
		if owner == nil {
			continue
		}
		lifted, deleted := r.Received, r.Received
		for _, write := range owner.writes {
			if write.Actor == e.Actor && write.Received.Before(r.Received) {
				lifted = write.Received
			}
			if write.Verb == "delete" && write.Received.Before(deleted) {
				deleted = write.Received
			}
		}
		// What was made since the owner's deletion may be a successor's.
		if gone, local := owner.asOwner().release(); local {
			verdicts = append(verdicts, goneVerdict{release: gone, byOwner: true, began: lifted, lastLook: deleted, at: lifted})
		}
	}
	return verdicts
}

func (e *evidence) owner(uid types.UID) *life {
	for _, l := range e.lives(func(r *audit.Request) bool { return isOwner(r) && mentions(r, string(uid)) }) {
		if l.uid == uid {
			return l
		}
	}
	return nil
}

// asOwner returns the last answer that has an owner's spec.
func (l *life) asOwner() stored {
	for _, answer := range slices.Backward(l.answers) {
		if answer.Kind == "HelmRelease" || answer.Kind == "HelmChart" {
			return answer
		}
	}
	return stored{}
}
