package drain

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

func TestOutcomes(t *testing.T) {
	for name, test := range map[string]struct {
		action uninstalljob.Action
		left   uninstalljob.State
		// want is empty if the fence stays, and final is whether no later pass will lift it.
		want  Outcome
		final bool
	}{
		"gone":                {action: uninstalljob.Confirm, left: uninstalljob.Gone, want: Released},
		"a new owner has it":  {action: uninstalljob.Yield, left: uninstalljob.Present, want: Released},
		"still installed":     {action: uninstalljob.LetGo, left: uninstalljob.Present, want: NotUninstalled},
		"still being deleted": {action: uninstalljob.LetGo, left: uninstalljob.Leaving, want: NotUninstalled},
		"unverified":          {action: uninstalljob.LetGo, left: uninstalljob.Unverified, want: Unreadable},
		"unreadable":          {action: uninstalljob.LetGo, left: uninstalljob.Unreadable, want: Unreadable},
		"others are at work":  {action: uninstalljob.AwaitOthers},
		"worth another look":  {action: uninstalljob.LookAgain},
		"for the next leader": {action: uninstalljob.HandOver, final: true},
	} {
		got, _, err := outcomeOf(uninstalljob.Decision{Action: test.action, Left: test.left})
		if got != test.want || (err == nil) != (test.want != "") || errors.Is(err, errStays) != test.final {
			t.Errorf("%s: got %q and %v", name, got, err)
		}
	}
}

func TestWhyTheTimeRanOut(t *testing.T) {
	deleted := object.Meta{Deleted: time.Unix(1, 0)}
	for want, o := range map[string]manager.Owner{
		"Flux has not finished": {Manager: flux.Manager{}, Meta: deleted, Finalizer: true},
		"the Job":               {Manager: flux.Manager{}, Meta: deleted},
	} {
		if got := whyOver(o, "the Job runs"); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	suspended := manager.Owner{Manager: flux.Manager{}, Meta: deleted, Finalizer: true, Suspended: true, SuspendedBy: []string{"kubectl"}}
	if got := whyOver(suspended, ""); !strings.Contains(got, "kubectl") {
		t.Errorf("got %q, which does not say who suspended it", got)
	}
}
