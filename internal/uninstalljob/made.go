package uninstalljob

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

const (
	// OwnerLabel has the UID of the owner for which a Job or a grant was made.
	OwnerLabel = "unmoor.dev/owner-uid"
	// ownerAnnotation has that owner's kind, namespace and name, which can be too long for a label.
	ownerAnnotation = "unmoor.dev/owner"
	grantPrefix     = "unmoor-grant-"
)

func madeFor(template corev1.PodTemplate, o manager.Owner, prefix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: prefix + string(o.UID), Namespace: template.Namespace,
		Labels:      map[string]string{OwnerLabel: string(o.UID)},
		Annotations: map[string]string{ownerAnnotation: o.GroupKind().String() + "/" + o.Path()},
		// Removing the chart, or turning the uninstaller off, then removes these too.
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: podTemplate.Kind, Name: template.Name, UID: template.UID}},
	}
}

// OwnerOf returns the owner for which a Job or a grant was made.
func OwnerOf(made object.Meta) (object.Ref, types.UID) {
	kind, path, _ := strings.Cut(made.Annotations[ownerAnnotation], "/")
	namespace, name, _ := strings.Cut(path, "/")
	return object.NewRef(schema.ParseGroupKind(kind), namespace, name), types.UID(made.Labels[OwnerLabel])
}

// Collect deletes a Job or a grant if a live read shows that its owner is gone, or is another object by now.
func (j *Jobs) Collect(ctx context.Context, made object.Meta) error {
	ref, uid := OwnerOf(made)
	if !owners.Is(ref) {
		return nil
	}
	live, err := j.Client.GetMeta(ctx, ref)
	if err != nil && !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrNotServed) || err == nil && live.UID == uid {
		return err
	}
	return j.Remove(ctx, made)
}

// Remove deletes a Job, with its Pods, or a grant.
func (j *Jobs) Remove(ctx context.Context, made object.Meta) error {
	if err := j.Client.Delete(ctx, made); !errors.Is(err, cluster.ErrAbsent) && !errors.Is(err, cluster.ErrChanged) {
		return err
	}
	return nil
}

// Granted reports whether k3s has given a HelmChart cluster-admin, so that an uninstall with those rights lends it
// nothing. k3s takes its binding away before unmoor's turn comes, and a tenant can forge anything on the HelmChart, so
// the first sight of the binding is noted in a ConfigMap in unmoor's namespace: the grant.
func (j *Jobs) Granted(ctx context.Context, o manager.Owner) (bool, error) {
	_, err := j.Client.GetMeta(ctx, object.NewRef(object.ConfigMap, j.Namespace, grantPrefix+string(o.UID)))
	if !errors.Is(err, cluster.ErrAbsent) {
		return err == nil, err
	}
	m, found, err := binding(ctx, j.Client, o)
	if !found {
		return false, err
	}
	bound, err := cluster.Get[rbacv1.ClusterRoleBinding](ctx, j.Client, m.Ref)
	if err != nil || bound.RoleRef.Name != "cluster-admin" {
		return false, err
	}
	template, err := j.template(ctx)
	if err != nil {
		return false, err
	}
	grant := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: madeFor(template, o, grantPrefix)}
	if _, err := j.Client.Create(ctx, grant); err != nil && !apierrors.IsAlreadyExists(err) {
		return false, err
	}
	return true, nil
}
