package argo

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

var (
	projectKind = schema.GroupKind{Group: object.Application.Group, Kind: "AppProject"}
	setKind     = schema.GroupKind{Group: object.Application.Group, Kind: "ApplicationSet"}
)

const (
	localServer     = "https://kubernetes.default.svc"
	localName       = "in-cluster"
	comparisonError = "ComparisonError"
	running         = "Running"
)

// application is the part of an Application that unmoor reads.
type application struct {
	Spec struct {
		Project     string      `json:"project"`
		Source      *source     `json:"source"`
		Sources     []source    `json:"sources"`
		Destination destination `json:"destination"`
		SyncPolicy  *struct {
			Automated *struct {
				Enabled *bool `json:"enabled"`
			} `json:"automated"`
			SyncOptions []string `json:"syncOptions"`
		} `json:"syncPolicy"`
	} `json:"spec"`
	Operation *struct{} `json:"operation"`
	Status    struct {
		ControllerNamespace string     `json:"controllerNamespace"`
		Resources           []resource `json:"resources"`
		Conditions          []struct {
			Type    string      `json:"type"`
			Message string      `json:"message"`
			Since   metav1.Time `json:"lastTransitionTime"`
		} `json:"conditions"`
		OperationState struct {
			Phase      string      `json:"phase"`
			StartedAt  metav1.Time `json:"startedAt"`
			RetryCount int64       `json:"retryCount"`
			SyncResult struct {
				Resources []resource `json:"resources"`
			} `json:"syncResult"`
		} `json:"operationState"`
	} `json:"status"`
}

type source struct {
	RepoURL string `json:"repoURL"`
	Path    string `json:"path"`
	Chart   string `json:"chart"`
}

