package history

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// HooksOfOthers returns the hooks that the other releases stored beside this one name, each with one such release.
// Hooks carry no marks, so nothing else tells whose they are. The release must have a record.
func HooksOfOthers(ctx context.Context, c cluster.Reader, release Release) (map[object.Ref]string, error) {
	apis, err := c.APIs(ctx)
	if err != nil {
		return nil, err
	}
	hooks := map[object.Ref]string{}
	var parser ManifestParser
	query := cluster.Query{Kind: release.Newest().GroupKind(), Namespace: release.StorageNamespace, Labels: Selector + ",name!=" + release.Name}
	_, err = cluster.Collect(ctx, c, query, func(u *unstructured.Unstructured) (struct{}, bool, error) {
		record, err := fromObject(ctx, u)
		if record.Payload == nil {
			return struct{}{}, false, err
		}
		other := Release{Name: record.Labels["name"], StorageNamespace: record.Namespace, Records: []Record{record}}
		for _, hook := range record.Payload.Hooks {
			entries, _ := parser.Parse(hook.Manifest) // What is no object names none.
			for _, entry := range entries {
				ref, _ := entry.In(apis, other.Marks().Namespace) // A kind that is not served has no objects to confuse.
				hooks[ref] = other.Name
			}
		}
		return struct{}{}, false, nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the other releases in namespace %s: %w", release.StorageNamespace, err)
	}
	return hooks, nil
}
