package ownership_test

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

// What unmoor stores in a cluster outlives an upgrade of unmoor. This file spells out the forms of the first release,
// 7d650d2, so that they cannot change with the product's types.

// storedHold is the annotation of a delete that began at a time.
func storedHold(began time.Time) string {
	began = began.UTC()
	return fmt.Sprintf(`{"holder":"unmoor delete at %s","since":"%s","expires":"%s"}`,
		began.Format(time.RFC3339Nano), began.Format(time.RFC3339), began.Add(10*time.Minute).Format(time.RFC3339))
}

// writeAsUnmoor applies a merge patch under unmoor's field manager, by which it knows its own suspension.
func writeAsUnmoor(e *cluster.Env, ref, patch string) {
	e.T.Helper()
	resourceType, name, _ := strings.Cut(ref, "/")
	_, err := e.Resource(resourceType).Patch(e.Ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "unmoor"})
	e.Check(err)
}

func storeHold(e *cluster.Env) {
	e.T.Helper()
	writeAsUnmoor(e, helmRelease, fmt.Sprintf(`{
		"metadata": {
			"finalizers": ["finalizers.fluxcd.io", "unmoor.dev/uninstall-fence"],
			"annotations": {"unmoor.dev/hold": %q, "reconcile.fluxcd.io/requestedAt": %q}},
		"spec": {"suspend": true}}`, storedHold(time.Now()), time.Now().UTC().Format(time.RFC3339Nano)))
}

// sweep runs a sweep that sees only the Env's namespace, so that other tests keep their holds.
func sweep(e *cluster.Env) {
	e.T.Helper()
	e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for _, list := range []string{"/apis/helm.toolkit.fluxcd.io/v2/helmreleases", "/apis/helm.cattle.io/v1/helmcharts"} {
				if r.URL.Path == list {
					r.URL.Path = path.Join(path.Dir(list), "namespaces", e.Namespace, path.Base(list))
				}
			}
			apiServer.ServeHTTP(w, r)
		})
	}).Unmoor("sweep", "--yes").OK()
}

func TestStoredHoldAndJournal(t *testing.T) {
	t.Parallel()

	scenario(t, "finished by delete", func(e *cluster.Env) {
		fluxRelease(e, cluster.ConfigMap("top")+cluster.ConfigMap("settings")+database("", plainPod, "Retain")+cluster.HookJob("farewell", "pre-delete"))
		volumeOf(e, setClaim)
		e.Apply(configMap("middle", ownedBy(e, "configmap/top")))
		e.Apply(configMap("leaf", ownedBy(e, "configmap/middle")))
		hold(e, "configmap/leaf")
		// The earlier run was past its hooks. Only what it stored ties the leaf and the claim to the release.
		storeHold(e)
		e.Delete(helmRelease)
		e.SetStatus("web", "uninstalling")
		journal := fmt.Sprintf(`{"done":"pre-delete","owners":["%s"]}`, e.Get("configmap/middle").GetUID())
		writeAsUnmoor(e, cluster.RecordRef("web", 1), fmt.Sprintf(`{"metadata": {"annotations": {"unmoor.dev/teardown": %q}}}`, journal))
		writeAsUnmoor(e, setClaim, fmt.Sprintf(`{"metadata": {"annotations": {"unmoor.dev/claimed-by": "%s/web"}}}`, e.Namespace))
		e.Delete("configmap/top", "statefulset/db")
		e.AwaitTerminating("configmap/leaf")

		stalled := remove(e, stuck, helmRelease, "--delete-data", briefly)

		if !slices.ContainsFunc(stalled.Findings, func(f finding) bool { return f.names(ref{"ConfigMap", e.Namespace, "leaf"}) }) {
			e.T.Errorf("want the run to stall at the leaf: %s", stalled.Result)
		}
		e.WantStatuses("web", "uninstalling")
		letGo(e, "configmap/leaf")

		remove(e, succeeds, helmRelease, "--delete-data")

		e.Absent(helmRelease, "configmap/settings", setClaim)
		e.WantStatuses("web", "")
		if hooks := e.History().Writes().Where(func(r *audit.Request) bool { return r.Namespace == e.Namespace && r.Resource == "jobs" }); len(hooks) > 0 {
			e.T.Errorf("the hook ran again:\n%s", hooks)
		}
	})

	scenario(t, "lifted by sweep", func(e *cluster.Env) {
		fx := fluxRelease(e, cluster.ConfigMap("settings"))
		storeHold(e)

		sweep(e)

		live := fx.Get("web")
		if live.Spec.Suspend || live.Annotations["unmoor.dev/hold"] != "" || !slices.Equal(live.Finalizers, []string{"finalizers.fluxcd.io"}) {
			e.T.Errorf("want no hold on %s, got suspend=%t, %v and %v", flux.Ref("web"), live.Spec.Suspend, live.Annotations, live.Finalizers)
		}
		e.Present("configmap/settings")
		e.WantStatuses("web", "deployed")
	})
}
