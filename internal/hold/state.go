// Package hold keeps an owner from vanishing, and its manager from acting, while unmoor works on its release.
//
// A fence is a finalizer. A suspension is the manager's own switch. A term is an annotation that says who holds them
// and until when. A fence with no term is a standing one, which the guard label asks for.
package hold

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// What unmoor puts on an owner.
const (
	Fence          = "unmoor.dev/uninstall-fence"
	TermAnnotation = "unmoor.dev/hold"
)

const (
	// DefaultTerm is how long a term lasts unless it is extended.
	DefaultTerm = 10 * time.Minute
	// MaxTerm is the longest that a term is honoured after it was written, whatever it says.
	MaxTerm = time.Hour
)

// Holder says who holds an owner.
type Holder string

// Controller is the holder of the controller's repairs. Every replica uses it, since only the leader works.
const Controller Holder = "controller"

// Command returns the holder for one run of a command, such as "delete".
func Command(verb string) Holder {
	return Holder("unmoor " + verb + " at " + manager.NewToken())
}

// Verb returns the command that a holder is a run of. It is empty for the controller.
func (h Holder) Verb() string {
	rest, isCommand := strings.CutPrefix(string(h), "unmoor ")
	if verb, _, _ := strings.Cut(rest, " "); isCommand {
		return verb
	}
	return ""
}

// Term says whose a hold is, and until when.
type Term struct {
	Holder  Holder    `json:"holder"`
	Since   time.Time `json:"since"`
	Expires time.Time `json:"expires"`
	// Standing is whether a standing fence was there first, and so stays afterwards.
	Standing bool `json:"standing,omitempty"`
}

// TermOn returns the term on an owner, with its expiry clamped. One that cannot be read has expired.
func TermOn(m object.Meta) (Term, bool) {
	text, ok := m.Annotations[TermAnnotation]
	var term Term
	if json.Unmarshal([]byte(text), &term) != nil {
		return Term{}, ok
	}
	if latest := m.Written.Add(MaxTerm); term.Expires.After(latest) {
		term.Expires = latest
	}
	return term, true
}

// Commanded reports whether a command holds the owner, so that the controller must leave it alone.
func (t Term) Commanded(now time.Time) bool {
	// The time of a write can be forged too, but no honest term ends this far ahead.
	return t.Holder != Controller && t.Expires.After(now) && t.Expires.Before(now.Add(MaxTerm+time.Minute))
}

func (t Term) encode() string {
	text, _ := json.Marshal(t) //nolint:errchkjson // Only a year past 9999 fails, and a term is at most MaxTerm.
	return string(text)
}

// Fenced reports whether an owner has the fence.
func Fenced(m object.Meta) bool {
	return slices.Contains(m.Finalizers, Fence)
}

// Suspension says whose an owner's suspension is.
type Suspension int

// The kinds of suspension.
const (
	// NotSuspended means that the manager is free to act.
	NotSuspended Suspension = iota
	// Ours is owned by unmoor alone, which may lift it.
	Ours
	// Shared is owned by unmoor and by someone else, who has since asked for it too.
	Shared
	// Theirs is someone else's, or of unknown origin.
	Theirs
)

// SuspensionOf tells whose an owner's suspension is, from its managedFields alone.
func SuspensionOf(o manager.Owner) Suspension {
	switch {
	case !o.Suspended:
		return NotSuspended
	case !slices.Contains(o.SuspendedBy, cluster.FieldManager):
		return Theirs
	case len(o.SuspendedBy) > 1:
		return Shared
	default:
		return Ours
	}
}

// Foreign reports whether someone else wants the suspension.
func (s Suspension) Foreign() bool {
	return s == Shared || s == Theirs
}

// Suspenders names those other than unmoor who own an owner's suspension, for a sentence.
func Suspenders(o manager.Owner) string {
	others := slices.DeleteFunc(slices.Clone(o.SuspendedBy), func(name string) bool { return name == cluster.FieldManager })
	return cmp.Or(strings.Join(others, " and "), "someone")
}

// Marked reports whether an owner carries anything of unmoor's that has to come off again. One that unmoor forget has
// deleted keeps its suspension, which is all that stops its manager from uninstalling.
func Marked(o manager.Owner) bool {
	term, hasTerm := TermOn(o.Meta)
	if o.Terminating() && !Fenced(o.Meta) && term.Holder.Verb() == ForgetVerb {
		return false
	}
	return hasTerm || Fenced(o.Meta) || mustResume(o)
}

// MayBeMarked reports whether an owner with this metadata can be [Marked]. A finished repair leaves a request for a
// reconcile in unmoor's name, which does not count.
func MayBeMarked(by manager.Manager, m object.Meta) bool {
	if _, hasTerm := m.Annotations[TermAnnotation]; hasTerm || Fenced(m) {
		return true
	}
	path := by.Suspension().Path
	return len(path) > 0 && slices.ContainsFunc(m.Writers, func(w object.Writer) bool {
		_, annotated := m.Annotations[path[len(path)-1]]
		return w.Name == cluster.FieldManager && (annotated || w.Spec && path[0] == "spec")
	})
}

// ForgetVerb is the command that deletes an owner and leaves its unit.
const ForgetVerb = "forget"
