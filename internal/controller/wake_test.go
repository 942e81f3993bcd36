package controller

import (
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestWhatWakesTheController(t *testing.T) {
	term := func(holder string) func(*manager.Owner) {
		return func(o *manager.Owner) {
			o.Finalizers, o.Suspended, o.SuspendedBy = []string{hold.Fence}, true, []string{"unmoor"}
			o.RequestToken, o.Annotations = "now", map[string]string{hold.TermAnnotation: `{"holder": "` + holder + `"}`}
		}
	}
	for name, c := range map[string]struct {
		change func(*manager.Owner)
		wakes  bool
	}{
		"its own hold":          {term(string(hold.Controller)), false},
		"Flux handling a token": {func(o *manager.Owner) { o.HandledToken = "now" }, false},
		"a command's hold":      {term("a command"), true},
		"a stray fence":         {func(o *manager.Owner) { o.Finalizers = []string{hold.Fence} }, true},
		"someone's suspension":  {func(o *manager.Owner) { o.Suspended = true }, true},
		"a failure":             {func(o *manager.Owner) { o.Ready.Reason = "UpgradeFailed" }, true},
		"a deletion":            {func(o *manager.Owner) { o.Deleted = time.Unix(1, 0) }, true},
		"a label":               {func(o *manager.Owner) { o.Labels = map[string]string{GuardLabel: "true"} }, true},
	} {
		before := manager.Owner{Meta: object.Meta{Ref: object.NewRef(object.HelmRelease, "shop", "web")}, Manager: flux.Manager{}}
		after, woken := before, false
		c.change(&after)
		waker{newCaches(), func(object.Ref) { woken = true }}.owner(&before, &after)
		if woken != c.wakes {
			t.Errorf("%s: woken is %t", name, woken)
		}
	}
}
