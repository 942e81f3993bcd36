package cluster

import (
	"context"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// A Provisioner is a storage driver that makes and deletes volumes only while its Pod runs.
type Provisioner struct {
	// Class is the name of its StorageClass, and Driver that of its CSIDriver.
	Class, Driver string
	// Manifest has those, and the Deployment "provisioner" with its account and rights, for the Env's namespace.
	Manifest string
}

// Provisioner returns a driver of the Env's own. It installs nothing.
func (e *Env) Provisioner() Provisioner {
	p := Provisioner{Class: e.Namespace, Driver: "disks." + e.Group()}
	p.Manifest = fmt.Sprintf(`---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: %[2]s}, spec: {attachRequired: false}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %[1]s}, provisioner: %[2]s}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: provisioner}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[2]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:persistent-volume-provisioner"}
subjects: [{kind: ServiceAccount, name: provisioner, namespace: %[1]s}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: provisioner}
spec:
  selector: {matchLabels: {app: provisioner}}
  template:
    metadata: {labels: {app: provisioner}}
    spec: {serviceAccountName: provisioner, containers: [{name: main, image: %[3]q}]}
`, p.Class, p.Driver, e.Program(p.run))
	return p
}

// Claim is the manifest of a claim of the provisioner's class.
func (p Provisioner) Claim(name string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: %s}\nspec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n", name, p.Class)
}

// run is slow on purpose, so that a teardown which does not wait for it would be done first.
func (p Provisioner) run(ctx context.Context, c *node.Container) int {
	core := kubernetes.NewForConfigOrDie(c.Config).CoreV1()
	c.SetReady(true)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		claims, claimsErr := core.PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
		volumes, volumesErr := core.PersistentVolumes().List(ctx, metav1.ListOptions{})
		if claimsErr != nil || volumesErr != nil {
			return
		}
		// What fails is tried again in the next round.
		for _, claim := range claims.Items {
			if class := claim.Spec.StorageClassName; class != nil && *class == p.Class && claim.Spec.VolumeName == "" {
				_, _ = core.PersistentVolumes().Create(ctx, node.VolumeFor(&claim, p.Driver), metav1.CreateOptions{})
			}
		}
		for _, v := range volumes.Items {
			if v.Spec.StorageClassName == p.Class && v.Status.Phase == corev1.VolumeReleased && v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
				_ = core.PersistentVolumes().Delete(ctx, v.Name, metav1.DeleteOptions{})
			}
		}
	}, 700*time.Millisecond)
	return 0
}

// Mounting returns a manifest from Deployment whose Pod mounts a claim.
func Mounting(manifest, claim string) string {
	return WithPodSpec(manifest, "volumes: [{name: data, persistentVolumeClaim: {claimName: "+claim+"}}]")
}

// WithPodSpec returns a manifest from Deployment with one more line in its Pod's spec.
func WithPodSpec(manifest, line string) string {
	return regexp.MustCompile(`(?m)^( +)containers:`).ReplaceAllString(manifest, "${1}"+line+"\n${0}")
}

// VolumeOf waits until a claim is bound, and returns its volume's TYPE/NAME.
func (e *Env) VolumeOf(claim string) string {
	e.T.Helper()
	e.AwaitPresent(claim)
	e.Eventually(claim+" to be bound", func() bool { return e.Field(claim, "status", "phase") == "Bound" })
	return "pv/" + e.Field(claim, "spec", "volumeName")
}
