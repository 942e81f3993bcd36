package teardown

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// External is an object that stands for something outside the cluster, which outlasts the cluster itself.
type External struct {
	object.Ref
	// Addresses are a load balancer's.
	Addresses []string `json:"addresses,omitempty"`
	// Handle names a volume in the storage system of Driver.
	Handle string     `json:"handle,omitempty"`
	Driver string     `json:"driver,omitempty"`
	Claim  object.Ref `json:"claim,omitzero"`
}

// Outside is what still exists outside the cluster.
type Outside struct {
	LoadBalancers []External `json:"loadBalancers"`
	Volumes       []External `json:"volumes"`
	// Namespace is set if only that was looked at.
	Namespace string `json:"namespace,omitempty"`
	// Unknown says which kinds could not be listed.
	Unknown []string `json:"unknown,omitempty"`
}

// ReadOutside returns the load balancers and volumes that a teardown has left. After a selection that is all of them in
// its namespace, or in the cluster. For named targets it is those among some objects, and nil if there are none.
func ReadOutside(ctx context.Context, c cluster.Reader, selection cascade.Selection, left []object.Ref) *Outside {
	among, kinds := map[object.Ref]bool{}, map[schema.GroupKind]bool{}
	for _, ref := range left {
		among[ref], kinds[ref.GroupKind()] = true, true
	}
	kinds[object.Volume] = kinds[object.Volume] || kinds[object.Claim]
	o := &Outside{LoadBalancers: []External{}, Volumes: []External{}, Namespace: selection.Namespace}
	for _, kind := range []schema.GroupKind{object.Service, object.Ingress, object.Volume} {
		if !selection.Selects() && !kinds[kind] {
			continue
		}
		found, err := cluster.Collect(ctx, c, cluster.Query{Kind: kind, Namespace: selection.Namespace}, func(u *unstructured.Unstructured) (External, bool, error) {
			e, external, err := newExternal(u)
			inScope := selection.Selects() && (selection.Namespace == "" || cmp.Or(e.Namespace, e.Claim.Namespace) == selection.Namespace)
			return e, external && (inScope || among[e.Ref] || among[e.Claim]), err
		})
		switch {
		case err != nil && selection.Selects():
			o.Unknown = append(o.Unknown, err.Error())
		case kind == object.Volume:
			o.Volumes = append(o.Volumes, found...)
		default:
			o.LoadBalancers = append(o.LoadBalancers, found...)
		}
	}
	if !selection.Selects() && len(o.LoadBalancers)+len(o.Volumes) == 0 {
		return nil
	}
	return o
}

func newExternal(u *unstructured.Unstructured) (External, bool, error) {
	m := cluster.MetaOf(u)
	e := External{Ref: m.Ref}
	if m.Is(object.Volume) {
		volume, err := data.NewVolume(u)
		e.Handle, e.Driver, e.Claim = cmp.Or(volume.Handle, inTreeHandle(u)), volume.Provisioner, volume.Claim
		return e, true, err
	}
	read, err := cluster.As[struct {
		Spec struct {
			Type corev1.ServiceType `json:"type"`
		} `json:"spec"`
		Status corev1.ServiceStatus `json:"status"`
	}](u)
	for _, address := range read.Status.LoadBalancer.Ingress {
		e.Addresses = append(e.Addresses, cmp.Or(address.Hostname, address.IP))
	}
	// An Ingress with no finalizer shows the address of its controller's Service.
	return e, read.Spec.Type == corev1.ServiceTypeLoadBalancer || m.Is(object.Ingress) && len(m.OutsideFinalizers()) > 0, err
}

// inTreeHandle returns what names the storage of a volume that has no CSI driver.
func inTreeHandle(u *unstructured.Unstructured) string {
	var parts []string
	for _, source := range []string{
		"awsElasticBlockStore.volumeID", "gcePersistentDisk.pdName", "azureDisk.diskURI", "azureFile.shareName", "cinder.volumeID",
		"vsphereVolume.volumePath", "portworxVolume.volumeID", "iscsi.iqn", "rbd.image", "nfs.server", "nfs.path", "local.path", "hostPath.path",
	} {
		if value, _, _ := unstructured.NestedString(u.Object, strings.Split("spec."+source, ".")...); value != "" {
			parts = append(parts, value)
		}
	}
	return strings.Join(parts, ":")
}
