package controller

import (
	"testing"

	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestWhatIsNoOwnerWaitsForTheCaches(t *testing.T) {
	r := &reconciler{cache: newCaches()}
	for _, ref := range []object.Ref{object.NewRef(object.Release, "shop", "web"), object.NewRef(object.Job, "shop", "helm-delete-web")} {
		if again, err := r.whileFilling(t.Context(), ref); again != fillPatience || err != nil {
			t.Errorf("%s: got %s, %v; want another look after %s", ref, again, err, fillPatience)
		}
	}
}
