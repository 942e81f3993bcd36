// Package recovery_test runs unmoor recover on releases that the real helm has wedged.
package recovery_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// recoverNow is the command of someone who knows that Helm is dead.
func recoverNow(e *cluster.Env, more ...string) *cluster.Result {
	e.T.Helper()
	return e.Unmoor(append([]string{"recover", "release/web", "--yes", "--assume-dead"}, more...)...)
}

// recoverQuiet leaves only the rule on what Helm could be waiting for.
func recoverQuiet(e *cluster.Env, more ...string) *cluster.Result {
	e.T.Helper()
	return e.Unmoor(append([]string{"recover", "release/web", "--yes", "--older-than=0"}, more...)...)
}

func chartOf(e *cluster.Env, manifests ...string) string {
	e.T.Helper()
	return e.Chart(map[string]string{"templates/all.yaml": strings.Join(manifests, "")})
}

// wedge leaves a release deployed at revision 1 and pending at revision 2, and returns its chart.
func wedge(e *cluster.Env, name string) string {
	e.T.Helper()
	chart := chartOf(e, cluster.ConfigMap(name))
	e.Helm("install", name, chart).OK()
	e.KillHelm("pending-upgrade", "upgrade", name, chart)
	return chart
}

// keptHook is a hook Job that Helm deletes only if it sees it succeed.
func keptHook(name, events string, podAnnotations ...string) string {
	return strings.Replace(cluster.HookJob(name, events, podAnnotations...),
		"    helm.sh/hook:", "    helm.sh/hook-delete-policy: hook-succeeded\n    helm.sh/hook:", 1)
}

func finishHook(e *cluster.Env, name string) {
	e.T.Helper()
	e.FinishPods("app="+name, 0)
	e.AwaitCondition("job/"+name, "Complete", "True")
}

const claim = `---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
`

func wantStatuses(e *cluster.Env, release, want string) {
	e.T.Helper()
	if got := e.Statuses(release); got != want {
		e.T.Fatalf("the records of %s are %q, want %q", release, got, want)
	}
}

func recordRef(release string, revision int) string {
	return fmt.Sprintf("secret/sh.helm.release.v1.%s.v%d", release, revision)
}

func field(e *cluster.Env, ref string, path ...string) string {
	e.T.Helper()
	value, _, _ := unstructured.NestedString(e.Get(ref).Object, path...)
	return value
}

// payload returns the JSON in a record. It shares no code with the product.
func payload(e *cluster.Env, ref string) string {
	e.T.Helper()
	stored := base64.NewDecoder(base64.StdEncoding, strings.NewReader(field(e, ref, "data", "release")))
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, stored))
	e.Check(err)
	text, err := io.ReadAll(reader)
	e.Check(err)
	return string(text)
}

func setStored(e *cluster.Env, ref, stored string) {
	e.T.Helper()
	e.Patch(ref, fmt.Sprintf(`{"data": {"release": %q}}`, base64.StdEncoding.EncodeToString([]byte(stored))))
}

func setPayload(e *cluster.Env, ref, text string) {
	e.T.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(text))
	e.Check(err)
	e.Check(writer.Close())
	setStored(e, ref, base64.StdEncoding.EncodeToString(packed.Bytes()))
}

// forge replaces text in a record's JSON.
func forge(e *cluster.Env, ref, old, replacement string) {
	e.T.Helper()
	text := payload(e, ref)
	if !strings.Contains(text, old) {
		e.T.Fatalf("%s does not contain %q", ref, old)
	}
	setPayload(e, ref, strings.ReplaceAll(text, old, replacement))
}

// inJSON returns text as it is inside a JSON string.
func inJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

func setLabel(e *cluster.Env, ref, status string) {
	e.T.Helper()
	e.Patch(ref, "metadata: {labels: {status: "+status+"}}")
}

// wantWrites checks a run's successful writes, each as "verb type", in order. Events do not count.
func wantWrites(run *cluster.Result, t cluster.T, want ...string) {
	t.Helper()
	var got []string
	for _, write := range run.Writes() {
		if write.Succeeded() && write.Resource != "events" {
			got = append(got, write.Verb+" "+write.Resource)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the writes %q, want %q, from %s", got, want, run)
	}
}
