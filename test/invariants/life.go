package invariants

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// A life is one object, by its UID, as the history shows it.
type life struct {
	objectKey
	uid types.UID
	// writes are the successful ones, and answers has what the server returned to each.
	writes  audit.Requests
	answers []stored
}

// lives returns every object that has had a name to which a matching write was made. Decoding is what costs, so match
// should be cheap, and leave the exact choice to the caller.
func (e *evidence) lives(match func(*audit.Request) bool) []*life {
	var lives []*life
	for key, writes := range e.byObject {
		if !slices.ContainsFunc(writes, match) {
			continue
		}
		byUID := map[types.UID]*life{}
		for _, r := range writes {
			answer := decode(r.Response)
			uid := cmp.Or(answer.Metadata.UID, answer.Details.UID)
			if uid == "" {
				continue
			}
			if byUID[uid] == nil {
				byUID[uid] = &life{objectKey: key, uid: uid}
				lives = append(lives, byUID[uid])
			}
			l := byUID[uid]
			l.writes, l.answers = append(l.writes, r), append(l.answers, answer)
		}
	}
	slices.SortFunc(lives, func(a, b *life) int { return a.writes[0].Received.Compare(b.writes[0].Received) })
	return lives
}

func (l *life) String() string { return l.resourceType + " " + path.Join(l.namespace, l.name) }

func (l *life) made() time.Time { return l.writes[0].Completed }

func (l *life) lastWrite() *audit.Request { return l.writes[len(l.writes)-1] }

func (l *life) collection() string { return collectionOf(l.writes[0]) }

func (l *life) wasDeleted() bool {
	return slices.ContainsFunc(l.writes, func(r *audit.Request) bool { return r.Verb == "delete" })
}

// at returns the object's metadata at a time or, if it had gone by then, as it last was.
func (l *life) at(t time.Time) metav1.ObjectMeta {
	newest := l.answers[0]
	for i, answer := range l.answers {
		v, isObject := version(answer)
		if known, _ := version(newest); isObject && v >= known && answer.Kind != "Scale" && l.writes[i].Received.Before(t) {
			newest = answer
		}
	}
	return newest.Metadata
}

// existed reports whether an object was certainly there at a time: it was written later, or it is there now. So the
// answer does not depend on how long after that time the question is asked.
func (e *evidence) existed(l *life, t time.Time) bool {
	if !l.made().Before(t) {
		return false
	}
	if l.lastWrite().Received.After(t) {
		return true
	}
	if l.answers[len(l.answers)-1].Kind == "Status" {
		return false
	}
	live, err := e.live(l.collection(), string(l.uid))
	// Where a test has taken an API down, the history is the only witness.
	return live || err != nil && !l.wasDeleted()
}

// live reports whether a collection has a UID now.
func (e *evidence) live(collection, uid string) (bool, error) {
	if e.listed[collection] == nil {
		objects, err := e.List(collection)
		if err != nil {
			return false, err
		}
		e.listed[collection] = map[string]bool{}
		for _, object := range objects {
			e.listed[collection][string(object.UID)] = true
		}
	}
	return e.listed[collection][uid], nil
}

// collectionOf returns the path that lists the object of a write.
func collectionOf(r *audit.Request) string {
	target, _, _ := strings.Cut(r.URI, "?")
	if r.Subresource != "" {
		return path.Dir(path.Dir(target))
	}
	if r.Verb == "create" {
		return target
	}
	return path.Dir(target)
}
