// Package recovery_test runs unmoor recover on releases that the real helm has wedged.
package recovery_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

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

// wedge leaves a release deployed at revision 1 and pending at revision 2, and returns its chart.
func wedge(e *cluster.Env, name string) string {
	e.T.Helper()
	chart := e.ChartOf(cluster.ConfigMap(name))
	e.Helm("install", name, chart).OK()
	e.KillHelm("pending-upgrade", "upgrade", name, chart)
	return chart
}

func finishHook(e *cluster.Env, name string) {
	e.T.Helper()
	e.FinishPods("app="+name, 0)
	e.AwaitCondition("job/"+name, "Complete", "True")
}

func setStored(e *cluster.Env, ref, stored string) {
	e.T.Helper()
	e.Patch(ref, fmt.Sprintf(`{"data": {"release": %q}}`, base64.StdEncoding.EncodeToString([]byte(stored))))
}

// forge replaces text in a record's JSON.
func forge(e *cluster.Env, ref, old, replacement string) {
	e.T.Helper()
	text := e.Payload(ref)
	if !strings.Contains(text, old) {
		e.T.Fatalf("%s does not contain %q", ref, old)
	}
	setStored(e, ref, cluster.Pack(strings.ReplaceAll(text, old, replacement)))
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
