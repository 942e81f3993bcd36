package node

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/unmoor-dev/unmoor/test/cluster/controlplane"
)

// A Program is what the containers of an image do. It returns the exit code.
// The end of ctx is its SIGTERM; it must return at once when Container.Killed is closed.
type Program func(ctx context.Context, c *Container) int

// A Container is one start of a Program. Volumes are not mounted.
type Container struct {
	Pod  *corev1.Pod
	Spec *corev1.Container
	// Args is the container's command and args without the executable, with $(NAME) expanded.
	Args []string
	// Env has the container's variables, resolved.
	Env map[string]string
	// Config and Kubeconfig hold a token of the Pod's ServiceAccount, bound to the Pod.
	Config     *rest.Config
	Kubeconfig string
	// Dir is empty scratch space.
	Dir string
	// Log is the container's log. Its tail is the termination message under FallbackToLogsOnError.
	Log io.Writer
	// TerminationMessage may be set before returning.
	TerminationMessage string
	// Killed is closed when the grace period is over, or the container is killed outright.
	Killed <-chan struct{}

	node  *Node
	run   *run
	stops []func()
}

// SetReady reports readiness. A container starts out ready unless it has a readiness probe.
func (c *Container) SetReady(ready bool) { c.run.update(func(s *state) { s.ready = ready }) }

// Serve answers the API server's HTTPS calls to this Pod, through any Service, until the Program returns.
func (c *Container) Serve(handler http.Handler) error {
	stop, err := c.node.plane.Serve(podHost(c.Pod), handler)
	if err == nil {
		c.stops = append(c.stops, stop)
	}
	return err
}

// Publish records that one of the container's ports is really at a loopback address; see Node.Address.
func (c *Container) Publish(port int, address string) { c.run.ports.Store(port, address) }

func (n *Node) newContainer(ctx context.Context, r *run) (*Container, error) {
	c := &Container{Pod: r.pod, Spec: r.spec, Env: map[string]string{}, Log: &r.log, node: n, run: r}
	for _, variable := range r.spec.Env {
		value, err := n.resolve(ctx, c, variable)
		if err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		}
		c.Env[variable.Name] = value
	}
	for _, word := range append(append([]string{}, r.spec.Command[min(1, len(r.spec.Command)):]...), r.spec.Args...) {
		c.Args = append(c.Args, c.expand(word))
	}
	token, err := n.client.CoreV1().ServiceAccounts(r.pod.Namespace).CreateToken(ctx, r.pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: new(int64(30 * 24 * 60 * 60)),
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: r.pod.Name, UID: r.pod.UID},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	c.Config = rest.AnonymousClientConfig(n.config)
	c.Config.BearerToken, c.Config.UserAgent = token.Status.Token, r.spec.Name
	if c.Dir, err = os.MkdirTemp(n.plane.Processes.Dir, "pod-"); err != nil {
		return nil, err
	}
	c.Kubeconfig = filepath.Join(c.Dir, ".kubeconfig")
	return c, controlplane.WriteKubeconfig(c.Kubeconfig, c.Config, r.pod.Namespace)
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]+\)`)

func (c *Container) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := c.Env[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

func (n *Node) resolve(ctx context.Context, c *Container, variable corev1.EnvVar) (string, error) {
	switch from := variable.ValueFrom; {
	case from == nil:
		return c.expand(variable.Value), nil
	case from.FieldRef != nil:
		return podField(c.Pod, from.FieldRef.FieldPath), nil
	case from.ResourceFieldRef != nil:
		kind, name, _ := strings.Cut(from.ResourceFieldRef.Resource, ".")
		amount := map[string]corev1.ResourceList{"limits": c.Spec.Resources.Limits, "requests": c.Spec.Resources.Requests}[kind][corev1.ResourceName(name)]
		divisor := from.ResourceFieldRef.Divisor.MilliValue()
		if divisor == 0 {
			divisor = 1000
		}
		if amount.IsZero() { // A kubelet would give the node's capacity, which limits nothing.
			return "", nil
		}
		return fmt.Sprint((amount.MilliValue() + divisor - 1) / divisor), nil
	case from.ConfigMapKeyRef != nil:
		source, err := n.client.CoreV1().ConfigMaps(c.Pod.Namespace).Get(ctx, from.ConfigMapKeyRef.Name, metav1.GetOptions{})
		return source.Data[from.ConfigMapKeyRef.Key], err
	case from.SecretKeyRef != nil:
		source, err := n.client.CoreV1().Secrets(c.Pod.Namespace).Get(ctx, from.SecretKeyRef.Name, metav1.GetOptions{})
		return string(source.Data[from.SecretKeyRef.Key]), err
	default:
		return "", fmt.Errorf("the test node cannot read %s", from)
	}
}

// podField reads the downward API. The API server has already rejected unknown paths.
func podField(pod *corev1.Pod, path string) string {
	field, key, _ := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	if strings.HasPrefix(field, "status.") {
		return "127.0.0.1" // Every Program really runs there.
	}
	return map[string]string{
		"metadata.name":           pod.Name,
		"metadata.namespace":      pod.Namespace,
		"metadata.uid":            string(pod.UID),
		"metadata.labels":         pod.Labels[key],
		"metadata.annotations":    pod.Annotations[key],
		"spec.nodeName":           pod.Spec.NodeName,
		"spec.serviceAccountName": pod.Spec.ServiceAccountName,
	}[field]
}
