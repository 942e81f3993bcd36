// Package helmwait makes Helm's SDK wait through package wait.
//
// After [Use], every action on that configuration does: install, upgrade,
// rollback, uninstall and test. The action's own fields keep their meaning.
// WaitStrategy chooses between waiting for everything and for hooks alone,
// WaitOptions carries contexts and kstatus readers, and a zero Timeout is 30
// seconds. [kube.LegacyStrategy] stays with Helm.
//
// It differs from the waiter of Helm 4.3 in these cases:
//
//   - A hook Job with a TTL of 0 that is gone before the wait has its real outcome. Helm times out.
//   - An observedGeneration that is a string is ready once it is current. Helm times out.
//   - A Ready condition for an earlier generation is waited out. Helm succeeds.
//   - A Pod in phase Failed fails. Helm succeeds.
//   - For a user who may only get, it polls. Helm fails.
//   - A StatefulSet whose Pod crash-loops is waited for, and the timeout names the Pod. Helm fails at once.
package helmwait

import (
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/client-go/rest"

	"github.com/unmoor-dev/unmoor/wait"
)

// Use replaces the waiter of an initialized configuration. Call it again after
// another Init, which puts Helm's own back.
func Use(cfg *action.Configuration, opts ...wait.Option) error {
	if cfg == nil || cfg.KubeClient == nil || cfg.RESTClientGetter == nil {
		return errors.New("helmwait needs an initialized configuration: call Init first")
	}
	config, err := cfg.RESTClientGetter.ToRESTConfig()
	if err != nil {
		return fmt.Errorf("loading Helm's connection settings: %w", err)
	}
	client, err := NewClient(cfg.KubeClient, config, opts...)
	if err != nil {
		return err
	}
	cfg.KubeClient = client
	return nil
}

// Client is a Helm Kubernetes client with its waiter replaced.
type Client struct {
	kube.Interface
	config *rest.Config
	waiter *wait.Waiter
}

var (
	_ kube.Interface            = (*Client)(nil)
	_ kube.InterfaceWaitOptions = (*Client)(nil)
)

// NewClient wraps a Helm client for the cluster that config names. It is for
// callers who assemble their own configuration; others call [Use].
func NewClient(helm kube.Interface, config *rest.Config, opts ...wait.Option) (*Client, error) {
	waiter, err := wait.New(config, opts...)
	if err != nil {
		return nil, err
	}
	return &Client{Interface: helm, config: config, waiter: waiter}, nil
}

// GetWaiter returns the waiter for a strategy.
func (c *Client) GetWaiter(strategy kube.WaitStrategy) (kube.Waiter, error) {
	return c.GetWaiterWithOptions(strategy)
}

// GetWaiterWithOptions returns the waiter for a strategy, with Helm's options.
func (c *Client) GetWaiterWithOptions(strategy kube.WaitStrategy, opts ...kube.WaitOption) (kube.Waiter, error) {
	if !slices.Contains([]kube.WaitStrategy{kube.StatusWatcherStrategy, kube.HookOnlyStrategy}, strategy) {
		if helm, ok := c.Interface.(kube.InterfaceWaitOptions); ok {
			return helm.GetWaiterWithOptions(strategy, opts...)
		}
		return c.Interface.GetWaiter(strategy)
	}
	settings, err := readOptions(opts)
	if err != nil {
		return nil, err
	}
	readers, err := adaptReaders(c.config, settings.readers)
	if err != nil {
		return nil, err
	}
	return &helmWaiter{
		waiter:    c.waiter,
		settings:  settings,
		readers:   readers,
		hooksOnly: strategy == kube.HookOnlyStrategy,
	}, nil
}
