package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/unmoor-dev/unmoor/internal/object"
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

func (k Kind) stores() bool {
	return slices.Contains(k.Verbs, "list") && slices.Contains(k.Verbs, "delete")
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
		return event || !k.stores()
	})
}

// Down returns the groups of which some version failed discovery.
func (a *APIs) Down() []string {
	return slices.Sorted(maps.Keys(a.down))
}

// APIs returns what the cluster serves. The answer is cached until [Client.Rediscover].
func (c *Client) APIs(ctx context.Context) (*APIs, error) {
	apis, err := c.discover(ctx)
	if err == nil {
		c.checkClock(ctx)
	}
	return apis, err
}

func (c *Client) discover(ctx context.Context) (*APIs, error) {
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
		for _, version := range emptyVersions(groups, lists) {
			if !c.served.apis.down[version.Group] && !c.available(ctx, version) {
				c.served.apis.down[version.Group] = true
			}
		}
		return nil
	})
	return c.served.apis, err
}

// emptyVersions returns the versions that are announced and have no resources. That is what an API with nothing to
// serve looks like, and under legacy discovery also one that is down.
func emptyVersions(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) (empty []schema.GroupVersion) {
	filled := map[string]bool{}
	for _, list := range lists {
		filled[list.GroupVersion] = len(list.APIResources) > 0
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			if !filled[version.GroupVersion] {
				empty = append(empty, schema.GroupVersion{Group: group.Name, Version: version.Version})
			}
		}
	}
	return empty
}

// available reports whether a version's APIService is known to be available.
func (c *Client) available(ctx context.Context, version schema.GroupVersion) bool {
	services := schema.GroupVersionResource{Group: object.APIService.Group, Version: "v1", Resource: "apiservices"}
	service, err := c.Dynamic.Resource(services).Get(ctx, version.Version+"."+version.Group, metav1.GetOptions{})
	if err != nil {
		return apierrors.IsNotFound(err) // Its last CRD has just been deleted.
	}
	read, _ := As[struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}](service) // What cannot be decoded has no condition.
	return meta.IsStatusConditionTrue(read.Status.Conditions, "Available")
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
	var down []string
	for _, group := range groups {
		served, ambiguous := groupKinds(group, byVersion)
		if kinds = append(kinds, served...); ambiguous {
			down = append(down, group.Name) // Objects could hide in the resource that was not chosen.
		}
	}
	for version := range failed {
		down = append(down, version.Group)
	}
	return NewAPIs(kinds, down...)
}

// groupKinds takes, of several resources that share a kind, the one that stores objects. OpenShift serves Template as
// templates, and as processedtemplates, which can only be created. It reports whether there were two that store.
func groupKinds(group *metav1.APIGroup, byVersion map[string][]metav1.APIResource) (kinds []Kind, ambiguous bool) {
	for _, version := range slices.Concat([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions) {
		for _, resource := range byVersion[version.GroupVersion] {
			kind := Kind{
				GroupKind: schema.GroupKind{Group: group.Name, Kind: resource.Kind},
				Version:   version.Version, Resource: resource.Name, Singular: resource.SingularName, Versions: []string{version.Version},
				ShortNames: resource.ShortNames, Categories: resource.Categories, Namespaced: resource.Namespaced, Verbs: resource.Verbs,
			}
			switch i := slices.IndexFunc(kinds, func(k Kind) bool { return k.Kind == resource.Kind }); {
			case strings.Contains(resource.Name, "/"):
			case i < 0:
				kinds = append(kinds, kind)
			case kinds[i].Resource == kind.Resource && !slices.Contains(kinds[i].Versions, version.Version):
				kinds[i].Versions = append(kinds[i].Versions, version.Version)
			case kinds[i].Resource == kind.Resource:
			case kind.stores() && kinds[i].stores():
				ambiguous = true
			case kind.stores() || len(kind.Verbs) > len(kinds[i].Verbs) && !kinds[i].stores():
				kinds[i] = kind
			}
		}
	}
	return kinds, ambiguous
}
