package inventory

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Definition is what unmoor uses of a CRD.
type Definition struct {
	// Kind is the kind of its instances.
	Kind schema.GroupKind
	// Established is whether the server ever accepted it. If not, it has no instances, and its kind may be another CRD's.
	Established bool
	// Converter is the Service of its conversion webhook, if it has one in the cluster.
	Converter object.Ref
}

// crd holds the fields that a Definition needs, so that a large schema is not decoded.
type crd struct {
	Spec struct {
		Group string `json:"group"`
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Conversion struct {
			Webhook struct {
				ClientConfig clientConfig `json:"clientConfig"`
			} `json:"webhook"`
		} `json:"conversion"`
	} `json:"spec"`
	Status struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

type condition struct {
	Type   string                 `json:"type"`
	Status metav1.ConditionStatus `json:"status"`
	Reason string                 `json:"reason"`
}

// ReadDefinition reads a CRD.
func ReadDefinition(ctx context.Context, c cluster.Reader, name string) (Definition, error) {
	read, err := cluster.Get[crd](ctx, c, object.NewRef(object.CRD, "", name))
	return Definition{
		Kind: schema.GroupKind{Group: read.Spec.Group, Kind: read.Spec.Names.Kind},
		Established: slices.ContainsFunc(read.Status.Conditions, func(c condition) bool {
			return c.Type == "Established" && c.Status == metav1.ConditionTrue
		}),
		Converter: read.Spec.Conversion.Webhook.ClientConfig.Service.ref(),
	}, err
}
