// Package cluster is unmoor's one way to a Kubernetes API server: discovery, paged lists, bounded retries, and every
// write but Leases and Events. Its writes cannot be made without a precondition.
//
// While the server fails other requests too, a request is sent again, with pauses that grow to 4 s. If only its own kind
// fails, it is sent five times, or a read for 8 s after a 502, 503 or 504. Retry-After is obeyed, and a group that fails
// discovery is not waited for. If the Date header differs from the local clock by over 3 s, it may be a proxy's, and the
// API server itself is asked for the time.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/flowcontrol"
)

// FieldManager is the name under which unmoor writes.
const FieldManager = "unmoor"

// Parallelism is how many requests one operation keeps in flight.
const Parallelism = 32

// MostInFlight bounds all requests of a client, and is how many reads of metadata are sent at once. By default, the API
// server's priority and fairness queues 300 requests for one user.
const MostInFlight = 240

// Client talks to one cluster as one user. It is safe for concurrent use, and caches nothing but discovery.
type Client struct {
	// Dynamic, Metadata and Mapper are for reads and watches, such as the wait package's. Writes go through the
	// client's own methods.
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	Mapper   *restmapper.DeferredDiscoveryRESTMapper

	raw    rest.Interface
	config *rest.Config
	clock  *serverClock
	served *servedAPIs
	// fieldManager is empty for [FieldManager].
	fieldManager string
}

// WritingAs returns a client whose creates and edits have another field manager.
func (c *Client) WritingAs(fieldManager string) *Client {
	other := *c
	other.fieldManager = fieldManager
	return &other
}

func (c *Client) writer() string {
	return cmp.Or(c.fieldManager, FieldManager)
}

// servedAPIs caches discovery. Clients that differ only in their user share one.
type servedAPIs struct {
	source discovery.CachedDiscoveryInterfaceWithContext
	mu     sync.Mutex
	apis   *APIs
}

// New returns a client for the configuration. It sends no request. A QPS of zero means no limit on this side:
// [Parallelism] bounds the load, and the client sends fewer requests at once when the server asks it to.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	if config.QPS <= 0 {
		config.QPS = -1
	} else if config.RateLimiter == nil {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(config.QPS, max(config.Burst, 1))
	}
	// Listing every kind draws a deprecation warning for kinds that the user never asked about.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	clock := &serverClock{}
	config.Wrap(clock.watch)
	config.Wrap((&pace{limit: MostInFlight}).wrap)
	return build(config, clock, nil)
}

func build(config *rest.Config, clock *serverClock, served *servedAPIs) (*Client, error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the connection to %s: %w", config.Host, err)
	}
	if config.ExecProvider != nil || config.AuthProvider != nil {
		httpClient = &http.Client{Transport: abandoning{httpClient.Transport}, Timeout: httpClient.Timeout}
	}
	c := &Client{config: config, clock: clock, served: served}
	if err := c.connect(httpClient); err != nil {
		return nil, fmt.Errorf("setting up the client for %s: %w", config.Host, err)
	}
	return c, nil
}

func (c *Client) connect(httpClient *http.Client) error {
	discoverer, err := discovery.NewDiscoveryClientForConfigAndClient(c.config, &http.Client{Transport: &bothRoots{next: httpClient.Transport}, Timeout: httpClient.Timeout})
	if err != nil {
		return err
	}
	if c.raw = discoverer.RESTClient(); c.served == nil {
		c.served = &servedAPIs{source: memory.NewMemCacheClientWithContext(discoverer)}
	}
	c.Mapper = restmapper.NewDeferredDiscoveryRESTMapperWithContext(c.served.source)
	if c.Dynamic, err = dynamic.NewForConfigAndClient(c.config, httpClient); err != nil {
		return err
	}
	c.Metadata, err = metadata.NewForConfigAndClient(c.config, httpClient)
	return err
}

// Impersonate returns a client that acts as the given user, and shares this one's discovery.
func (c *Client) Impersonate(user string) (*Client, error) {
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	return build(config, c.clock, c.served)
}

// Dial returns a client for another cluster, which sends requests as this one does: under its name and at its rate.
func (c *Client) Dial(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent, config.QPS, config.Burst = c.config.UserAgent, c.config.QPS, c.config.Burst
	return New(config)
}

// Config returns a copy of the client's configuration.
func (c *Client) Config() *rest.Config {
	return rest.CopyConfig(c.config)
}

// Now returns the time by the API server's clock, which is the one that object timestamps come from. It is up to a
// second behind, and is the local time until the server has answered once.
func (c *Client) Now() time.Time {
	return c.clock.now()
}

// Queueing returns how long a request may have to wait for its turn under the configuration's QPS.
func (c *Client) Queueing() time.Duration {
	return time.Duration(max(MostInFlight*float32(time.Second)/c.config.QPS, 0))
}

// Version returns the version of Kubernetes.
func (c *Client) Version(ctx context.Context) (*version.Version, error) {
	var info apiversion.Info
	err := sendThrough(ctx, c, false, func(ctx context.Context) error {
		raw, err := c.raw.Get().AbsPath("/version").Do(ctx).Raw()
		if err != nil {
			return err
		}
		return json.Unmarshal(raw, &info)
	})
	if err != nil {
		return nil, err
	}
	return version.ParseGeneric(info.GitVersion)
}
