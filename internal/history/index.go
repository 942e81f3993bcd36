package history

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// IndexOf is [Index] for one name. It returns a release for each driver that has records of it.
func IndexOf(ctx context.Context, c *cluster.Client, driver Driver, namespace, name string) ([]Release, error) {
	if len(validation.IsValidLabelValue(name)) > 0 {
		return nil, nil // Helm cannot have stored a record under this name.
	}
	var all []object.Meta
	for _, kind := range driver.Kinds() {
		metas, err := c.ListMeta(ctx, cluster.Query{Kind: kind, Namespace: namespace, Labels: Selector + ",name=" + name})
		if err != nil {
			return nil, fmt.Errorf("reading the records of %s: %w", object.NewRef(object.Release, namespace, name), err)
		}
		all = append(all, metas...)
	}
	return Group(all), nil
}
