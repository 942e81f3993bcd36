package cluster

import (
	"context"
	"net/http"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Trial is another program's write, to be sent as a dry run.
type Trial struct {
	object.Ref
	Version string
	// Patch is empty for a create.
	Patch        types.PatchType
	Body         []byte
	FieldManager string
	// Force takes fields over in a server-side apply.
	Force bool
}

// Try sends a write as a dry run, once. It returns the server's refusal, whose Code is zero if there is none, and which can
// quote the object: never print it. The error is for a request that got no answer.
func (c *Client) Try(ctx context.Context, t Trial) (metav1.Status, error) {
	kind, err := c.Kind(ctx, t.GroupKind())
	if err != nil {
		return metav1.Status{}, err
	}
	request := c.raw.Post().SetHeader("Content-Type", "application/json")
	if t.Patch != "" {
		request = c.raw.Patch(t.Patch).Name(t.Name)
	}
	if t.Patch == types.ApplyPatchType {
		request.Param("fieldValidation", metav1.FieldValidationStrict)
	}
	if t.Force {
		request.Param("force", "true")
	}
	err = request.AbsPath(kind.root(t.Version)).NamespaceIfScoped(t.Namespace, kind.Namespaced).Resource(kind.Resource).
		Param("dryRun", metav1.DryRunAll).Param("fieldManager", t.FieldManager).Body(t.Body).Do(ctx).Error()
	if code(err) == 0 || code(err) == http.StatusUnauthorized || outage(err) {
		return metav1.Status{}, err
	}
	return status(err), nil
}

// GetJSON reads one object at a version that need not be the preferred one. If it does not exist, the error wraps [ErrAbsent].
func (c *Client) GetJSON(ctx context.Context, ref object.Ref, version string) (raw []byte, err error) {
	err = c.on(ctx, reading, ref, func(ctx context.Context, kind Kind) error {
		result := c.raw.Get().AbsPath(kind.root(version)).NamespaceIfScoped(ref.Namespace, kind.Namespaced).Resource(kind.Resource).Name(ref.Name).Do(ctx)
		raw, _ = result.Raw() // Only Error decodes the server's status.
		return result.Error()
	})
	return raw, err
}

func (k Kind) root(version string) string {
	if k.Group == "" {
		return path.Join("/api", version)
	}
	return path.Join("/apis", k.Group, version)
}
