package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// ErrNotServed means that discovery of a kind's group succeeded, and the kind is not in it.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// ErrDiscovery means that a group's discovery failed, so nothing is known about its objects.
var ErrDiscovery = errors.New("its API is not answering")

// Kind is one served kind, at its preferred version.
type Kind struct {
	schema.GroupKind
	Version    string
	Resource   string
	Singular   string
	ShortNames []string
	Categories []string
	Namespaced bool
	Verbs      []string
	// Versions are all that serve the kind, the preferred one first.
	Versions []string
}

// GVR returns the kind's resource.
func (k Kind) GVR() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: k.Version, Resource: k.Resource}
}

// FullName returns "plural.group", which is also the name of the kind's CRD.
func (k Kind) FullName() string {
	return k.GVR().GroupResource().String()
}

// APIs is what the cluster served at one moment. It does not change.
type APIs struct {
	kinds []Kind
	index map[schema.GroupKind]int
	down  map[string]bool
}

// NewAPIs returns the APIs that serve the given kinds, with the given groups failing discovery.
func NewAPIs(kinds []Kind, down ...string) *APIs {
	a := &APIs{kinds: kinds, index: map[schema.GroupKind]int{}, down: map[string]bool{}}
	for i, kind := range kinds {
		a.index[kind.GroupKind] = i
	}
	for _, group := range down {
		a.down[group] = true
	}
	return a
}

// Kind looks a kind up. The error wraps [ErrNotServed] or [ErrDiscovery].
func (a *APIs) Kind(kind schema.GroupKind) (Kind, error) {
	if i, ok := a.index[kind]; ok {
		return a.kinds[i], nil
	}
	if a.down[kind.Group] {
		return Kind{}, fmt.Errorf("%s: %w", kind, ErrDiscovery)
	}
	return Kind{}, fmt.Errorf("%s: %w", kind, ErrNotServed)
}

// Kinds returns every served kind, in the server's order of priority.
func (a *APIs) Kinds() []Kind {
	return a.kinds
}

// Stored returns the kinds whose objects can be listed and deleted, without Events.
func (a *APIs) Stored() []Kind {
	return slices.DeleteFunc(slices.Clone(a.kinds), func(k Kind) bool {
		event := k.Kind == "Event" && (k.Group == "" || k.Group == "events.k8s.io")
		return event || !slices.Contains(k.Verbs, "list") || !slices.Contains(k.Verbs, "delete")
	})
}

// Down returns the groups of which some version failed discovery.
func (a *APIs) Down() []string {
	return slices.Sorted(maps.Keys(a.down))
}

// APIs returns what the cluster serves. The answer is cached until [Client.Rediscover].
func (c *Client) APIs(ctx context.Context) (*APIs, error) {
	c.served.mu.Lock()
	defer c.served.mu.Unlock()
	if c.served.apis != nil {
		return c.served.apis, nil
	}
	err := Send(ctx, func(ctx context.Context) error {
		groups, lists, err := c.served.source.ServerGroupsAndResourcesWithContext(ctx)
		failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
		if err != nil && !partial {
			return err
		}
		c.served.apis = indexAPIs(groups, lists, failed)
		return nil
	})
	return c.served.apis, err
}

// Rediscover asks the cluster again what it serves.
func (c *Client) Rediscover(ctx context.Context) (*APIs, error) {
	c.served.mu.Lock()
	c.served.apis = nil
	c.Mapper.ResetWithContext(ctx)
	c.served.mu.Unlock()
	return c.APIs(ctx)
}

// Kind looks a kind up in the cached discovery. The error wraps [ErrNotServed] or [ErrDiscovery], unless the
// cluster cannot be reached.
func (c *Client) Kind(ctx context.Context, kind schema.GroupKind) (Kind, error) {
	apis, err := c.APIs(ctx)
	if err != nil {
		return Kind{}, err
	}
	return apis.Kind(kind)
}

func indexAPIs(groups []*metav1.APIGroup, lists []*metav1.APIResourceList, failed map[schema.GroupVersion]error) *APIs {
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	var kinds []Kind
	for _, group := range groups {
		kinds = append(kinds, groupKinds(group, byVersion)...)
	}
	var down []string
	for version := range failed {
		down = append(down, version.Group)
	}
	return NewAPIs(kinds, down...)
}

func groupKinds(group *metav1.APIGroup, byVersion map[string][]metav1.APIResource) []Kind {
	var kinds []Kind
	for _, version := range slices.Concat([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions) {
		for _, resource := range byVersion[version.GroupVersion] {
			if strings.Contains(resource.Name, "/") {
				continue
			}
			i := slices.IndexFunc(kinds, func(k Kind) bool { return k.Kind == resource.Kind })
			if i < 0 {
				i = len(kinds)
				kinds = append(kinds, Kind{
					GroupKind: schema.GroupKind{Group: group.Name, Kind: resource.Kind},
					Version:   version.Version, Resource: resource.Name, Singular: resource.SingularName,
					ShortNames: resource.ShortNames, Categories: resource.Categories, Namespaced: resource.Namespaced, Verbs: resource.Verbs,
				})
			}
			if !slices.Contains(kinds[i].Versions, version.Version) {
				kinds[i].Versions = append(kinds[i].Versions, version.Version)
			}
		}
	}
	return kinds
}
