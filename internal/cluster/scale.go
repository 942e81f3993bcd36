package cluster

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Scale sets a workload's replicas through its scale subresource, which needs no right to edit its Pods. The error
// wraps [ErrChanged] or [ErrAbsent] as [Client.Patch]'s does.
func (c *Client) Scale(ctx context.Context, m object.Meta, replicas int) error {
	body := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d}}`, m.ResourceVersion, replicas)
	return c.on(ctx, "scaling", m.Ref, func(ctx context.Context, kind Kind) error {
		_, err := c.Dynamic.Resource(kind.GVR()).Namespace(m.Namespace).
			Patch(ctx, m.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: FieldManager}, "scale")
		return err
	})
}
