package cluster

import (
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

// Waiter returns a waiter that shares the client's connection and discovery.
func (c *Client) Waiter() *wait.Waiter {
	return wait.NewForClients(wait.Clients{Dynamic: c.Dynamic, Metadata: c.Metadata, Mapper: c.Mapper})
}

// Awaited names one live object to a waiter, by its UID.
func Awaited(m object.Meta) wait.Object {
	return wait.Object{Group: m.Group, Kind: m.Kind, Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
}

// RefOf names an object that was waited for.
func RefOf(o wait.Object) object.Ref {
	return object.NewRef(o.GroupKind(), o.Namespace, o.Name)
}
