package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/invariants"
)

// Patience bounds every wait for a condition. It is meant for a loaded machine.
const Patience = 2 * time.Minute

// An Env is one test's view of a cluster. In, As and the With methods return changed copies.
type Env struct {
	*Cluster
	T T
	// Ctx ends with the test.
	Ctx context.Context
	// Namespace is the default for objects and commands. Its name is unique in the cluster.
	Namespace string
	// Home is HOME for the commands that the test runs, and holds their XDG and Helm directories.
	Home string

	identity   Identity
	writer     string
	helm       binaries.Binary
	variables  []string
	tolerated  []invariants.Rule
	stdin      string
	columns    uint16
	middleware func(http.Handler) http.Handler
}

// Env returns a view of the cluster with a fresh namespace. The namespace is not
// deleted afterwards: that would cost more than it saves.
func (c *Cluster) Env(t T) *Env {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	e := &Env{Cluster: c, T: t, Ctx: ctx, identity: Admin, helm: binaries.Helm}
	var err error
	e.Home, err = os.MkdirTemp(c.Plane.Processes.Dir, "home-")
	e.Check(err)
	e.Namespace = e.NewNamespace()
	return e
}

var (
	serial        atomic.Int64
	notInDNSLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

func unique(prefix string) string { return fmt.Sprintf("%s-%d", prefix, serial.Add(1)) }

// NewNamespace creates another namespace with a unique name, and returns the name.
func (e *Env) NewNamespace() string {
	e.T.Helper()
	name := notInDNSLabel.ReplaceAllString(strings.ToLower(strings.TrimPrefix(e.T.Name(), "Test")), "-")
	name = unique("t-" + strings.Trim(name[:min(len(name), 18)], "-"))
	e.CreateNamespace(name)
	return name
}

// CreateNamespace creates a namespace, waits for what Kubernetes puts in each, and returns a view of it.
func (e *Env) CreateNamespace(name string) *Env {
	e.T.Helper()
	core := e.Client.CoreV1()
	_, err := core.Namespaces().Create(e.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	e.Check(err)
	e.Eventually("the controllers to fill namespace "+name, func() bool {
		e.Check(e.Plane.ControllersFailure())
		_, noAccount := core.ServiceAccounts(name).Get(e.Ctx, "default", metav1.GetOptions{})
		_, noRoot := core.ConfigMaps(name).Get(e.Ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return noAccount == nil && noRoot == nil
	})
	return e.In(name)
}

func (e *Env) with(change func(*Env)) *Env {
	changed := *e
	change(&changed)
	return &changed
}

// In changes the default namespace.
func (e *Env) In(namespace string) *Env { return e.with(func(e *Env) { e.Namespace = namespace }) }

// For changes the test that fails, as a subtest needs.
func (e *Env) For(t T) *Env { return e.with(func(e *Env) { e.T = t }) }

// WrittenBy changes the field manager of Apply and Patch. Marks count as Helm's only under a name of Helm's.
func (e *Env) WrittenBy(fieldManager string) *Env {
	return e.with(func(e *Env) { e.writer = fieldManager })
}

// As changes whom commands run as. The Env's own methods keep every right.
func (e *Env) As(identity Identity) *Env { return e.with(func(e *Env) { e.identity = identity }) }

// WithEnv adds NAME=VALUE variables to commands' environment. They win over the harness's own.
func (e *Env) WithEnv(variables ...string) *Env {
	return e.with(func(e *Env) { e.variables = slices.Concat(e.variables, variables) })
}

// WithStdin gives commands this standard input.
func (e *Env) WithStdin(input string) *Env { return e.with(func(e *Env) { e.stdin = input }) }

// WithProxy sends commands' requests through a loopback proxy, where middleware
// may watch, delay, answer or drop them. The handler it is given is the API server.
func (e *Env) WithProxy(middleware func(apiServer http.Handler) http.Handler) *Env {
	return e.with(func(e *Env) { e.middleware = middleware })
}

// Check fails the test at once if err is not nil.
func (e *Env) Check(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatalf("%v", err)
	}
}

// Eventually waits until holds returns true. What completes "waiting for ...".
func (e *Env) Eventually(what string, holds func() bool) {
	e.T.Helper()
	if !e.Poll(holds) {
		e.T.Fatalf("gave up after %s of waiting for %s", Patience, what)
	}
}

// Poll is Eventually for a caller that has more to say about a failure: it reports whether holds came true.
func (e *Env) Poll(holds func() bool) bool {
	e.T.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; !holds(); pause = min(pause*3/2, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		<-time.After(pause)
	}
	return true
}

// File writes a file under Home, and returns its path.
func (e *Env) File(name, content string) string {
	e.T.Helper()
	path := filepath.Join(e.Home, name)
	e.Check(os.MkdirAll(filepath.Dir(path), 0o750))
	e.Check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// StateHome is XDG_STATE_HOME for commands; unmoor writes its backups below it.
func (e *Env) StateHome() string { return filepath.Join(e.Home, "state") }

// History returns the requests of everyone on the cluster so far, other tests included.
func (e *Env) History() audit.Requests {
	e.T.Helper()
	return e.RequestsBy("")
}

// RequestsBy returns the requests of one actor: a run's Actor, a Pod's UID or a user's name.
func (e *Env) RequestsBy(actor string) audit.Requests {
	e.T.Helper()
	// Not e.Ctx, since cleanups read the history too.
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	requests, err := e.Plane.History.Read(ctx, actor)
	e.Check(err)
	return requests
}

// NoticeCRDs makes the garbage collector learn of new CRDs now and not within 30 s, by restarting
// the controllers. Only a test in which a custom resource owns, or is owned by, something needs it.
func (e *Env) NoticeCRDs() {
	e.T.Helper()
	e.Check(e.Plane.RestartControllers())
	e.NewNamespace()
}
