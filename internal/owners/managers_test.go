package owners

import (
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/manager/k3s"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestAbandoned(t *testing.T) {
	deleted := object.Meta{Deleted: time.Unix(1, 0)}
	failed := manager.Condition{Reason: "UninstallFailed"}
	for name, c := range map[string]struct {
		owner manager.Owner
		want  bool
	}{
		"not being deleted":                 {manager.Owner{Manager: flux.Manager{}}, false},
		"with the manager's finalizer":      {manager.Owner{Manager: k3s.Manager{}, Meta: deleted, Finalizer: true}, false},
		"k3s has let go":                    {manager.Owner{Manager: k3s.Manager{}, Meta: deleted}, true},
		"resumed, and Flux has yet to look": {manager.Owner{Manager: flux.Manager{}, RequestToken: "resumed", Meta: deleted}, false},
		"Flux is trying again":              {manager.Owner{Manager: flux.Manager{}, RequestToken: "resumed", Meta: deleted, HandledToken: "resumed", Tracking: true, Ready: failed}, false},
		"Flux has skipped the uninstall":    {manager.Owner{Manager: flux.Manager{}, RequestToken: "resumed", Meta: deleted, HandledToken: "resumed", Tracking: true}, true},
		"Flux's second try found nothing":   {manager.Owner{Manager: flux.Manager{}, RequestToken: "resumed", Meta: deleted, HandledToken: "resumed", Ready: failed}, true},
	} {
		if got := c.owner.Abandoned(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhichOwnersADrainReadsWhole(t *testing.T) {
	unmanaged := map[string]string{k3s.Unmanaged: "true"}
	for name, c := range map[string]struct {
		by   manager.Manager
		meta object.Meta
		want bool
	}{
		"fenced":                     {flux.Manager{}, object.Meta{Finalizers: []string{hold.Fence}}, true},
		"suspended by unmoor":        {flux.Manager{}, object.Meta{Writers: []object.Writer{{Name: "unmoor", Spec: true}}}, true},
		"repaired earlier":           {flux.Manager{}, object.Meta{Writers: []object.Writer{{Name: "flux", Spec: true}, {Name: "unmoor"}}}, false},
		"unmanaged, by unmoor":       {k3s.Manager{}, object.Meta{Annotations: unmanaged, Writers: []object.Writer{{Name: "unmoor"}}}, true},
		"unmanaged, by someone else": {k3s.Manager{}, object.Meta{Annotations: unmanaged, Writers: []object.Writer{{Name: "kubectl"}}}, false},
	} {
		if got := hold.MayBeMarked(c.by, c.meta); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
