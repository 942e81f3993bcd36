package owners

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestOwnerOfARelease(t *testing.T) {
	owner := func(name, release string, remote bool) manager.Owner {
		ref := object.NewRef(object.HelmRelease, "shop", name)
		return manager.Owner{Meta: object.Meta{Ref: ref}, ReleaseName: release, StorageNamespace: "shop", Remote: remote}
	}
	listing := NewListing([]manager.Owner{
		owner("a", "web", false), owner("b", "web", true), owner("c", "db", false), owner("d", "db", false), owner("e", "edge", true),
	})
	if o, found, err := listing.Of(object.NewRef(object.Release, "shop", "web")); o.Name != "a" || !found || err != nil {
		t.Errorf("web: got %s, %v", o.Ref, err)
	}
	if o, found, err := listing.Of(object.NewRef(object.Release, "shop", "edge")); found || err != nil {
		t.Errorf("a remote owner owns a local release: %s, %v", o.Ref, err)
	}
	var several *SeveralError
	if _, _, err := listing.Of(object.NewRef(object.Release, "shop", "db")); !errors.As(err, &several) || len(several.Owners) != 2 {
		t.Errorf("db: got %v, want both owners", err)
	}
}

// A lack of rights is only noted, so it must not stand for a failure beside it.
func TestListingIsForbiddenOnlyIfNothingElseFailed(t *testing.T) {
	forbidden := Unseen{Err: apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))}
	if err := NewListing(nil, forbidden, forbidden).Err(); !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want Forbidden", err)
	}
	if err := NewListing(nil, forbidden, Unseen{Err: errors.New("cut")}).Err(); err == nil || apierrors.IsForbidden(err) {
		t.Errorf("got %v, want the other failure", err)
	}
}
