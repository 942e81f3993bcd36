package hold

import (
	"context"
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// CheckWrite returns a [manager.ProvokesError] if any write to the owner could make its manager uninstall the release.
// k3s answers every write to a HelmChart whose newest record is not deployed by running its Job again.
func CheckWrite(ctx context.Context, c *cluster.Client, o manager.Owner) error {
	if o.Manager != manager.K3s || o.UninstallRisk == "" || o.Terminating() {
		return nil
	}
	var metas []object.Meta
	for _, kind := range o.Driver.Kinds() {
		query := cluster.Query{Kind: kind, Namespace: o.StorageNamespace, Labels: history.Selector + ",name=" + o.ReleaseName}
		found, err := c.ListMeta(ctx, query)
		if err != nil {
			return fmt.Errorf("checking whether a write to %s is safe: %w", o.Ref, err)
		}
		metas = append(metas, found...)
	}
	for _, release := range history.Group(metas) {
		if release.Newest().LabelStatus() != history.Deployed {
			return &manager.ProvokesError{Owner: o.Ref, Risk: o.UninstallRisk}
		}
	}
	return nil
}
