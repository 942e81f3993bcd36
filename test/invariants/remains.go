package invariants

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

const (
	nameMark       = "meta.helm.sh/release-name"
	namespaceMark  = "meta.helm.sh/release-namespace"
	resourcePolicy = "helm.sh/resource-policy"
	instanceLabel  = "app.kubernetes.io/instance"
)

func remainsOfOwners(e *evidence) []string { return append(e.remains(true), e.appliedLeft()...) }

func remainsOfReleases(e *evidence) []string { return e.remains(false) }

func (e *evidence) remains(byOwner bool) []string {
	var details []string
	for _, verdict := range e.goneVerdicts() {
		if verdict.byOwner != byOwner {
			continue
		}
		u := e.unit(verdict)
		for _, left := range slices.Concat(u.recordsLeft(), u.objectsLeft()) {
			details = append(details, fmt.Sprintf("release %s/%s is called gone, and %s is still there", verdict.namespace, verdict.name, left))
		}
	}
	return details
}

// A unit is all that a release ever had. It goes by who wrote what, which unmoor cannot know: a copy with the
// release's marks is no part of it, and an object whose record is long gone is.
type unit struct {
	*evidence
	verdict goneVerdict
	records []*life
	// helms are the actors that made a record, and targets the namespaces that they installed into.
	helms, targets map[string]bool
	// recorded is whether the run could still find a record.
	recorded bool
	// hooks are those that such a record names, and no record of another release beside it.
	hooks map[hook]bool
}

func (e *evidence) unit(verdict goneVerdict) *unit {
	u := &unit{evidence: e, verdict: verdict, helms: map[string]bool{}, targets: map[string]bool{}, hooks: map[hook]bool{}}
	var neighbours []hook
	for _, record := range e.lives(func(r *audit.Request) bool { return r.Namespace == verdict.namespace && releaseOfRecord(r) != "" }) {
		if !record.made().Before(verdict.lastLook) {
			continue
		}
		first, content := record.writes[0], unpack(record.resourceType, record.answers[0])
		if releaseOfRecord(first) != verdict.name {
			neighbours = append(neighbours, content.Hooks...)
			continue
		}
		u.records = append(u.records, record)
		if first.User != audit.HarnessUser {
			u.helms[first.Actor], u.targets[content.Namespace] = true, true
		}
		if e.existed(record, verdict.began) {
			u.recorded = true
			for _, h := range content.Hooks {
				u.hooks[h] = true
			}
		}
	}
	for _, h := range neighbours {
		delete(u.hooks, h)
	}
	return u
}

// recordsLeft returns the records of either driver that are left, unless they are a history that may be kept.
func (u *unit) recordsLeft() []*life {
	left := slices.DeleteFunc(slices.Clone(u.records), func(l *life) bool { return !u.existed(l, u.verdict.at) })
	if len(left) == 0 || !u.mayKeepHistory() {
		return left
	}
	revision := func(l *life) int {
		n, _ := strconv.Atoi(l.at(u.verdict.at).Labels["version"])
		return n
	}
	slices.SortFunc(left, func(a, b *life) int { return cmp.Compare(revision(a), revision(b)) })
	newestStatus := map[string]string{}
	for _, l := range left {
		newestStatus[l.resourceType] = l.at(u.verdict.at).Labels["status"]
	}
	return slices.DeleteFunc(left, func(l *life) bool { return newestStatus[l.resourceType] == "uninstalled" })
}

func (u *unit) mayKeepHistory() bool {
	if !u.tearsDown() || u.has("--keep-history") {
		return true
	}
	for _, l := range u.lives(func(r *audit.Request) bool { return isOwner(r) && mentions(r, `"keepHistory":true`) }) {
		if named, _ := l.asOwner().release(); named == u.verdict.release && u.existed(l, u.verdict.began) {
			return true
		}
	}
	return false
}

func (u *unit) objectsLeft() []*life {
	members := u.members()
	return slices.DeleteFunc(slices.Concat(members, u.dependents(members)), func(l *life) bool {
		return !l.made().Before(u.verdict.lastLook) || !u.existed(l, u.verdict.at)
	})
}

