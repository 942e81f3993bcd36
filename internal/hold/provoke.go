package hold

import (
	"context"
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// CheckWrite returns a [manager.ProvokesError] if any write to the owner could make its manager uninstall the release.
// k3s answers every write to a HelmChart whose newest record is not deployed by running its Job again.
func CheckWrite(ctx context.Context, c cluster.Reader, o manager.Owner) error {
	if o.Manager != manager.K3s || o.UninstallRisk == "" || o.Terminating() {
		return nil
	}
	releases, err := history.IndexOf(ctx, c, o.Driver, o.StorageNamespace, o.ReleaseName)
	if err != nil {
		return fmt.Errorf("checking whether a write to %s is safe: %w", o.Ref, err)
	}
	for _, release := range releases {
		if release.Newest().LabelStatus() != history.Deployed {
			return &manager.ProvokesError{Owner: o.Ref, Risk: o.UninstallRisk}
		}
	}
	return nil
}
