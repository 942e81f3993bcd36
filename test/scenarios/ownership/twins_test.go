package ownership_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// installTwin installs a release with everything on which Helm's uninstall and a teardown could differ.
func installTwin(e *cluster.Env) {
	e.T.Helper()
	chart := cluster.ConfigMap("settings") + cluster.Service("db") + claim("charted", "") + database("", plainPod, "Retain") + withPolicies() +
		configMap("seed", installHook) + cluster.HookJob("migrate", "post-install") + cluster.HookJob("farewell", "pre-delete") +
		cluster.LingeringHookJob("tidy", "post-delete")
	installWithStray(e, chart, cluster.ConfigMap("stray"))
	upgrade(e, "web", chart+cluster.ConfigMap("of-failed-revision")+rejected).Exits(1)
	install(e, "web", chart)
	volumeOf(e, setClaim)
}

// independent returns the objects in the Env's namespace that no controller removes by itself, as "TYPE NAME".
func independent(e *cluster.Env) []string {
	e.T.Helper()
	var names []string
	for key, object := range e.Snapshot(e.Namespace) {
		resourceType, _, _ := strings.Cut(key, " ")
		if len(object.OwnerReferences) == 0 && resourceType != "endpoints" {
			names = append(names, resourceType+" "+object.Name)
		}
	}
	slices.Sort(names)
	return names
}

func TestTwinsDifferOnlyAsThePlanSays(t *testing.T) {
	t.Parallel()
	types := map[string]string{"ConfigMap": "configmaps", "Job": "jobs.batch", "PersistentVolumeClaim": "persistentvolumeclaims"}
	beyondHelm := []string{"configmaps of-failed-revision", "configmaps seed", "configmaps stray", "jobs.batch migrate"}

	for name, c := range map[string]struct {
		flags           []string
		deletes, spares []string
	}{
		"data deleted": {flags: []string{"--delete-data"}, deletes: []string{"persistentvolumeclaims data-db-0"}},
		"data kept":    {flags: []string{"--keep-data", "--run-hooks"}, spares: []string{"persistentvolumeclaims charted"}},
	} {
		scenario(t, name, func(e *cluster.Env) {
			twin := e.In(e.NewNamespace())
			installTwin(twin)
			installTwin(e)
			before := independent(e)

			twin.Helm("uninstall", "web", "--wait").OK()
			r := remove(e, succeeds, append([]string{"release/web"}, c.flags...)...)

			leftByHelm, leftByUnmoor := independent(twin), independent(e)
			var marked []string
			for _, step := range r.Steps {
				for _, object := range step.Objects {
					name := types[object.Kind] + " " + object.Name
					if !object.HelmLeaves {
						continue
					}
					marked = append(marked, name)
					if object.Evidence == "" || !slices.Contains(leftByHelm, name) {
						e.T.Errorf("%v is marked as left by Helm, with the evidence %q; Helm left %q", object.ref, object.Evidence, leftByHelm)
					}
				}
			}
			// What a delete hook makes during the run is in no plan.
			onlyUnmoorDeleted := without(without(before, leftByUnmoor), without(before, leftByHelm))
			if unmarked := without(onlyUnmoorDeleted, marked); len(unmarked) > 0 {
				e.T.Errorf("unmoor deleted %q, which Helm leaves and the plan does not mark so", unmarked)
			}
			if want := slices.Concat(beyondHelm, c.deletes); !slices.Equal(onlyUnmoorDeleted, want) {
				e.T.Errorf("beyond Helm, unmoor deleted %q; want %q", onlyUnmoorDeleted, want)
			}
			if spared := without(leftByUnmoor, leftByHelm); !slices.Equal(spared, c.spares) {
				e.T.Errorf("of what Helm deletes, unmoor left %q; want %q", spared, c.spares)
			}
		})
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}
