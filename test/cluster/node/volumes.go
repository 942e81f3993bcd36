package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	// StorageClass is the default class, whose claims the node provisions.
	StorageClass = "standard"
	// Driver is the CSI driver that its volumes name.
	Driver = "volumes.test.unmoor.dev"

	provisionedBy = "pv.kubernetes.io/provisioned-by"
)

func (n *Node) startVolumes(ctx context.Context) error {
	_, err := n.client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: StorageClass, Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: Driver,
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if _, err := n.reconcile(ctx, n.informers.Core().V1().PersistentVolumeClaims().Informer(), n.provision); err != nil {
		return err
	}
	_, err = n.reconcile(ctx, n.informers.Core().V1().PersistentVolumes().Informer(), n.reclaim)
	return err
}

func (n *Node) provision(ctx context.Context, name cache.ObjectName) error {
	claim, _ := n.informers.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if claim == nil || claim.Spec.VolumeName != "" || claim.Annotations["volume.kubernetes.io/storage-provisioner"] != Driver {
		return nil
	}
	_, err := n.client.CoreV1().PersistentVolumes().Create(ctx, VolumeFor(claim, Driver), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (n *Node) reclaim(ctx context.Context, name cache.ObjectName) error {
	volume, _ := n.informers.Core().V1().PersistentVolumes().Lister().Get(name.Name)
	if volume == nil || volume.DeletionTimestamp != nil || volume.Annotations[provisionedBy] != Driver ||
		volume.Status.Phase != corev1.VolumeReleased || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	return n.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, *metav1.NewRVDeletionPrecondition(volume.ResourceVersion))
}

// VolumeFor returns the volume that a CSI driver makes for a claim.
func VolumeFor(claim *corev1.PersistentVolumeClaim, driver string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID), Annotations: map[string]string{provisionedBy: driver}},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:         &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			Capacity:         claim.Spec.Resources.Requests,
			AccessModes:      claim.Spec.AccessModes,
			VolumeMode:       claim.Spec.VolumeMode,
			StorageClassName: *claim.Spec.StorageClassName,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: "vol-" + string(claim.UID)},
			},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
	}
}