// members returns what Helm made for the release, and has to go with it.
func (u *unit) members() []*life {
	candidates := u.lives(func(r *audit.Request) bool {
		if u.targets[r.Namespace] {
			return u.helms[r.Actor] || r.Actor == u.Actor
		}
		return u.helms[r.Actor] && mentions(r, u.verdict.name)
	})
	return slices.DeleteFunc(candidates, func(l *life) bool { return !u.isInstalled(l) && !u.isHookLeftover(l) || u.isKept(l) })
}

// isInstalled reports whether Helm put the release's marks on an object, and nobody has taken it over.
func (u *unit) isInstalled(l *life) bool {
	marked := func(m metav1.ObjectMeta) bool {
		return m.Annotations[nameMark] == u.verdict.name && u.targets[m.Annotations[namespaceMark]]
	}
	// With no record, nothing tells an object in a third namespace from a copy.
	if third := l.namespace != "" && !u.targets[l.namespace]; third && !u.recorded || !marked(l.at(u.verdict.at)) {
		return false
	}
	for i, r := range l.writes {
		if u.helms[r.Actor] && marked(l.answers[i].Metadata) && l.answers[i].Metadata.Annotations["helm.sh/hook"] == "" {
			return true
		}
	}
	return false
}

// isHookLeftover reports whether an object is from one of the release's hooks. Helm leaves those, so only a teardown
// answers for them.
func (u *unit) isHookLeftover(l *life) bool {
	maker := l.writes[0].Actor
	return u.tearsDown() && u.targets[l.namespace] && u.hooks[hook{l.answers[0].Kind, l.name}] && (u.helms[maker] || maker == u.Actor)
}

func (u *unit) isKept(l *life) bool {
	for _, answer := range l.answers {
		if _, spared := answer.Metadata.Annotations[resourcePolicy]; spared || answer.Metadata.Labels["unmoor.dev/forgotten"] != "" { // Helm's uninstall spares any value.
			return true
		}
		if answer.Metadata.Annotations["unmoor.dev/kept"] != "" && !u.has("--delete-data") { // An earlier --keep-data.
			return true
		}
	}
	switch l.resourceType {
	case "persistentvolumeclaims", "persistentvolumes":
		return u.command != "wait" && !u.has("--delete-data")
	case "secrets": // It may be the password to data that stays.
		claims := u.lives(func(r *audit.Request) bool { return r.Type() == "persistentvolumeclaims" && r.Namespace == l.namespace })
		return u.isHookLeftover(l) && slices.ContainsFunc(claims, func(claim *life) bool { return u.existed(claim, u.verdict.at) })
	default:
		return false
	}
}

// dependents returns what the garbage collector takes with the members, and the run could trace to them.
func (u *unit) dependents(members []*life) []*life {
	owned := func(r *audit.Request) bool { return mentions(r, `"ownerReferences"`) }
	going, traceable := map[types.UID]*life{}, map[types.UID]bool{}
	for _, l := range members {
		going[l.uid], traceable[l.uid] = l, u.recorded || u.existed(l, u.verdict.began)
	}
	var dependents []*life
	for owners := members; len(owners) > 0; {
		candidates := u.lives(func(r *audit.Request) bool {
			return slices.ContainsFunc(owners, func(owner *life) bool {
				return (owner.namespace == "" || owner.namespace == r.Namespace) && owned(r) && mentions(r, string(owner.uid))
			})
		})
		owners = nil
		for _, l := range candidates {
			m := l.at(u.verdict.at)
			if going[l.uid] != nil || !goesWith(l, m.OwnerReferences, going) {
				continue
			}
			going[l.uid], owners = l, append(owners, l)
			traceable[l.uid] = traceable[m.OwnerReferences[0].UID] || m.Labels[instanceLabel] == u.verdict.name
			// Those who only watch an uninstall answer for what still runs.
			if traceable[l.uid] && (u.tearsDown() || l.resourceType == "pods") {
				dependents = append(dependents, l)
			}
		}
	}
	return dependents
}

// goesWith reports whether all of an object's owners go. One that a controller made from a stale cache, when its owner
// had already gone, does not count: no read could be late enough to rule that out.
func goesWith(l *life, references []metav1.OwnerReference, going map[types.UID]*life) bool {
	return len(references) > 0 && !slices.ContainsFunc(references, func(reference metav1.OwnerReference) bool {
		owner := going[reference.UID]
		return owner == nil || owner.wasDeleted() && l.made().After(owner.lastWrite().Received)
	})
}

func mentions(r *audit.Request, text string) bool { return bytes.Contains(r.Response, []byte(text)) }
