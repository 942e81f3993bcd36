package stress_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// cost is what a command asked of the API server. For a list of Secrets the server goes through all of the namespace's,
// whatever the label selector.
type cost struct {
	requests, secrets int
}

func costOf(r *cluster.Result, secrets int) (c cost) {
	for _, request := range r.Requests() {
		switch c.requests++; {
		case request.Resource != "secrets" || request.Verb == "watch":
		case request.Verb == "list" && request.Name == "":
			c.secrets += secrets
		default:
			c.secrets++
		}
	}
	return c
}

// costsOfMany makes n releases of two Secrets each, half of them wedged, and runs the commands that take them all.
func costsOfMany(e *cluster.Env, n int) map[string]cost {
	var objects strings.Builder
	for i := range n {
		name, manifest, status := fmt.Sprint("app-", i), "", []string{"deployed", "pending-upgrade"}[i%2]
		for _, part := range []string{"a", "b"} {
			manifest += fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: %s-%s, labels: {app.kubernetes.io/managed-by: Helm},
  annotations: {meta.helm.sh/release-name: %[1]s, meta.helm.sh/release-namespace: %[3]s}}}
`, name, part, e.Namespace)
		}
		payload := fmt.Sprintf(`{"name": %q, "namespace": %q, "version": 1, "info": {"status": %q}, "chart": {"metadata": {"name": "app", "version": "1.0.0"}}, "manifest": %q}`,
			name, e.Namespace, status, manifest)
		fmt.Fprintf(&objects, `%s---
{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {release: %q},
  metadata: {name: sh.helm.release.v1.%s.v1, labels: {owner: helm, name: %[3]s, version: "1", status: %s}}}
`, manifest, cluster.Pack(payload), name, status)
	}
	e.WrittenBy("helm").Apply(objects.String())
	return map[string]cost{
		"recover": costOf(e.Unmoor("recover", "--all", "--assume-dead", "--yes").OK(), 3*n),
		"wait":    costOf(e.Unmoor("wait", "release", "--all").Exits(2).Says("revision 1 is failed"), 3*n),
		"delete":  costOf(e.Unmoor("delete", "namespace/"+e.Namespace, "--yes").OK(), 3*n),
	}
}

// Case many-releases.
func TestTenTimesTheReleasesCostTenTimesAsMuch(t *testing.T) {
	e := cluster.Parallel(t)
	few, many := costsOfMany(e.In(e.NewNamespace()), 10), costsOfMany(e.In(e.NewNamespace()), 100)
	for command, base := range few {
		if t.Logf("%s: %+v for 10 releases, and %+v for 100", command, base, many[command]); many[command].requests > 12*base.requests || many[command].secrets > 15*base.secrets {
			t.Errorf("want the cost of %s to grow about tenfold", command)
		}
	}
}
