package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait/helmwait"
)

// Under any other field manager, the next helm upgrade would conflict with what the rollback applied.
var writeAsHelm = sync.OnceFunc(func() { kube.ManagedFieldsManager = "helm" })

// rollBack runs Helm's own rollback, behind a [guard]. The records must be as this run left them, Helm may touch only what
// the plan names, and unmoor does the pruning itself.
func (a *applier) rollBack(ctx context.Context, release object.Ref, r rollback) error {
	driver := history.Driver(strings.ToLower(r.to.Kind))
	before, err := history.Load(ctx, a.Client, driver, release.Namespace, release.Name)
	if err != nil {
		return err
	}
	if !a.unchanged(before) {
		return fmt.Errorf("the history of %s: %w", release, cluster.ErrChanged)
	}
	writeAsHelm()
	config := action.NewConfiguration()
	config.SetLogger(slog.DiscardHandler)
	if err := config.Init(helmGetter{a.Client, release.Namespace, newGuard(ctx, r.existing, before.Records)}, release.Namespace, string(driver)); err != nil {
		return err
	}
	config.KubeClient = &confined{Interface: config.KubeClient, plan: r, prune: func() error {
		return cluster.FirstError(cluster.Each(ctx, r.prunes, func(_ int, m object.Meta) error {
			// Another object under the name is not the stray.
			if err := a.delete(ctx, m); !errors.Is(err, cluster.ErrChanged) {
				return err
			}
			return nil
		}))
	}}
	if err := helmwait.Use(config); err != nil {
		return err
	}
	helm := action.NewRollback(config)
	helm.Version, helm.Timeout = r.to.Revision, r.timeout
	helm.Description = fmt.Sprintf("Rollback to %d, by unmoor", r.to.Revision)
	helm.WaitStrategy, helm.WaitOptions = kube.StatusWatcherStrategy, []kube.WaitOption{kube.WithWaitContext(ctx)}
	if err = helm.Run(release.Name); err == nil {
		return nil
	}
	return errors.Join(fmt.Errorf("rolling %s back: %s", release, withoutValues(err)), a.settle(ctx, driver, before, helm.Description))
}

// quoting matches the errors that go on to quote a manifest, up to where they do.
var quoting = regexp.MustCompile(`(?s)( is invalid: [^:]*|failed to create typed patch object|cannot be handled as a \w+|error parsing|error validating).*`)

func withoutValues(err error) string {
	return quoting.ReplaceAllString(err.Error(), "$1")
}

// settle notes on the record of a failed rollback that another try is due. After a failed hook Helm also leaves that
// record pending, which would wedge the release again.
func (a *applier) settle(ctx context.Context, driver history.Driver, before history.Release, description string) error {
	ctx, cancel := afterwards(ctx)
	defer cancel()
	after, err := history.Load(ctx, a.Client, driver, before.StorageNamespace, before.Name)
	own, ok := after.NewestReadable()
	if !ok || own.Revision != before.Newest().Revision+1 {
		return err
	}
	change := history.Change{Annotations: map[string]string{thenAnnotation: thenRollBack}}
	if own.Status() == history.PendingRollback && own.Payload.Description == description {
		change.Status, change.Description = history.Failed, unlockedFrom+string(own.Status())
	} else if own.Status() != history.Failed {
		return nil
	}
	_, err = history.Edit(ctx, a.Client, own, change)
	return err
}

// unchanged reports whether each record is one that the plan was made from, or that this run wrote.
func (a *applier) unchanged(release history.Release) bool {
	return len(release.Records) > 0 && !slices.ContainsFunc(release.Records, func(r history.Record) bool {
		return a.versions[r.UID] != r.ResourceVersion
	})
}

// confined is Helm's client, kept to the objects of a plan. Helm parses the manifests for itself, and a record can be
// built so that two parsers disagree.
type confined struct {
	kube.Interface
	plan  rollback
	prune func() error
}

func (c *confined) Create(resources kube.ResourceList, options ...kube.ClientCreateOption) (*kube.Result, error) {
	if err := within(resources, c.plan.hooks); err != nil {
		return &kube.Result{}, err
	}
	return c.Interface.Create(resources, options...)
}

func (c *confined) Delete(resources kube.ResourceList, policy metav1.DeletionPropagation) (*kube.Result, []error) {
	if err := within(resources, c.plan.hooks); err != nil {
		return &kube.Result{}, []error{err}
	}
	return c.Interface.Delete(resources, policy)
}

// Update gives Helm an original for each target and for nothing else, so that it prunes nothing.
func (c *confined) Update(original, target kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	if err := within(target, c.plan.applies); err != nil {
		return &kube.Result{}, err
	}
	for _, info := range target {
		raw, _ := json.Marshal(info.Object) // What does not encode grants something else.
		if c.plan.grants != nil && changesGrant(c.plan.grants, refOf(info), raw) {
			return &kube.Result{}, fmt.Errorf("the record changes %s, which the plan did not show", refOf(info))
		}
	}
	// After an interrupted rollback, Helm's original is the target itself, and a patch between them undoes nothing.
	if from, err := c.Build(strings.NewReader(c.plan.from), false); err == nil {
		original = from
	}
	original = original.Intersect(target)
	for _, info := range target.Difference(original) {
		copied := *info // Helm reads the live object into an original.
		copied.Object, original = info.Object.DeepCopyObject(), append(original, &copied)
	}
	result, err := c.Interface.Update(original, target, options...)
	if err != nil {
		return result, err
	}
	return result, c.prune()
}

func within(resources kube.ResourceList, planned []object.Ref) error {
	allowed := setOf(planned)
	for _, info := range resources {
		if ref := refOf(info); !allowed[ref] {
			return fmt.Errorf("the record names %s, which the plan did not show", ref)
		}
	}
	return nil
}

func refOf(info *resource.Info) object.Ref {
	ref := object.NewRef(info.Mapping.GroupVersionKind.GroupKind(), "", info.Name)
	if info.Namespaced() {
		ref.Namespace = info.Namespace
	}
	return ref
}

// helmGetter gives Helm's SDK this run's connection, and no kubeconfig of its own.
type helmGetter struct {
	client    *cluster.Client
	namespace string
	guard     *guard
}

func (g helmGetter) ToRESTConfig() (*rest.Config, error) {
	config := g.client.Config()
	config.UserAgent += "/helm-sdk" // So that an audit log tells Helm's writes from unmoor's.
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.Wrap(g.guard.wrap)
	return config, nil
}

func (g helmGetter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	config := g.client.Config()
	config.Wrap(g.guard.wrap)
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return memory.NewMemCacheClient(client), nil
}

func (g helmGetter) ToRESTMapper() (meta.RESTMapper, error) {
	return g.client.Mapper, nil
}

func (g helmGetter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(*clientcmdapi.NewConfig(), &clientcmd.ConfigOverrides{
		ClusterInfo: clientcmdapi.Cluster{Server: g.client.Config().Host},
		Context:     clientcmdapi.Context{Namespace: g.namespace},
	})
}
