// Package paper is a cluster on paper, for tests of decisions. It answers reads from a list of objects, and does
// nothing else: behaviour is proved on a real control plane.
package paper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// The custom kinds that the cluster serves.
var (
	Widget = schema.GroupKind{Group: "a.example.com", Kind: "Widget"}
	Gadget = schema.GroupKind{Group: "b.example.com", Kind: "Gadget"}
)

// Policy is the kind that a [object.ValidatingBinding] binds.
var Policy = schema.GroupKind{Group: object.ValidatingBinding.Group, Kind: "ValidatingAdmissionPolicy"}

// The errors with which reads fail. The first may pass.
var (
	ErrUnavailable = apierrors.NewServiceUnavailable("etcd is slow")
	ErrForbidden   = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role allows it"))
)

// Now is the cluster's time.
var Now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

var (
	namespacedKinds = []schema.GroupKind{
		object.ConfigMap, object.Secret, object.Service, object.ServiceAccount, object.Claim, object.Pod, object.Deployment,
		object.ReplicaSet, object.StatefulSet, object.Job, object.HelmRelease, object.Kustomization, object.Application, Widget, Gadget,
		object.DaemonSet, object.Ingress, object.Role, object.RoleBinding, object.Gateway, object.Autoscaler,
	}
	clusterKinds = []schema.GroupKind{
		object.Namespace, object.CRD, object.ClusterRole, object.ClusterRoleBinding, object.ValidatingWebhooks, object.Volume, object.IngressClass,
		object.GatewayClass, object.StorageClass, object.CSIDriver, object.PriorityClass, object.RuntimeClass, object.VolumeAttachment,
		object.ValidatingBinding, Policy,
	}
)

// Cluster is a [cluster.Reader] of which only the reads work.
type Cluster struct {
	cluster.Reader
	Objects  []*Object
	Releases []*Release
	// Failing are the kinds that cannot be read.
	Failing map[schema.GroupKind]error
}

// Plural returns the resource of a kind.
func Plural(kind schema.GroupKind) string {
	if strings.HasSuffix(kind.Kind, "s") {
		return strings.ToLower(kind.Kind) + "es"
	}
	return strings.ToLower(kind.Kind) + "s"
}

var apis = func() *cluster.APIs {
	var kinds []cluster.Kind
	for _, kind := range slices.Concat(namespacedKinds, clusterKinds) {
		kinds = append(kinds, cluster.Kind{
			GroupKind: kind, Version: "v1", Resource: Plural(kind), Namespaced: slices.Contains(namespacedKinds, kind), Verbs: []string{"list", "delete"},
		})
	}
	return cluster.NewAPIs(kinds)
}()

// Decide returns what a decision comes to, once it has read all that it asks for.
func Decide[T any](tb testing.TB, c *Cluster, decision func(*snapshot.Snapshot) (T, error)) T {
	tb.Helper()
	var failed error
	result, err := snapshot.Decide(tb.Context(), c, snapshot.New(apis, Now), func(s *snapshot.Snapshot) (result T) {
		result, failed = decision(s)
		return result
	})
	if err = cmp.Or(err, failed); err != nil {
		tb.Fatalf("%v\n%s", err, c)
	}
	return result
}

// Fail makes every read of a kind fail.
func (c *Cluster) Fail(kind schema.GroupKind, err error) {
	if c.Failing == nil {
		c.Failing = map[schema.GroupKind]error{}
	}
	c.Failing[kind] = err
}

// APIs implements [cluster.Reader].
func (*Cluster) APIs(context.Context) (*cluster.APIs, error) { return apis, nil }

// Kind implements [cluster.Reader].
func (*Cluster) Kind(_ context.Context, kind schema.GroupKind) (cluster.Kind, error) {
	return apis.Kind(kind)
}

// Now implements [cluster.Reader].
func (*Cluster) Now() time.Time { return Now }

func (c *Cluster) list(query cluster.Query) ([]*Object, error) {
	_, unserved := apis.Kind(query.Kind)
	selector, err := labels.Parse(query.Labels)
	if err = cmp.Or(unserved, c.Failing[query.Kind], err); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(c.Objects), func(o *Object) bool {
		return !o.Is(query.Kind) || query.Namespace != "" && o.Namespace != query.Namespace || !selector.Matches(labels.Set(o.Labels))
	}), nil
}

func (c *Cluster) get(ref object.Ref) (*Object, error) {
	all, err := c.list(cluster.Query{Kind: ref.GroupKind()})
	if i := slices.IndexFunc(all, func(o *Object) bool { return o.Ref == ref }); i >= 0 {
		return all[i], nil
	}
	return &Object{}, cmp.Or(err, cluster.ErrAbsent)
}

// ListMeta implements [cluster.Reader].
func (c *Cluster) ListMeta(_ context.Context, query cluster.Query) (metas []object.Meta, err error) {
	all, err := c.list(query)
	for _, o := range all {
		metas = append(metas, o.Meta)
	}
	return metas, err
}

// ListPage implements [cluster.Reader].
func (c *Cluster) ListPage(_ context.Context, kind cluster.Kind, namespace string, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	all, err := c.list(cluster.Query{Kind: kind.GroupKind, Namespace: namespace, Labels: options.LabelSelector})
	var page unstructured.UnstructuredList
	for _, o := range all {
		page.Items = append(page.Items, *o.render())
	}
	if cluster.MayPass(err) {
		err = errors.New(err.Error()) // Without its type it is not retried, which would take seconds.
	}
	return &page, err
}

// GetMeta implements [cluster.Reader].
func (c *Cluster) GetMeta(_ context.Context, ref object.Ref) (object.Meta, error) {
	o, err := c.get(ref)
	return o.Meta, err
}

// GetObject implements [cluster.Reader].
func (c *Cluster) GetObject(_ context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	o, err := c.get(ref)
	if err != nil {
		return nil, err
	}
	return o.render(), nil
}

func (c *Cluster) String() string {
	var text strings.Builder
	for _, o := range c.Objects {
		fmt.Fprint(&text, o.Ref, " ", o.Annotations[object.ReleaseNameAnnotation], " ", o.Annotations[object.ResourcePolicyAnnotation], o.Finalizers)
		for _, owner := range o.Owners {
			fmt.Fprint(&text, " under ", owner.Name)
		}
		text.WriteString("\n")
	}
	return text.String()
}

// Queueing is zero, since no request is sent.
func (*Cluster) Queueing() time.Duration { return 0 }
