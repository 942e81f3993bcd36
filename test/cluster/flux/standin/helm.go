package standin

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// helm is a pass with a connection to the release's cluster.
type helm struct {
	*pass
	actions *action.Configuration
	storage *storage.Storage
	chart   *chartv2.Chart
	// writes counts the records that this pass has written.
	writes int
}

// releaseName fits the name into Helm's 53 characters.
func (p *pass) releaseName() string {
	name := p.hr.GetReleaseName()
	if len(name) > 53 {
		return fmt.Sprintf("%.40s-%.6x", name, sha256.Sum256([]byte(name)))
	}
	return name
}

func (p *pass) connect(storageNamespace string) (*helm, error) {
	config, err := p.target()
	if err != nil {
		return nil, err
	}
	if account := p.hr.Spec.ServiceAccountName; account != "" {
		config.Impersonate.UserName = "system:serviceaccount:" + p.hr.Namespace + ":" + account
	}
	types, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	inNamespace := clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: p.hr.GetReleaseNamespace()}})
	getter := genericclioptions.NewTestConfigFlags().WithClientConfig(fixedConfig{inNamespace, config}).WithDiscoveryClient(memory.NewMemCacheClient(types))
	h := &helm{pass: p, actions: action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))}
	if err := h.actions.Init(getter, storageNamespace, "secret"); err != nil {
		return nil, err
	}
	h.storage = h.actions.Releases
	h.storage.Driver = recorder{h.storage.Driver, h}
	return h, nil
}

func (p *pass) target() (*rest.Config, error) {
	ref := p.hr.Spec.KubeConfig
	if ref == nil {
		return rest.CopyConfig(p.config), nil
	}
	if ref.SecretRef == nil {
		return nil, errors.New("the stand-in reads a kubeconfig only from a Secret")
	}
	secret := &corev1.Secret{}
	if err := p.client.Get(p.ctx, client.ObjectKey{Namespace: p.hr.Namespace, Name: ref.SecretRef.Name}, secret); err != nil {
		return nil, fmt.Errorf("could not get KubeConfig secret: %w", err)
	}
	text := secret.Data[ref.SecretRef.Key]
	if ref.SecretRef.Key == "" {
		text = []byte(cmp.Or(string(secret.Data["value"]), string(secret.Data["value.yaml"])))
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	if err != nil {
		return nil, err
	}
	config.ExecProvider, config.AuthProvider, config.Proxy = nil, nil, nil
	config.WrapTransport = p.config.WrapTransport
	config.UserAgent, config.QPS = Name, -1
	return config, nil
}

type loader = clientcmd.ClientConfig

// fixedConfig is a kubeconfig loader that returns a given configuration.
type fixedConfig struct {
	loader
	config *rest.Config
}

func (f fixedConfig) ClientConfig() (*rest.Config, error) { return rest.CopyConfig(f.config), nil }

// A recorder keeps status.history in step with what Helm stores: new records are added, known ones refreshed.
type recorder struct {
	driver.Driver
	*helm
}

func (r recorder) Create(key string, record release.Releaser) error {
	written, err := typed(record, r.Driver.Create(key, record))
	if err == nil {
		r.writes++
		r.hr.Status.History = slices.Insert(r.hr.Status.History, 0, snapshot(written))
	}
	return err
}

func (r recorder) Update(key string, record release.Releaser) error {
	written, err := typed(record, r.Driver.Update(key, record))
	if err != nil {
		return err
	}
	r.writes++
	for i, known := range r.hr.Status.History {
		if known.Targets(written.Name, written.Namespace, written.Version) {
			r.hr.Status.History[i] = snapshot(written)
		}
	}
	return nil
}

func typed(record release.Releaser, err error) (*releasev1.Release, error) {
	if err != nil {
		return nil, err
	}
	return record.(*releasev1.Release), nil
}

// snapshot describes a record, with a digest that any edit of its payload by another changes.
func snapshot(record *releasev1.Release) *helmv2.Snapshot {
	return &helmv2.Snapshot{
		APIVersion: helmv2.CurrentSnapshotAPIVersion,
		Digest:     digestOf(map[string]any{"version": record.Version, "info": record.Info, "manifest": record.Manifest}),
		Name:       record.Name, Namespace: record.Namespace, Version: record.Version, Status: record.Info.Status.String(),
		ChartName: record.Chart.Name(), ChartVersion: record.Chart.Metadata.Version, ConfigDigest: digestOf(record.Config),
		FirstDeployed: metav1.NewTime(record.Info.FirstDeployed), LastDeployed: metav1.NewTime(record.Info.LastDeployed),
	}
}

func digestOf(values map[string]any) string {
	var text []byte
	if len(values) > 0 {
		text, _ = json.Marshal(values) // All of it came from JSON.
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}
