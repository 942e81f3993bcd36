package cluster

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

// WithHelm3 makes KillHelm and KillHelmInHook use Helm 3.
func (e *Env) WithHelm3() *Env { return e.with(func(e *Env) { e.helm = binaries.Helm3 }) }

// KillHelm runs helm with args, and kills it with SIGKILL at the last moment at which
// the release is left with this status. It works with any chart, and needs no --wait.
//
// For "pending-install", "pending-upgrade" and "pending-rollback", hooks have run and
// objects are applied. For "uninstalling", pre-delete hooks have run and no object of
// the manifest is deleted yet. KillHelmInHook stops earlier.
func (e *Env) KillHelm(status string, args ...string) {
	e.T.Helper()
	trap := &helmTrap{status: status, sprung: make(chan struct{})}
	helm := e.WithProxy(trap.wrap).Start(e.helm, args...)
	select {
	case <-trap.sprung:
		helm.Kill()
	case <-helm.Done():
		e.T.Fatalf("never got to leave a %s record: %s", status, helm.Wait())
	}
}

// KillHelmInHook runs helm with args, and kills it with SIGKILL once a Pod of the hook Job runs.
// Give that Pod the annotation RunUntilTold. It is left running; FinishPods ends it.
func (e *Env) KillHelmInHook(job string, args ...string) {
	e.T.Helper()
	selector := "batch.kubernetes.io/job-name=" + job
	earlier := e.Pods(selector)
	helm := e.Start(e.helm, args...)
	helm.Await("hook "+job+" to run", func() bool {
		return slices.ContainsFunc(e.Pods(selector), func(pod corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodRunning && !slices.ContainsFunc(earlier, func(old corev1.Pod) bool { return old.UID == pod.UID })
		})
	})
	helm.Kill()
}

// A helmTrap withholds the request by which Helm would move on from a status.
type helmTrap struct {
	status string
	sprung chan struct{}

	mu      sync.Mutex
	entered bool
	closed  bool
}

func (t *helmTrap) wrap(apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if t.withholds(r, recordStatus(body), func() bool { return isManifestObject(apiServer, r) }) {
			<-r.Context().Done()
			return
		}
		apiServer.ServeHTTP(w, r)
	})
}

func (t *helmTrap) withholds(r *http.Request, written string, targetsManifest func() bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed:
	case written == t.status:
		t.entered = true
	case t.entered && written != "",
		t.entered && t.status == "uninstalling" && r.Method == http.MethodDelete && targetsManifest():
		t.closed = true
		close(t.sprung)
	}
	return t.closed
}

// recordStatus returns the status label if body is a record, in JSON or protobuf.
func recordStatus(body []byte) string {
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if record, ok := object.(metav1.Object); err == nil && ok && record.GetLabels()["owner"] == "helm" {
		return record.GetLabels()["status"]
	}
	return ""
}

// isManifestObject reports whether the request is for an object that exists and is no hook.
func isManifestObject(apiServer http.Handler, r *http.Request) bool {
	response := httptest.NewRecorder()
	apiServer.ServeHTTP(response, httptest.NewRequestWithContext(r.Context(), http.MethodGet, r.URL.Path, nil))
	var object metav1.PartialObjectMetadata
	return response.Code == http.StatusOK && json.Unmarshal(response.Body.Bytes(), &object) == nil && object.Annotations["helm.sh/hook"] == ""
}
