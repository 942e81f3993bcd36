package manager

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ReasonProgressing is the reason that Flux gives while it runs an action.
const ReasonProgressing = "Progressing"

// DefaultTimeout is how long both managers let Helm wait unless told otherwise.
const DefaultTimeout = 5 * time.Minute

// Owner is one object that tells a manager what to deploy, such as a HelmRelease or a Kustomization,
// as read at one moment. It holds none of the release's values.
type Owner struct {
	object.Meta
	Manager Manager
	// Sync is zero unless the manager is a [GitOps].
	Sync Sync
	// Signs is whether the manager labels all that it applies with the owner's name. See [Manager.Origin].
	Signs bool
	// Admin is whether the manager makes an account for the owner and binds it to cluster-admin. It removes the account
	// when the owner is deleted, and can leave its other belongings.
	Admin bool
	// InstallJob is the Job in which the manager installs and upgrades, unless it does that itself.
	InstallJob object.Ref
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
	// TooOld says why unmoor cannot drive this version of the manager, if it cannot.
	TooOld string
	// CannotRetry is whether the manager lacks a policy under which it tries a failed release again.
	CannotRetry bool
	// ChartSource says what the chart is called now, if a change from ChartName would make the manager uninstall.
	ChartSource object.Ref
	ChartName   string
	// FailurePolicy says what the manager does after a failure, and PolicyFrom is the object that sets it.
	FailurePolicy string
	PolicyFrom    object.Ref

	Ready, Stalled Condition
	// RequestToken is the last reconcile request, and HandledToken the last that the manager has worked through, whether
	// it succeeded or not.
	RequestToken, HandledToken string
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
	// ConfigMap is set instead, for a cluster that is reached by workload identity. It tells one cluster from another.
	ConfigMap string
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

// Helm returns the owner's manager, if that deploys Helm releases. Else it is nil.
func (o Owner) Helm() Helm {
	by, _ := o.Manager.(Helm)
	return by
}

// GitOps returns the owner's manager, if that applies objects itself. Else it is nil.
func (o Owner) GitOps() GitOps {
	by, _ := o.Manager.(GitOps)
	return by
}

// Release names the owner's unit. For a remote owner it is not the local release of that name. A unit that has no Helm
// records has its owner's name.
func (o Owner) Release() object.Ref {
	if o.GitOps() != nil {
		return o.Ref
	}
	return object.NewRef(object.Release, o.StorageNamespace, o.ReleaseName)
}

// Answered reports whether the manager has worked through the last request.
func (o Owner) Answered() bool {
	return o.RequestToken == "" || o.RequestToken == o.HandledToken
}

// Marks returns the marks that the objects of the owner's release carry.
func (o Owner) Marks() object.Marks {
	if o.GitOps() != nil {
		return object.Marks{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
	}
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
	return o.Helm().Active(o)
}

// Abandoned reports whether the manager has done all that it is going to about the owner's deletion. That says
// nothing about the release.
func (o Owner) Abandoned() bool {
	return o.Terminating() && !o.Finalizer && (o.Helm() == nil || o.Helm().Finished(o))
}

// User returns the name by which one of the owner's namespace's ServiceAccounts is impersonated.
func (o Owner) User(serviceAccount string) string {
	return "system:serviceaccount:" + o.Namespace + ":" + serviceAccount
}

// Owns reports whether a live object is one of the owner's belongings. Namespace "a-b" with name "c" gives the same
// object names as namespace "a" with name "b-c", so the manager's own marks decide.
func (o Owner) Owns(m object.Meta) bool {
	return slices.Contains(o.Belongings, m.Ref) && o.Helm().Owns(o, m)
}
