// Package manager holds plain facts about owners: the Flux HelmReleases and k3s HelmCharts that manage releases.
// It does no I/O. The packages below it fill the facts in, each by its manager's rules.
package manager

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Name says which manager an owner belongs to.
type Name string

// The managers that have owner objects.
const (
	Flux Name = "Flux"
	K3s  Name = "k3s"
)

// ReasonProgressing is the reason that Flux gives while it runs an action.
const ReasonProgressing = "Progressing"

// DefaultTimeout is how long both managers let Helm wait unless told otherwise.
const DefaultTimeout = 5 * time.Minute

// Owner is one HelmRelease or HelmChart, as read at one moment. It holds none of the release's values.
type Owner struct {
	object.Meta
	Manager Name
	Rules   Manager
	// Signs is whether the manager labels all that it applies with the owner's name. See [Manager.Origin].
	Signs bool
	// Annotated is whether metadata.annotations exists. Annotations does not tell, since it leaves one out.
	Annotated bool

	// ReleaseName and the namespaces are where the manager last put the release, else where it is going to.
	ReleaseName      string
	StorageNamespace string
	TargetNamespace  string
	Driver           history.Driver

	// Remote is whether the release is in another cluster. KubeConfig is zero if no Secret says which.
	Remote     bool
	KubeConfig SecretKey
	// ServiceAccount is the account, in the owner's namespace, that the manager acts as. Under Flux it can be empty.
	ServiceAccount string

	Suspended bool
	// SuspendedBy are the field managers that own the suspension.
	SuspendedBy []string

	DependsOn []object.Ref
	// Timeout is the longest that the manager lets any one Helm action wait.
	Timeout   time.Duration
	Uninstall Uninstall

	// UninstallRisk names the setting by which the manager's next action on a release that is not sound could
	// uninstall it, such as "spec.failurePolicy is reinstall". It is empty if there is none.
	UninstallRisk string
	// InstallRisk is Flux's UninstallRisk for a repair that leaves no record, after which the next action is an install.
	InstallRisk string
	// FailurePolicy is k3s's, as a HelmChartConfig leaves it.
	FailurePolicy string

	Ready, Stalled Condition
	// HandledToken is the last reconcile request that Flux has worked through, whether it succeeded or not.
	HandledToken string
	// Finalizer is whether the manager's own finalizer is on the owner.
	Finalizer bool
	// Tracking is whether Flux's status still names a release. Flux clears it when it has finished a deletion.
	Tracking bool

	// Parents are what would make the owner again, if they are still at work.
	Parents []Parent
	// Belongings are what the manager makes for this owner beside the release. Their names can collide with another
	// owner's, so check each live object with [Owner.Owns].
	Belongings []object.Ref
}

// SecretKey names one value of a Secret in the owner's namespace. An empty Key means the manager's default.
type SecretKey struct {
	Name, Key string
}

// Uninstall is how the owner asks to be uninstalled.
type Uninstall struct {
	KeepHistory  bool
	DisableHooks bool
	Propagation  metav1.DeletionPropagation
}

// Condition is one of an owner's conditions. It is zero if the owner lacks it.
type Condition struct {
	True    bool
	Reason  string
	Message string
	// Since is when its status last changed.
	Since time.Time
}

// Release names the owner's release. For a remote owner it is not the local release of that name.
func (o Owner) Release() object.Ref {
	return object.NewRef(object.Release, o.StorageNamespace, o.ReleaseName)
}

// Marks returns the marks that the objects of the owner's release carry.
func (o Owner) Marks() object.Marks {
	return object.Marks{Name: o.ReleaseName, Namespace: o.TargetNamespace}
}

// Manages reports whether a release of the local cluster is this owner's.
func (o Owner) Manages(release object.Ref) bool {
	return !o.Remote && o.Release() == release
}

// Supplants reports whether this owner, which is to stay, has taken the release of another: its records, or
// with records stored elsewhere, its objects.
func (o Owner) Supplants(other Owner) bool {
	sameCluster := o.Remote == other.Remote && (!o.Remote || o.Namespace == other.Namespace && o.KubeConfig == other.KubeConfig)
	return o.UID != other.UID && !o.Terminating() && sameCluster && (o.Release() == other.Release() || o.Marks() == other.Marks())
}

// Progressing reports whether Flux says that it is running an action. It still does after it has died in one.
func (o Owner) Progressing() bool {
	return o.Ready.Reason == ReasonProgressing && !o.Suspended
}

// Active reports whether more than the owner's own word says that its manager works on the release that it names.
func (o Owner) Active() bool {
	return o.Manager != Flux || o.Tracking
}

// Abandoned reports whether the manager has done all that it is going to about the owner's deletion. That says
// nothing about the release.
func (o Owner) Abandoned() bool {
	if !o.Terminating() || o.Finalizer {
		return false
	}
	// Flux drops its finalizer while it is suspended, and still uninstalls once it is resumed.
	requested := o.Annotations[RequestedAt]
	answered := requested == "" || requested == o.HandledToken
	return o.Manager != Flux || answered && (!o.Tracking || o.Ready.Reason != "UninstallFailed")
}

// User returns the name by which one of the owner's namespace's ServiceAccounts is impersonated.
func (o Owner) User(serviceAccount string) string {
	return "system:serviceaccount:" + o.Namespace + ":" + serviceAccount
}

// Owns reports whether a live object is one of the owner's belongings. Namespace "a-b" with name "c" gives the same
// object names as namespace "a" with name "b-c", so the manager's own marks decide.
func (o Owner) Owns(m object.Meta) bool {
	if !slices.Contains(o.Belongings, m.Ref) {
		return false
	}
	if o.Manager == Flux {
		return object.Origin(object.HelmRelease, m.Labels) == o.Ref
	}
	return Applier(m) == o.Ref || slices.ContainsFunc(m.Owners, func(r metav1.OwnerReference) bool { return r.UID == o.UID })
}
