package snapshot

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Extension is a webhook configuration or an APIService: something that the API server calls out to.
type Extension struct {
	object.Meta
	// Services are all that it calls. Required are those without which requests fail.
	Services, Required []object.Ref
	// Group is an APIService's API group, and Unavailable is the server's own verdict on it.
	Group       string
	Unavailable bool
}

type serviceName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (s serviceName) ref() object.Ref {
	if s.Name == "" {
		return object.Ref{}
	}
	return object.NewRef(object.Service, s.Namespace, s.Name)
}

type clientConfig struct {
	Service serviceName `json:"service"`
}

type extension struct {
	Webhooks []struct {
		ClientConfig  clientConfig `json:"clientConfig"`
		FailurePolicy string       `json:"failurePolicy"`
	} `json:"webhooks"`
	Spec struct {
		Group   string      `json:"group"`
		Service serviceName `json:"service"`
	} `json:"spec"`
	Status struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

// IsExtension reports whether an object is a webhook configuration or an APIService.
func IsExtension(ref object.Ref) bool {
	return ref.Is(object.ValidatingWebhooks, object.MutatingWebhooks, object.APIService)
}

// NewExtension reads a webhook configuration or an APIService.
func NewExtension(u *unstructured.Unstructured) (Extension, error) {
	read, err := cluster.As[extension](u)
	e := Extension{Meta: cluster.MetaOf(u), Group: read.Spec.Group}
	add := func(service object.Ref, required bool) {
		if service.Name != "" && !slices.Contains(e.Services, service) {
			e.Services = append(e.Services, service)
		}
		if service.Name != "" && required && !slices.Contains(e.Required, service) {
			e.Required = append(e.Required, service)
		}
	}
	for _, webhook := range read.Webhooks {
		add(webhook.ClientConfig.Service.ref(), webhook.FailurePolicy != "Ignore")
	}
	add(read.Spec.Service.ref(), true)
	e.Unavailable = slices.ContainsFunc(read.Status.Conditions, func(c condition) bool {
		return c.Type == "Available" && c.Status == metav1.ConditionFalse
	})
	return e, err
}

// Dead reports whether requests that need the extension are sure to fail. A backend that cannot be read is not dead.
func (e Extension) Dead(ctx context.Context, c cluster.Reader) bool {
	return e.Unavailable || slices.ContainsFunc(e.Required, func(service object.Ref) bool {
		alive, err := HasBackend(ctx, c, service)
		return err == nil && !alive
	})
}

// HasBackend reports whether a Service exists and has somewhere to send a request.
func HasBackend(ctx context.Context, c cluster.Reader, ref object.Ref) (bool, error) {
	service, err := cluster.Get[corev1.Service](ctx, c, ref)
	switch {
	case errors.Is(err, cluster.ErrAbsent):
		return false, nil
	case err != nil || service.Spec.Type == corev1.ServiceTypeExternalName:
		return err == nil, err
	}
	all, err := cluster.List[discoveryv1.EndpointSlice](ctx, c, cluster.Query{
		Kind: object.EndpointSlice, Namespace: ref.Namespace, Labels: discoveryv1.LabelServiceName + "=" + ref.Name,
	})
	return slices.ContainsFunc(all, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
			return e.Conditions.Ready == nil || *e.Conditions.Ready
		})
	}), err
}

// Extension returns one webhook configuration or APIService.
func (s *Snapshot) Extension(ref object.Ref) (Extension, error) {
	return Ask(s, ref, func(ctx context.Context, c cluster.Reader) (Extension, error) {
		u, err := c.GetObject(ctx, ref)
		if err != nil {
			return Extension{}, err
		}
		return NewExtension(u)
	})
}
