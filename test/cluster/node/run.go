package node

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/unmoor-dev/unmoor/test/cluster/process"
)

// Register makes program run in Pods that have a container whose image's repository is,
// or ends in, repository. The longest match wins. One container of a Pod runs: the first that matches.
func (n *Node) Register(repository string, program Program) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.programs[repository] = program
}

// Log returns what the Pod's Program has written over all its starts, also after the Pod has gone.
func (n *Node) Log(pod types.UID) string {
	if r := n.lookup(pod); r != nil {
		return r.log.String()
	}
	return ""
}

// Kill ends the Pod's Program as SIGKILL would, and waits for that; the restart policy
// then applies. It reports whether the Program had been started.
func (n *Node) Kill(pod types.UID) bool {
	r := n.lookup(pod)
	return r != nil && r.kill()
}

// Address returns where a port of the Pod's Program really is, or "".
func (n *Node) Address(pod types.UID, port int) string {
	if r := n.lookup(pod); r != nil {
		if address, ok := r.ports.Load(port); ok {
			return address.(string)
		}
	}
	return ""
}

func (n *Node) lookup(pod types.UID) *run {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.runs[pod]
}

// serveLogs is the one part of the kubelet's API that exists, so that kubectl logs works.
func (n *Node) serveLogs(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		pod, err := n.informers.Core().V1().Pods().Lister().Pods(r.PathValue("namespace")).Get(r.PathValue("pod"))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, n.Log(pod.UID))
	})
	stop, err := n.plane.Serve(nodeHost, mux)
	if err == nil {
		context.AfterFunc(ctx, stop)
	}
	return err
}

// A run is a Program's life in one Pod, restarts included.
type run struct {
	pod     *corev1.Pod
	spec    *corev1.Container
	program Program
	changed func()
	log     process.Buffer
	ports   sync.Map

	// terminating ends when the Pod is deleted, and dead when its grace period is over too.
	terminating, dead         context.Context
	markTerminating, markDead context.CancelFunc

	mu          sync.Mutex
	state       state
	killCurrent func()
}

// runOf returns the Pod's run, starting it if need be, or nil if the Pod is played.
func (n *Node) runOf(ctx context.Context, pod *corev1.Pod) *run {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r := n.runs[pod.UID]; r != nil || pod.DeletionTimestamp != nil || isPlayed(pod) {
		return r
	}
	for i, container := range pod.Spec.Containers {
		if program := n.programFor(container.Image); program != nil {
			r := &run{
				pod: pod, spec: &pod.Spec.Containers[i], program: program,
				changed: func() { n.pods.Add(cache.MetaObjectToName(pod)) },
				state:   state{phase: corev1.PodPending, waiting: "ContainerCreating"},
			}
			r.dead, r.markDead = context.WithCancel(ctx)
			r.terminating, r.markTerminating = context.WithCancel(r.dead)
			n.runs[pod.UID] = r
			n.workers.Go(func() { n.supervise(ctx, r) })
			return r
		}
	}
	return nil
}

func (n *Node) programFor(image string) Program {
	repository, _, _ := strings.Cut(image, "@")
	if i := strings.LastIndex(repository, ":"); i > strings.LastIndex(repository, "/") {
		repository = repository[:i]
	}
	for i := range repository {
		if program := n.programs[repository[i:]]; program != nil {
			return program
		}
	}
	return nil
}

// killReplaced kills what still runs for a Pod of this name that was removed without waiting.
func (n *Node) killReplaced(name cache.ObjectName, current *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for uid, r := range n.runs {
		if cache.MetaObjectToName(r.pod) == name && (current == nil || current.UID != uid) {
			r.markDead()
		}
	}
}

func (n *Node) supervise(ctx context.Context, r *run) {
	var restarts int32
	for delay := 200 * time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
		var next state
		if c, err := n.newContainer(ctx, r); err != nil {
			next = misconfigured(err.Error())
		} else {
			code := r.execute(c, restarts)
			next = afterExit(r.pod, code, restarts)
			next.message = c.TerminationMessage
			if next.message == "" && code != 0 && r.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
				tail := r.log.Tail(80)
				next.message = tail[max(0, len(tail)-2048):]
			}
			restarts++
		}
		if r.terminating.Err() == nil {
			r.update(func(s *state) { *s = next })
		}
		select {
		case <-r.terminating.Done():
			r.update(func(s *state) { *s = ended(next.exitCode); s.message, s.restarts = next.message, next.restarts })
			return
		case <-time.After(delay):
			if next.finished() {
				return
			}
		}
		if pod, err := n.client.CoreV1().Pods(r.pod.Namespace).Get(ctx, r.pod.Name, metav1.GetOptions{}); err == nil && isPlayed(pod) {
			r.update(func(s *state) { *s = played(pod) })
			<-r.terminating.Done()
			r.update(func(s *state) { *s = ended(next.exitCode) })
			return
		}
	}
}

func (r *run) execute(c *Container, restarts int32) int32 {
	killed, kill := context.WithCancel(r.dead)
	defer kill()
	ctx, stop := context.WithCancel(killed)
	defer context.AfterFunc(r.terminating, stop)()
	returned := make(chan struct{})
	defer close(returned)
	c.Killed = killed.Done()
	r.update(func(s *state) {
		*s = state{phase: corev1.PodRunning, ready: r.spec.ReadinessProbe == nil, restarts: restarts}
		r.killCurrent = func() { kill(); <-returned }
	})
	code := r.program(ctx, c)
	for _, stop := range c.stops {
		stop()
	}
	if killed.Err() != nil {
		const endedBySIGKILL = 137
		return endedBySIGKILL
	}
	return int32(code & 0xff)
}

func (r *run) terminate(graceSeconds int64) {
	r.markTerminating()
	time.AfterFunc(time.Duration(graceSeconds)*time.Second, r.markDead)
}

func (r *run) kill() bool {
	r.mu.Lock()
	kill := r.killCurrent
	r.mu.Unlock()
	if kill != nil {
		kill()
	}
	return kill != nil
}

func (r *run) current() state {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *run) update(change func(*state)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.state)
	r.changed()
}
