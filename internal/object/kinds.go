package object

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that unmoor has rules for.
var (
	// Release is not a Kubernetes kind. It names a Helm release, in the namespace that stores its records.
	Release = schema.GroupKind{Kind: "Release"}

	ConfigMap      = schema.GroupKind{Kind: "ConfigMap"}
	Endpoints      = schema.GroupKind{Kind: "Endpoints"}
	Event          = schema.GroupKind{Kind: "Event"}
	Namespace      = schema.GroupKind{Kind: "Namespace"}
	Node           = schema.GroupKind{Kind: "Node"}
	Volume         = schema.GroupKind{Kind: "PersistentVolume"}
	Claim          = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	Pod            = schema.GroupKind{Kind: "Pod"}
	Secret         = schema.GroupKind{Kind: "Secret"}
	Service        = schema.GroupKind{Kind: "Service"}
	ServiceAccount = schema.GroupKind{Kind: "ServiceAccount"}

	ReplicationController = schema.GroupKind{Kind: "ReplicationController"}
	ControllerRevision    = schema.GroupKind{Group: "apps", Kind: "ControllerRevision"}
	DaemonSet             = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Deployment            = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	ReplicaSet            = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	StatefulSet           = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	CronJob               = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	Job                   = schema.GroupKind{Group: "batch", Kind: "Job"}

	ClusterRole        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	ClusterRoleBinding = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"}
	Role               = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "Role"}
	RoleBinding        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"}

	APIService         = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	CRD                = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	CSIDriver          = schema.GroupKind{Group: "storage.k8s.io", Kind: "CSIDriver"}
	StorageClass       = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	EndpointSlice      = schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"}
	Lease              = schema.GroupKind{Group: "coordination.k8s.io", Kind: "Lease"}
	MutatingWebhooks   = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}
	ValidatingWebhooks = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}

	Ingress          = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	IngressClass     = schema.GroupKind{Group: "networking.k8s.io", Kind: "IngressClass"}
	Gateway          = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"}
	GatewayClass     = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "GatewayClass"}
	RuntimeClass     = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	PriorityClass    = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	Autoscaler       = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	VolumeAttachment = schema.GroupKind{Group: "storage.k8s.io", Kind: "VolumeAttachment"}

	ValidatingBinding = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingAdmissionPolicyBinding"}
	MutatingBinding   = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingAdmissionPolicyBinding"}

	Kustomization = schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}
	Application   = schema.GroupKind{Group: "argoproj.io", Kind: "Application"}
	HelmRelease   = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
	// HelmChart is k3s's owner. Flux has a kind of the same name, [SourceChart].
	HelmChart   = schema.GroupKind{Group: "helm.cattle.io", Kind: "HelmChart"}
	SourceChart = schema.GroupKind{Group: "source.toolkit.fluxcd.io", Kind: "HelmChart"}
)

// IsWorkload reports whether the object is a Pod or a built-in kind that makes Pods.
func (r Ref) IsWorkload() bool {
	return r.Is(Pod, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job, CronJob, ReplicationController)
}

// IsCustom reports whether the object's kind comes from a CRD or an aggregated API.
func (r Ref) IsCustom() bool {
	// A CRD's group must contain a dot, and most groups under k8s.io that CRDs use are not in this list.
	switch name, _ := strings.CutSuffix(r.Group, ".k8s.io"); name {
	case "admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization", "certificates",
		"coordination", "discovery", "events", "flowcontrol.apiserver", "internal.apiserver", "networking", "node",
		"rbac.authorization", "resource", "scheduling", "storage", "storagemigration":
		return false
	default:
		return strings.Contains(r.Group, ".")
	}
}

// SystemNamespace reports whether a namespace belongs to the cluster itself.
func SystemNamespace(name string) bool {
	return name == "default" || strings.HasPrefix(name, "kube-")
}
