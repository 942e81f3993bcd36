package defaults_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// removeAround deletes the release, and makes a change just before the first request of a method whose path has some text.
func removeAround(e *cluster.Env, method, path string, change func(), flags ...string) *cluster.Result {
	e.T.Helper()
	reached, changed := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(reached); <-changed })
	resume := sync.OnceFunc(func() { close(changed) })
	defer resume()
	run := e.WithProxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == method && strings.Contains(r.URL.Path, path) {
				pause()
			}
			next.ServeHTTP(w, r)
		})
	}).StartUnmoor(append([]string{"delete", "release/web", "--yes", "--timeout=60s"}, flags...)...)
	select {
	case <-reached:
	case <-run.Done():
		e.T.Fatalf("no %s of %s was sent by %s", method, path, run.Wait())
	}
	change()
	resume()
	return run.Wait()
}

func ownedBy(e *cluster.Env, ref string) string {
	owner := e.Get(ref)
	return fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]}", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

func TestDataThatIsPutAtRiskDuringTheRun(t *testing.T) {
	t.Parallel()
	const record, retention = "/secrets/sh.helm.release", "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}"
	for name, c := range map[string]struct {
		method, path string
		change       func(*cluster.Env)
		// data is what has to outlast the run.
		data string
	}{
		"a set is told to delete its claims": {http.MethodPatch, record, func(e *cluster.Env) {
			e.Patch("statefulset/db", retention)
			e.Eventually("the set to own its claim", func() bool { return len(e.Get(setClaim).GetOwnerReferences()) > 0 })
		}, setClaim},
		"the same, just before its delete": {http.MethodDelete, "/statefulsets/db", func(e *cluster.Env) { e.Patch("statefulset/db", retention) }, setClaim},
		"a claim that stays gets an owner": {http.MethodDelete, "/statefulsets/db", func(e *cluster.Env) { e.Patch(setClaim, ownedBy(e, "configmap/a")) }, setClaim},
		"a new claim has a member as its owner": {http.MethodDelete, "/statefulsets/db", func(e *cluster.Env) {
			e.Apply(cluster.Claim("late"))
			e.Patch("pvc/late", ownedBy(e, "configmap/a"))
		}, "pvc/late"},
		"a new claim has a new dependent as its owner": {http.MethodDelete, "/statefulsets/db", func(e *cluster.Env) {
			e.Apply(cluster.Claim("late") + cluster.ConfigMap("between"))
			e.Patch("configmap/between", ownedBy(e, "configmap/a"))
			e.Patch("pvc/late", ownedBy(e, "configmap/between"))
		}, "pvc/late"},
		"a new claim has the record as its owner": {http.MethodDelete, "/configmaps/a", func(e *cluster.Env) {
			e.Apply(cluster.Claim("late"))
			e.Patch("pvc/late", ownedBy(e, cluster.RecordRef("web", 1)))
		}, "pvc/late"},
		"a member is labelled as data": {http.MethodDelete, "/configmaps/a", func(e *cluster.Env) {
			e.Patch("configmap/a", `metadata: {labels: {unmoor.dev/data: "true"}}`)
		}, "configmap/a"},
	} {
		for flag, exit := range map[string]int{"--keep-data": 0, "--keep-data=false": 2} {
			scenario(t, name+" "+flag, func(e *cluster.Env) {
				install(e, database, cluster.ConfigMap("a"))
				volumeOf(e, setClaim)

				run := removeAround(e, c.method, c.path, func() { c.change(e) }, flag).Exits(exit).Says("Planning again")

				if kept := e.Get(c.data); kept.GetDeletionTimestamp() != nil || exit == 0 && len(kept.GetOwnerReferences()) > 0 {
					e.T.Errorf("%s is not safe after %s", c.data, run)
				}
				if exit != 0 {
					run.Says("data-undecided")
				}
			})
		}
	}
}

func TestNewInstanceOfALabelledCRDIsKept(t *testing.T) {
	e := cluster.Parallel(t)
	define(e, "meanwhile.example.org", "Topic", "Namespaced", "", `labels: {unmoor.dev/data: "true"}`)
	install(e, database, cluster.ConfigMap("a"))
	const topic = "topics.meanwhile.example.org/late"

	removeAround(e, http.MethodDelete, "/statefulsets/db", func() {
		e.Apply(object("meanwhile.example.org/v1 Topic", "name: late", ""))
		e.Patch(topic, ownedBy(e, "configmap/a"))
	}, "--keep-data").OK().Says("Planning again")

	if kept := e.Get(topic); len(kept.GetOwnerReferences()) > 0 {
		t.Error("it still has its owner")
	}
}

func TestNewClaimWithAnOwnerThatStaysChangesNothing(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, database, cluster.ConfigMap("a"))
	removeAround(e, http.MethodDelete, "/statefulsets/db", func() {
		e.Apply(cluster.Claim("late") + cluster.ConfigMap("other"))
		e.Patch("pvc/late", ownedBy(e, "configmap/other"))
	}).OK().Omits("Planning again")
	e.Present("pvc/late")
}

func TestUserWhoMayGetAndNotList(t *testing.T) {
	e := cluster.Parallel(t)
	var manifests []string
	for i := range 10 {
		manifests = append(manifests, cluster.ConfigMap(fmt.Sprint("part-", i)))
	}
	install(e, manifests...)
	user := e.As(e.User(
		cluster.Allow("", []string{"configmaps"}, "get", "create", "patch", "delete"),
		cluster.Allow("", []string{"secrets", "pods", "persistentvolumeclaims"}, "*")))

	remove(user, "release/web").OK()
	e.Absent("configmap/part-9")
	user.Unmoor("restore", "--last", "--yes").OK()
	e.Present("configmap/part-9")
}
