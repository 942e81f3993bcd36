package cluster

import (
	"maps"
	"path"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
)

// A Snapshot maps "TYPE NAMESPACE/NAME", or "TYPE NAME", to each object's metadata.
type Snapshot map[string]metav1.ObjectMeta

// Snapshot lists every object in the namespaces given or, with none, in the whole cluster.
// It leaves out Events and the API server's bookkeeping, and fails if any type cannot be listed.
func (e *Env) Snapshot(namespaces ...string) Snapshot {
	e.T.Helper()
	lists, err := e.Client.Discovery().ServerPreferredResources()
	e.Check(err)
	client, err := metadata.NewForConfig(e.Config)
	e.Check(err)
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.ResourcePredicateFunc(func(_ string, r *metav1.APIResource) bool {
		return slices.Contains(r.Verbs, "watch") && (r.Namespaced || len(namespaces) == 0)
	}), lists))
	e.Check(err)
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	snapshot := Snapshot{}
	for resource := range resources {
		for _, namespace := range namespaces {
			list, err := client.Resource(resource).Namespace(namespace).List(e.Ctx, metav1.ListOptions{})
			if apierrors.IsNotFound(err) { // Its CRD went since discovery.
				continue
			}
			e.Check(err)
			for _, item := range list.Items {
				if !isBookkeeping(resource.GroupResource(), item.ObjectMeta) {
					snapshot[resource.GroupResource().String()+" "+path.Join(item.Namespace, item.Name)] = item.ObjectMeta
				}
			}
		}
	}
	return snapshot
}

func isBookkeeping(resource schema.GroupResource, object metav1.ObjectMeta) bool {
	return resource.Resource == "events" || resource.String() == "ipaddresses.networking.k8s.io" ||
		object.Labels["apiserver.kubernetes.io/identity"] != "" || object.Labels["kube-aggregator.kubernetes.io/automanaged"] != ""
}

// Keys returns the objects' names, sorted.
func (s Snapshot) Keys() []string { return slices.Sorted(maps.Keys(s)) }

// Diff lists what a later snapshot has gained ("+ KEY"), lost ("- KEY"), or holds
// under another UID or as newly terminating ("~ KEY"). Other edits do not count.
func (s Snapshot) Diff(later Snapshot) []string {
	var changes []string
	for _, key := range s.Keys() {
		if now, ok := later[key]; !ok {
			changes = append(changes, "- "+key)
		} else if was := s[key]; now.UID != was.UID || was.DeletionTimestamp == nil && now.DeletionTimestamp != nil {
			changes = append(changes, "~ "+key)
		}
	}
	for _, key := range later.Keys() {
		if _, ok := s[key]; !ok {
			changes = append(changes, "+ "+key)
		}
	}
	return changes
}
