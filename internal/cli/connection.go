package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
)

// firstContact bounds the wait for a cluster's first answer.
const firstContact = 10 * time.Second

// helmVariables are the variables by which Helm is told, and tells its plugins, how to connect. A flag wins.
var helmVariables = map[string]string{
	"namespace":                "HELM_NAMESPACE",
	"context":                  "HELM_KUBECONTEXT",
	"token":                    "HELM_KUBETOKEN",
	"as":                       "HELM_KUBEASUSER",
	"as-group":                 "HELM_KUBEASGROUPS",
	"server":                   "HELM_KUBEAPISERVER",
	"certificate-authority":    "HELM_KUBECAFILE",
	"tls-server-name":          "HELM_KUBETLS_SERVER_NAME",
	"insecure-skip-tls-verify": "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
	"qps":                      "HELM_QPS",
}

// connection holds the flags that say which cluster to talk to, and as whom.
type connection struct {
	kube  *genericclioptions.ConfigFlags
	flags *pflag.FlagSet
	qps   float32
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	c.flags = flags
	c.kube = genericclioptions.NewConfigFlags(true)
	c.kube.CacheDir = nil // Discovery is never cached on disk: a stale answer could pass for a kind being gone.
	kubectl := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	c.kube.AddFlags(kubectl)
	// All of them work. Help shows the usual ones, so that a command's own are not lost among twenty.
	kubectl.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"kubeconfig", "context", "namespace", "as"}, flag.Name)
	})
	flags.AddFlagSet(kubectl)
	flags.Float32Var(&c.qps, "qps", 0, "Most requests a second; 0 leaves the pace to the API server")
}

// session is a connection to the cluster that the user chose.
type session struct {
	*cluster.Client
	// namespace is from -n, HELM_NAMESPACE or the context, in that order.
	namespace string
	driver    history.Driver
	// context may be empty. where names the cluster to a person: by that, and by its address.
	context, where string
}

// restConfig reads the connection flags, Helm's variables and the kubeconfig. It sends no request.
func (a *app) restConfig() (*rest.Config, error) {
	if err := a.connection.adopt(a.Getenv); err != nil {
		return nil, err
	}
	config, err := a.connection.kube.ToRESTConfig()
	if err != nil && !clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// With no configuration, client-go would try an unsecured server on this machine.
	if err != nil || config.Host == clientcmd.ClusterDefaults.Server && *a.connection.kube.APIServer == "" {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or give --kubeconfig or --context")
	}
	config.UserAgent = "unmoor"
	config.QPS, config.Burst = a.connection.qps, int(a.connection.qps)
	if burst := a.Getenv("HELM_BURST_LIMIT"); burst != "" {
		if config.Burst, err = strconv.Atoi(burst); err != nil {
			return nil, fmt.Errorf("HELM_BURST_LIMIT is %q, which is not a whole number", burst)
		}
	}
	if a.verbosity > 1 {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return requestLog{next, a.progress.Step} })
	}
	return config, nil
}

func (c *connection) adopt(getenv func(string) string) error {
	for flag, variable := range helmVariables {
		value := getenv(variable)
		if value == "" || c.flags.Changed(flag) || value == "false" && flag == "insecure-skip-tls-verify" {
			continue
		}
		values := []string{value}
		if flag == "as-group" {
			values = strings.Split(value, ",")
		}
		for _, value := range values {
			if err := c.flags.Set(flag, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	// Helm swallows a plugin's --kubeconfig too. As a flag again, it is repeated in suggested commands.
	if paths := filepath.SplitList(getenv("KUBECONFIG")); getenv("HELM_PLUGIN_NAME") != "" && len(paths) == 1 && !c.flags.Changed("kubeconfig") {
		if err := c.flags.Set("kubeconfig", paths[0]); err != nil {
			return err
		}
	}
	if !(c.qps >= 0) {
		return fmt.Errorf("--qps is %v; it must be zero or more", c.qps)
	}
	return nil
}

// connect opens a session, and fails within seconds if the cluster does not answer.
func (a *app) connect(ctx context.Context) (*session, error) {
	s, err := a.newSession()
	if err != nil {
		return nil, err
	}
	return s, a.contact(ctx, s)
}

// newSession sends no request.
func (a *app) newSession() (*session, error) {
	driver, err := history.ParseDriver(a.Getenv("HELM_DRIVER"))
	if err != nil {
		return nil, err
	}
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	s := &session{driver: driver, context: a.connection.contextName(), where: config.Host}
	if s.context != "" {
		s.where = fmt.Sprintf("context %s (%s)", s.context, config.Host)
	}
	if s.namespace, _, err = a.connection.kube.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	s.Client, err = cluster.New(config)
	return s, err
}

func (a *app) contact(ctx context.Context, s *session) (err error) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	limit := min(a.timeout, firstContact)
	if s.Config().ExecProvider != nil {
		limit = a.timeout // A credential plugin may be waiting for a person to log in.
	}
	contact, cancelContact := context.WithTimeout(ctx, limit)
	defer cancelContact()
	// No answer is most often a wrong address. A server that says it is overloaded is the right one.
	if _, err = s.APIs(contact); cluster.Overloaded(err) && ctx.Err() == nil {
		_, err = s.APIs(ctx)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("cannot reach %s: no answer in %s", s.where, limit)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s does not accept your credentials; log in again", s.where)
	default:
		return fmt.Errorf("cannot reach %s: %w", s.where, err)
	}
}

// oldestKubernetes is the first whose managedFields tell a write to the status from any other. Whether Helm is alive,
// and whose a suspension is, both rest on that.
var oldestKubernetes = utilversion.MajorMinor(1, 22)

// connectToWrite is connect for a command that writes.
func (a *app) connectToWrite(ctx context.Context) (*session, error) {
	s, err := a.newSession()
	if err != nil {
		return nil, err
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	version := make(chan *utilversion.Version, 1)
	go func() {
		running, _ := s.Version(asking) // A proxy may hide the version. Every write still has its precondition.
		version <- running
	}()
	if err := a.contact(ctx, s); err != nil {
		return nil, err
	}
	defer time.AfterFunc(min(a.timeout, firstContact), cancel).Stop()
	if running := <-version; running != nil && running.Major() > 0 && running.LessThan(oldestKubernetes) {
		return nil, fmt.Errorf("%s runs Kubernetes %s, and unmoor writes only to %s and later", s.where, running, oldestKubernetes)
	}
	return s, nil
}

func (c *connection) contextName() string {
	raw, _ := c.kube.ToRawKubeConfigLoader().RawConfig() // Flags can stand in for a kubeconfig.
	return cmp.Or(*c.kube.Context, raw.CurrentContext)
}

// requestLog prints each request's line and status, and never a body or a header.
type requestLog struct {
	next  http.RoundTripper
	print func(string)
}

func (l requestLog) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := l.next.RoundTrip(request)
	outcome := "failed"
	if err == nil {
		outcome = response.Status
	}
	l.print(fmt.Sprintf("%s %s: %s in %s", request.Method, request.URL.RequestURI(), outcome, time.Since(start).Round(time.Millisecond)))
	return response, err
}