type destination struct {
	Server    string `json:"server"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// resource is an entry of status.resources, or of an operation's result.
type resource struct {
	object.Ref `json:",inline"`
	// Status is empty for a hook, and for a copy of another object.
	Status                       string `json:"status"`
	RequiresPruning              bool   `json:"requiresPruning"`
	RequiresDeletionConfirmation bool   `json:"requiresDeletionConfirmation"`
	HookType                     string `json:"hookType"`
	HookPhase                    string `json:"hookPhase"`
}

// Parse also reads Argo CD's list of clusters, if the destination is given by name.
func (by Manager) Parse(ctx context.Context, c cluster.Reader, u *unstructured.Unstructured) (manager.Owner, error) {
	app, err := cluster.As[application](u)
	if err != nil {
		return manager.Owner{}, err
	}
	o := manager.NewOwner(by, u)
	o.StorageNamespace, o.TargetNamespace = app.Status.ControllerNamespace, app.Spec.Destination.Namespace
	home := cmp.Or(o.StorageNamespace, o.Namespace)
	o.Remote = !app.Spec.Destination.isLocal(ctx, c, home)
	if o.Suspended, _ = strconv.ParseBool(o.Annotations[skipKey]); o.Suspended {
		o.SuspendedBy = manager.FieldOwners(u.GetManagedFields(), "metadata", "annotations", skipKey)
	}
	o.RequestToken, o.Finalizer = o.Annotations[refreshKey], slices.ContainsFunc(o.Finalizers, isArgos)
	for i, parent := range o.Parents {
		o.Parents[i].Rewrites = parent.Is(setKind)
	}
	o.Sync = manager.Sync{
		Source: app.source(), Operation: app.operation(), Needs: []object.Ref{object.NewRef(projectKind, home, cmp.Or(app.Spec.Project, "default"))},
	}
	if policy := app.Spec.SyncPolicy; policy != nil && policy.Automated != nil {
		o.Sync.Automatic = !o.Suspended && (policy.Automated.Enabled == nil || *policy.Automated.Enabled)
	}
	app.readConditions(&o)
	app.readResources(&o)
	return o, nil
}

// isLocal takes a destination for another cluster unless it is known to be this one.
func (d destination) isLocal(ctx context.Context, c cluster.Reader, home string) bool {
	server := d.Server
	if server == "" && d.Name == localName {
		server = localServer
	}
	if d.Server == "" && c != nil {
		// For a user who may not read these, only the built-in name is known.
		clusters, _ := cluster.List[corev1.Secret](ctx, c, cluster.Query{Kind: object.Secret, Namespace: home, Labels: "argocd.argoproj.io/secret-type=cluster"})
		for _, secret := range clusters {
			if string(secret.Data["name"]) != d.Name {
				continue
			}
			if server = string(secret.Data["server"]); strings.TrimRight(server, "/") != localServer {
				return false
			}
		}
	}
	return strings.TrimRight(server, "/") == localServer
}

// userInfo is the part of a URL that can hold a password or a token.
var userInfo = regexp.MustCompile(`//[^/]*@`)

func (app application) source() string {
	sources := app.Spec.Sources
	if len(sources) == 0 && app.Spec.Source != nil {
		sources = []source{*app.Spec.Source}
	}
	var texts []string
	for _, s := range sources {
		what := "path " + cmp.Or(s.Path, ".")
		if s.Chart != "" {
			what = "chart " + s.Chart
		}
		texts = append(texts, what+" of "+userInfo.ReplaceAllString(s.RepoURL, "//"))
	}
	return cmp.Or(strings.Join(texts, " and "), "its source")
}

func (app application) operation() manager.Operation {
	state := app.Status.OperationState
	op := manager.Operation{Present: app.Operation != nil}
	// Until the controller takes an operation up, the state is that of the one before.
	if !op.Present || state.Phase != running && state.Phase != "Terminating" {
		return op
	}
	op.CanEnd, op.Since, op.Retries = state.Phase == running, state.StartedAt.Time, state.RetryCount
	for _, r := range state.SyncResult.Resources {
		if r.HookPhase == running && r.HookType != "" {
			op.Hooks = append(op.Hooks, r.Ref)
		} else if r.HookPhase == running {
			op.Awaited = append(op.Awaited, r.Ref)
		}
	}
	return op
}

// hookFailed matches the only sign that Argo CD keeps of a delete hook that has failed.
var hookFailed = regexp.MustCompile(`(?i)(pre|post)-?delete hook\(s\) failed`)

func (app application) readConditions(o *manager.Owner) {
	o.Ready.True = true
	for _, c := range app.Status.Conditions {
		if strings.HasSuffix(c.Type, "Error") && (o.Ready.True || c.Type == "DeletionError") {
			o.Ready = manager.Condition{Reason: c.Type, Message: c.Message, Since: c.Since.Time}
		}
		if match := hookFailed.FindStringSubmatch(c.Message); match != nil {
			o.Sync.Failed = strings.ToLower(match[1]) + "-delete"
		}
		if c.Type == comparisonError {
			o.Sync.HooksUnknown, o.Sync.Incomplete = true, true
		}
	}
	// An error from running delete hooks can quote a failed rendering too.
	if o.Ready.Reason == "DeletionError" {
		o.Ready.Message, _, _ = strings.Cut(o.Ready.Message, "rpc error")
	}
}

func (app application) readResources(o *manager.Owner) {
	d := deletion{hasPolicy: app.Spec.SyncPolicy != nil}
	if d.hasPolicy {
		d.options = app.Spec.SyncPolicy.SyncOptions
	}
	d.before, _ = manager.Disarmed[disarmed](o.Meta)
	approved, _ := time.Parse(time.RFC3339, o.Annotations[approvedKey])
	d.approved = o.Terminating() && !approved.Before(o.Deleted)
	d.crds = slices.Clone(d.before.CRDs)
	for _, name := range d.crds {
		o.Sync.Listed = append(o.Sync.Listed, manager.Listed{Ref: object.NewRef(object.CRD, "", name)})
	}
	for _, r := range app.Status.Resources {
		if r.RequiresDeletionConfirmation && !d.approved {
			d.unconfirmed = append(d.unconfirmed, r.Ref)
		}
		if r.Status == "" || r.Is(object.CRD) && slices.Contains(d.crds, r.Name) {
			continue
		}
		if o.Sync.Listed = append(o.Sync.Listed, manager.Listed{Ref: r.Ref, Wanted: !r.RequiresPruning}); r.Is(object.CRD) {
			d.crds = append(d.crds, r.Name)
		}
	}
	o.Sync.Settings, o.Sync.Armed = d, slices.ContainsFunc(o.Finalizers, cascades)
	o.Sync.Gated = len(d.unconfirmed) > 0 || len(app.Status.Resources) == 0 || deleteOption(d.options) == deleteFalse
	if !slices.ContainsFunc(d.before.Finalizers, cascades) && (!o.Sync.Armed || d.before.Added) {
		o.Sync.Leaves = "it has no " + resourcesFinalizer
	}
	for _, event := range []string{hooks.PreDelete, hooks.PostDelete} {
		finalizer := event + finalizerSuffix
		if slices.Contains(o.Finalizers, finalizer) {
			o.Sync.Running = append(o.Sync.Running, event)
		}
		if slices.ContainsFunc(o.Finalizers, func(name string) bool { return strings.HasPrefix(name, finalizer) }) {
			o.Sync.Hooks = append(o.Sync.Hooks, event)
		}
	}
}
