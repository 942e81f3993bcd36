package manager

import (
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestAbandoned(t *testing.T) {
	deleted := object.Meta{Deleted: time.Unix(1, 0), Annotations: map[string]string{RequestedAt: "resumed"}}
	failed := Condition{Reason: "UninstallFailed"}
	for name, c := range map[string]struct {
		owner Owner
		want  bool
	}{
		"not being deleted":                 {Owner{Manager: Flux}, false},
		"with the manager's finalizer":      {Owner{Manager: K3s, Meta: deleted, Finalizer: true}, false},
		"k3s has let go":                    {Owner{Manager: K3s, Meta: deleted}, true},
		"resumed, and Flux has yet to look": {Owner{Manager: Flux, Meta: deleted}, false},
		"Flux is trying again":              {Owner{Manager: Flux, Meta: deleted, HandledToken: "resumed", Tracking: true, Ready: failed}, false},
		"Flux has skipped the uninstall":    {Owner{Manager: Flux, Meta: deleted, HandledToken: "resumed", Tracking: true}, true},
		"Flux's second try found nothing":   {Owner{Manager: Flux, Meta: deleted, HandledToken: "resumed", Ready: failed}, true},
	} {
		if got := c.owner.Abandoned(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestSameNameInAnotherClusterSupplantsNothing(t *testing.T) {
	remote := func(secret string) Owner {
		return Owner{ReleaseName: "web", Remote: secret != "", KubeConfig: SecretKey{Name: secret}}
	}
	old := remote("east")
	old.UID = "old"
	for secret, want := range map[string]bool{"east": true, "west": false, "": false} {
		if got := remote(secret).Supplants(old); got != want {
			t.Errorf("with the kubeconfig %q: got %t", secret, got)
		}
	}
}
