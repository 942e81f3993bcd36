package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/restmapper"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

// Waiter returns a waiter that shares the client's connection and discovery.
func (c *Client) Waiter() *wait.Waiter {
	return wait.NewForClients(wait.Clients{Dynamic: c.Dynamic, Metadata: c.Metadata, Mapper: storingMapper{c.Mapper, c}})
}

// storingMapper maps a kind that several resources share to the one that the client has chosen.
type storingMapper struct {
	*restmapper.DeferredDiscoveryRESTMapper
	client *Client
}

func (m storingMapper) RESTMappingWithContext(ctx context.Context, gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mapping, err := m.DeferredDiscoveryRESTMapper.RESTMappingWithContext(ctx, gk, versions...)
	if err != nil {
		return nil, err
	}
	if kind, err := m.client.Kind(ctx, gk); err == nil && kind.Version == mapping.Resource.Version {
		mapping.Resource = kind.GVR()
	}
	return mapping, nil
}

// Awaited names one live object to a waiter, by its UID.
func Awaited(m object.Meta) wait.Object {
	return wait.Object{Group: m.Group, Kind: m.Kind, Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
}

// RefOf names an object that was waited for.
func RefOf(o wait.Object) object.Ref {
	return object.NewRef(o.GroupKind(), o.Namespace, o.Name)
}
