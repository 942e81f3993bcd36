package data_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// objects is a cluster of whole objects. Its kinds have the categories that their names end in.
type objects struct {
	cluster.Reader
	all       []*unstructured.Unstructured
	forbidden string
}

func (c objects) GetObject(_ context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	if ref.Kind == c.forbidden {
		return nil, apierrors.NewForbidden(schema.GroupResource{}, ref.Name, errors.New("not yours"))
	}
	for _, u := range c.all {
		if cluster.MetaOf(u).Ref == ref {
			return u, nil
		}
	}
	return nil, cluster.ErrAbsent
}

func (c objects) GetMeta(ctx context.Context, ref object.Ref) (object.Meta, error) {
	u, err := c.GetObject(ctx, ref)
	if err != nil {
		return object.Meta{}, err
	}
	return cluster.MetaOf(u), nil
}

func (objects) Kind(context.Context, schema.GroupKind) (cluster.Kind, error) {
	return cluster.Kind{}, cluster.ErrNotServed
}

func (objects) ListMeta(context.Context, cluster.Query) ([]object.Meta, error) { return nil, nil }

func TestOf(t *testing.T) {
	const (
		snap    = `apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: a, namespace: shop}, status: {boundVolumeSnapshotContentName: c}`
		content = `apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: c}, spec: {volumeSnapshotRef: {name: a, namespace: shop}, deletionPolicy: `
		one     = `apiVersion: sql.crossplane.io/v1, kind: Managed, metadata: {name: a}, spec: `
		two     = `apiVersion: sql.m.crossplane.io/v1, kind: Managed, metadata: {name: a, namespace: shop}, spec: `
		ack     = `apiVersion: s3.services.k8s.aws/v1, kind: Bucket, metadata: {name: a, namespace: shop, annotations: `
		keeps   = `apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {s3.services.k8s.aws/deletion-policy: retain}}`
		google  = `apiVersion: sql.cnrm.cloud.google.com/v1, kind: SQLInstance, metadata: {name: a, namespace: shop, annotations: `
		claim   = `apiVersion: example.com/v1, kind: Claim, metadata: {name: a, namespace: shop}, spec: {resourceRef: {apiVersion: example.com/v1, kind: Composite, name: x}}`
		xr      = `apiVersion: example.com/v1, kind: Composite, metadata: {name: x, uid: x}, spec: {resourceRefs: [{apiVersion: sql.crossplane.io/v1, kind: Managed, name: a}], claimRef: {name: a, namespace: `
		part    = `apiVersion: sql.crossplane.io/v1, kind: Managed, spec: {deletionPolicy: Delete}, metadata: {name: a, ownerReferences: [{uid: x}]`
	)
	// Each case judges its first object. Want is "", "data", "no opt-out", or the object and the setting of the opt-out.
	for name, c := range map[string]struct {
		objects         []string
		forbidden, want string
	}{
		"snapshot":                  {[]string{snap, content + "Delete}"}, "", "c: deletionPolicy to Retain"},
		"retained snapshot":         {[]string{snap, content + "Retain}"}, "", ""},
		"content":                   {[]string{content + "Delete}"}, "", "c: deletionPolicy to Retain"},
		"unreadable content":        {[]string{snap, content + "Retain}"}, "VolumeSnapshotContent", "no opt-out"},
		"another's content":         {[]string{snap, strings.Replace(content, "shop", "bank", 1) + "Delete}"}, "", "data"},
		"bucket claim":              {[]string{`apiVersion: objectbucket.io/v1, kind: ObjectBucketClaim, metadata: {name: a, namespace: shop}`, `apiVersion: objectbucket.io/v1, kind: ObjectBucket, metadata: {name: obc-shop-a}, spec: {reclaimPolicy: Delete, claimRef: {name: a, namespace: shop}}`}, "", "obc-shop-a: reclaimPolicy to Retain"},
		"Crossplane 1":              {[]string{one + "{deletionPolicy: Delete, managementPolicies: ['*']}"}, "", "a: deletionPolicy to Orphan"},
		"Crossplane 1, orphaned":    {[]string{one + "{deletionPolicy: Orphan, managementPolicies: ['*']}"}, "", ""},
		"Delete outranks Orphan":    {[]string{one + "{deletionPolicy: Orphan, managementPolicies: [Observe, Delete]}"}, "", "a: managementPolicies to Observe"},
		"observed only":             {[]string{one + "{deletionPolicy: Delete, managementPolicies: [Observe]}"}, "", ""},
		"Crossplane 2":              {[]string{two + "{managementPolicies: ['*']}"}, "", "a: managementPolicies to Observe, Create, Update, LateInitialize"},
		"a field of that name only": {[]string{`apiVersion: external-secrets.io/v1, kind: PushSecret, metadata: {name: a}, spec: {deletionPolicy: Delete}`}, "", ""},
		"claim":                     {[]string{claim, xr + "shop}}", part + "}"}, "", "a: deletionPolicy to Orphan"},
		"claim of another's":        {[]string{claim, xr + "bank}}", part + "}"}, "", ""},
		"set by a Composition":      {[]string{claim, xr + "shop}}", part + `, managedFields: [{manager: apiextensions.crossplane.io/composed/1, fieldsV1: {"f:spec": {"f:deletionPolicy": {}}}}]}`}, "", "no opt-out"},
		"ACK":                       {[]string{ack + "{}}"}, "", "a: services.k8s.aws/deletion-policy to retain"},
		"ACK, by its namespace":     {[]string{ack + "{}}", keeps}, "", ""},
		"ACK outranks it":           {[]string{ack + "{services.k8s.aws/deletion-policy: delete}}", keeps}, "", "a: services.k8s.aws/deletion-policy to retain"},
		"opted out and kept":        {[]string{ack + "{services.k8s.aws/deletion-policy: retain, unmoor.dev/kept: 'true'}}"}, "", "data"},
		"Config Connector":          {[]string{google + "{}}"}, "", "a: cnrm.cloud.google.com/deletion-policy to abandon"},
		"abandoned":                 {[]string{google + "{cnrm.cloud.google.com/deletion-policy: abandon}}"}, "", ""},
		"the connector itself":      {[]string{`apiVersion: core.cnrm.cloud.google.com/v1, kind: ConfigConnector, metadata: {name: a}`}, "", ""},
		"labelled":                  {[]string{`apiVersion: v1, kind: Secret, metadata: {name: a, labels: {unmoor.dev/data: 'true'}}`}, "", "no opt-out"},
		"a Pod of a labelled set":   {[]string{`apiVersion: v1, kind: Pod, metadata: {name: a, labels: {unmoor.dev/data: 'true'}, ownerReferences: [{uid: x}]}`}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			reader, kinds := objects{forbidden: c.forbidden}, []cluster.Kind{{GroupKind: object.Namespace}}
			for _, fields := range c.objects {
				u := &unstructured.Unstructured{}
				if raw, err := yaml.YAMLToJSON([]byte("{" + fields + "}")); err != nil || json.Unmarshal(raw, &u.Object) != nil {
					t.Fatalf("%s: %v", fields, err)
				}
				reader.all = append(reader.all, u)
				kinds = append(kinds, cluster.Kind{GroupKind: u.GroupVersionKind().GroupKind(), Namespaced: u.GetNamespace() != "", Categories: []string{"crossplane", strings.ToLower(u.GetKind())}})
			}

			h, err := snapshot.Decide(t.Context(), reader, snapshot.New(cluster.NewAPIs(kinds), time.Time{}), func(s *snapshot.Snapshot) data.Holding {
				return data.Of(s, new(cluster.MetaOf(reader.all[0])))
			})

			got := ""
			switch {
			case h.Obstacle != "":
				got = "no opt-out"
			case len(h.OptOut) > 0:
				got = h.OptOut[0].Object.Name + ": " + h.OptOut[0].Setting()
			case h.Data:
				got = "data"
			}
			if got != c.want || h.Data != (c.want != "") || err != nil {
				t.Errorf("got %q (%+v, %v), want %q", got, h, err, c.want)
			}
		})
	}
}
