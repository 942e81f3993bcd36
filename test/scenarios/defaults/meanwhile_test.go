package defaults_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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

var farewell = object("v1 ConfigMap", "name: farewell, annotations: {helm.sh/hook: pre-delete}", "")

func TestFirstDataOfItsKindIsKept(t *testing.T) {
	t.Parallel()
	const group, label = "meanwhile.example.org", `labels: {unmoor.dev/data: "true"}`
	for name, c := range map[string]struct {
		group, kind, names, crd, metadata string
		hook, slow                        bool
	}{
		"by its CRD":                      {group: group, kind: "Topic", crd: label},
		"of Crossplane":                   {group: group, kind: "Cache", names: "categories: [crossplane, managed]"},
		"of ACK":                          {group: "sqs.services.k8s.aws", kind: "Stream"},
		"by its label, after a hook":      {group: group, kind: "Report", metadata: label, hook: true},
		"by its label, after a long wait": {group: group, kind: "Ledger", metadata: label, slow: true},
		"by a volume's handle":            {group: group, kind: "Disk", hook: true},
	} {
		scenario(t, name, func(e *cluster.Env) {
			define(e, c.group, c.kind, "Namespaced", c.names, c.crd)
			manifests, method, path := []string{database, cluster.ConfigMap("a")}, http.MethodDelete, "/statefulsets/db"
			if c.hook {
				manifests, method, path = append(manifests, farewell), http.MethodPost, "/configmaps"
			}
			install(e, manifests...)
			late := strings.ToLower(c.kind) + "s." + c.group + "/" + e.Namespace

			removeAround(e, method, path, func() {
				if c.kind == "Disk" {
					e.Apply(object("v1 PersistentVolume", "name: "+e.Namespace,
						"spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, storageClassName: disks, csi: {driver: disks.example.org, volumeHandle: "+e.Namespace+"}}"))
				}
				e.Apply(object(c.group+"/v1 "+c.kind, "name: "+e.Namespace+", "+c.metadata, "spec: {}"))
				e.Patch(late, ownedBy(e, "configmap/a"))
				began := time.Now()
				e.Eventually("the plan to grow old", func() bool { return !c.slow || time.Since(began) > 10*time.Second })
			}, "--keep-data").OK().Says("Planning again")

			if len(e.Get(late).GetOwnerReferences()) > 0 {
				e.T.Errorf("it still has its owner")
			}
		})
	}
}

func TestDependentThatAHookMadeIsConfirmedGone(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.ConfigMap("a"), farewell)

	removeAround(e, http.MethodPost, "/configmaps", func() {
		e.Apply(object("v1 PodTemplate", "name: late, finalizers: [example.org/slow]", "template: {spec: {containers: [{name: a, image: example.test/a}]}}"))
		e.Patch("podtemplate/late", ownedBy(e, "configmap/a"))
	}, "--timeout=15s").Exits(2).Says("example.org/slow")

	e.Present(cluster.RecordRef("web", 1))
}

func TestClaimGetsAnOwnerThatIsWaitedFor(t *testing.T) {
	t.Parallel()
	begin := func(e *cluster.Env, claim string, flags ...string) *cluster.Command {
		install(e, database, object("v1 ConfigMap", "name: gate, finalizers: [example.org/slow]", ""))
		volumeOf(e, setClaim)
		run := e.StartUnmoor(append([]string{"delete", "release/web", "--yes"}, flags...)...)
		e.AwaitTerminating("configmap/gate")
		e.Apply(cluster.Claim("late"))
		e.Patch(claim, ownedBy(e, "configmap/gate"))
		return run
	}
	for _, claim := range []string{"pvc/late", setClaim} {
		scenario(t, claim, func(e *cluster.Env) {
			run := begin(e, claim, "--keep-data")
			run.Await("the claim to be detached", func() bool { return len(e.Get(claim).GetOwnerReferences()) == 0 })
			e.Patch("configmap/gate", "metadata: {finalizers: null}")

			run.Wait().OK()
			e.Present(claim)
		})
	}
	scenario(t, "with no flag", func(e *cluster.Env) {
		begin(e, "pvc/late").Wait().Exits(2).Says("data-undecided", "late")
	})
}

func TestConverterOfADataKindIsDeleted(t *testing.T) {
	e := cluster.Parallel(t)
	const group = "converted.example.org"
	define(e, group, "Table", "Namespaced", "", `labels: {unmoor.dev/data: "true"}`)
	install(e, cluster.Deployment("converter"), cluster.Service("converter"))
	e.Patch("crd/tables."+group, "spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: converter, namespace: "+e.Namespace+"}}}}}")
	var dead atomic.Bool
	hanging := e.WithProxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if dead.CompareAndSwap(false, r.Method == http.MethodDelete); dead.Load() && strings.HasSuffix(r.URL.Path, "/tables") {
				<-r.Context().Done()
				return
			}
			next.ServeHTTP(w, r)
		})
	})

	remove(hanging, "release/web", "--even-if-in-use").OK()
}

func TestOwnerOfAClaimGetsAMemberAsItsOwner(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, database, cluster.ConfigMap("a"))
	e.Apply(cluster.Claim("old") + cluster.ConfigMap("between"))
	e.Patch("pvc/old", ownedBy(e, "configmap/between"))

	removeAround(e, http.MethodDelete, "/statefulsets/db", func() {
		e.Patch("configmap/between", ownedBy(e, "configmap/a"))
	}, "--keep-data").OK().Says("Planning again")

	if kept := e.Get("pvc/old"); kept.GetDeletionTimestamp() != nil || len(kept.GetOwnerReferences()) > 0 {
		t.Error("the claim is not safe")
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

func TestUserWhoKeepsDataIsNotToldToDeleteIt(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.ConfigMap("a"))
	user := e.As(e.User(cluster.Allow("", []string{"secrets", "configmaps"}, "*")))

	remove(user, "release/web", "--keep-data").Exits(3).Says("the right to list").Omits("--delete-data").WroteNothing()
}

func TestUserWhoMayNotListConfigMaps(t *testing.T) {
	e := cluster.Parallel(t)
	user := e.As(e.User(cluster.Allow("", []string{"secrets"}, "*")))

	user.Unmoor("recover", "--all", "--yes").Exits(1).Says("HELM_DRIVER=secret")
	user.WithEnv("HELM_DRIVER=secret").Unmoor("recover", "--all", "--yes").OK()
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
