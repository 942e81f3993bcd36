package teardown

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// readDefinitions reads the CRDs that go, those of a chart that stay, and those that discovery does not show.
func (o *observer) readDefinitions(ctx context.Context, c *cascade) bool {
	var names []string
	for _, crd := range append(c.ofKind(object.CRD), c.emptied...) {
		names = append(names, crd.Name)
	}
	served, groups := map[string]bool{}, map[string]bool{}
	for _, kind := range o.world.APIs.Kinds() {
		served[kind.FullName()] = true
	}
	for ref := range c.absent {
		groups[ref.Group] = true
	}
	hasService := len(c.ofKind(object.Service)) > 0
	for _, crd := range o.world.OfKind(object.CRD) {
		if _, stays := c.staying[crd.UID]; stays && hasService || !served[crd.Name] && groups[crdGroup(crd.Name)] {
			names = append(names, crd.Name)
		}
	}
	return readAll(ctx, o.definitions, names, func(name string) (inventory.Definition, error) {
		return inventory.ReadDefinition(ctx, o.client, name)
	})
}

func (o *observer) readSets(ctx context.Context, c *cascade) bool {
	return readAll(ctx, o.sets, refs(c.ofKind(object.StatefulSet)), func(ref object.Ref) (*appsv1.StatefulSet, error) {
		return cluster.Get[*appsv1.StatefulSet](ctx, o.client, ref)
	})
}

// readDetails reads what orders and explains a cascade, but does not change it.
func (o *observer) readDetails(ctx context.Context, c *cascade) error {
	o.readData(ctx, c)
	o.readLeases(ctx, c)
	if err := o.readExtensions(ctx, c); err != nil {
		return err
	}
	return o.readMentions(ctx, c)
}

func (o *observer) readData(ctx context.Context, c *cascade) {
	claims := refs(c.ofKind(object.Claim))
	for _, s := range c.staying {
		if s.Is(object.Claim) {
			claims = append(claims, s.Ref)
		}
	}
	readAll(ctx, o.claims, claims, func(ref object.Ref) (*corev1.PersistentVolumeClaim, error) {
		return cluster.Get[*corev1.PersistentVolumeClaim](ctx, o.client, ref)
	})
	var volumes []string
	for _, claim := range o.claims {
		if claim.value != nil && claim.value.Spec.VolumeName != "" {
			volumes = append(volumes, claim.value.Spec.VolumeName)
		}
	}
	readAll(ctx, o.volumes, volumes, func(name string) (*corev1.PersistentVolume, error) {
		return cluster.Get[*corev1.PersistentVolume](ctx, o.client, object.NewRef(object.Volume, "", name))
	})
}

// readLeases finds the Leases that the release's Pods may hold. They are only listed, so a failure costs nothing.
func (o *observer) readLeases(ctx context.Context, c *cascade) {
	if len(c.ofKind(object.Pod)) == 0 || len(o.world.OfKind(object.Lease)) == 0 {
		return
	}
	query := cluster.Query{Kind: object.Lease}
	if o.world.Blind(inventory.Scope{Kind: object.Lease}) != nil {
		query.Namespace = c.ofKind(object.Pod)[0].Namespace
	}
	leases, _ := cluster.List[coordinationv1.Lease](ctx, o.client, query)
	for _, lease := range leases {
		if holder := lease.Spec.HolderIdentity; holder != nil {
			o.leaseHolders[object.NewRef(object.Lease, lease.Namespace, lease.Name)] = *holder
		}
	}
}

// readExtensions reads the webhooks and APIServices that go, and those that may be left calling a Service that goes.
func (o *observer) readExtensions(ctx context.Context, c *cascade) error {
	hasService := len(c.ofKind(object.Service)) > 0
	for _, kind := range []schema.GroupKind{object.ValidatingWebhooks, object.MutatingWebhooks, object.APIService} {
		going := c.ofKind(kind)
		if len(going) == 0 && !hasService {
			continue
		}
		all, err := cluster.Collect(ctx, o.client, cluster.Query{Kind: kind}, func(u *unstructured.Unstructured) (inventory.Extension, bool, error) {
			extension, err := inventory.NewExtension(u)
			return extension, len(extension.Services) > 0, err
		})
		if err != nil && len(going) > 0 && o.world.Blind(inventory.Scope{Kind: kind}) == nil {
			return err
		}
		o.extensions = append(o.extensions, all...)
	}
	dead := make([]bool, len(o.extensions))
	cluster.Each(ctx, o.extensions, func(i int, extension inventory.Extension) error {
		dead[i] = c.items[extension.UID] != nil && extension.Dead(ctx, o.client)
		return nil
	})
	for i, extension := range o.extensions {
		o.dead[extension.UID] = dead[i]
	}
	return ctx.Err()
}

// readMentions looks for references among the objects of the custom stage. With no finalizer there, order is moot.
func (o *observer) readMentions(ctx context.Context, c *cascade) error {
	urgent := c.where(c.urgent)
	if len(urgent) < 2 || !slices.ContainsFunc(urgent, func(item *Item) bool { return len(item.OutsideFinalizers()) > 0 }) {
		return nil
	}
	names, scopes := map[string]bool{}, scopeSet{}
	for _, item := range urgent {
		carrier := c.carrier(item)
		names[carrier.Name] = true
		if !carrier.Is(object.Secret, object.ConfigMap) {
			scopes.add(carrier.Ref)
		}
	}
	type found struct {
		uid      types.UID
		mentions []mention
	}
	// A user who may not list a kind has read its objects one by one, and does without.
	queries := slices.DeleteFunc(scopes.merged(o.world), func(scope inventory.Scope) bool { return o.world.Blind(scope) != nil })
	lists := make([][]found, len(queries))
	errs := cluster.Each(ctx, queries, func(i int, scope inventory.Scope) (err error) {
		query := cluster.Query{Kind: scope.Kind, Namespace: scope.Namespace}
		lists[i], err = cluster.Collect(ctx, o.client, query, func(u *unstructured.Unstructured) (found, bool, error) {
			mentions := mentionsIn(u, names)
			return found{u.GetUID(), mentions}, len(mentions) > 0, nil
		})
		return err
	})
	for _, f := range slices.Concat(lists...) {
		o.mentions[f.uid] = f.mentions
	}
	return cluster.FirstError(errs)
}
