package ownership_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// copyOf returns a live object as a backup holds it: with its marks, and without its identity.
func copyOf(e *cluster.Env, ref string) *unstructured.Unstructured {
	e.T.Helper()
	object := e.Get(ref)
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetNamespace("")
	return object
}

func restore(e *cluster.Env, resourceType string, object *unstructured.Unstructured) (free func()) {
	e.T.Helper()
	_, err := e.Resource(resourceType).Create(e.Ctx, object, metav1.CreateOptions{FieldManager: "velero-server"})
	e.Check(err)
	return e.Planted(resourceType + "/" + object.GetName())
}

// restoreElsewhere copies the ConfigMap "settings" into a new namespace. Its managedFields still name Helm, as they do
// after Velero's restore.
func restoreElsewhere(e *cluster.Env) (restored *cluster.Env, free func()) {
	e.T.Helper()
	restored = e.In(e.NewNamespace())
	return restored, restore(restored, "configmap", copyOf(e, "configmap/settings"))
}

func TestCopyWithMarks(t *testing.T) {
	t.Parallel()
	settings := cluster.ConfigMap("settings")

	scenario(t, "delete", func(e *cluster.Env) {
		named := e.In(e.NewNamespace())
		install(e, "web", settings+configMap("outpost", "namespace: "+named.Namespace))
		restored, free := restoreElsewhere(e)

		r := remove(e, succeeds, "release/web")

		e.Absent("configmap/settings")
		named.Absent("configmap/outpost")
		restored.Present("configmap/settings")
		lookalike := r.wantStaying(ref{"ConfigMap", restored.Namespace, "settings"}, "lookalike")
		free()
		e.Follow("Delete", lookalike.Command).OK()
		restored.Absent("configmap/settings")
	})

	scenario(t, "delete where another program wrote the marks", func(e *cluster.Env) {
		install(e, "web", settings+clusterRole(e.Namespace))
		for resourceType, name := range map[string]string{"configmap": "settings", "clusterrole": e.Namespace} {
			object := copyOf(e, resourceType+"/"+name)
			object.SetName(name + "-copy")
			object.SetManagedFields(nil)
			restore(e, resourceType, object)
		}

		r := remove(e, succeeds, "release/web")

		e.Absent("configmap/settings", "clusterrole/"+e.Namespace)
		r.wantStaying(ref{"ConfigMap", e.Namespace, "settings-copy"}, "lookalike")
		r.wantStaying(ref{"ClusterRole", "", e.Namespace + "-copy"}, "lookalike")
	})

	scenario(t, "delete with no record", func(e *cluster.Env) {
		install(e, "web", settings)
		restoreElsewhere(e)
		purge(e)

		remove(e, succeeds, "release/web")

		e.Absent("configmap/settings")
	})

	scenario(t, "scan and wait", func(e *cluster.Env) {
		install(e, "web", settings)
		restored, _ := restoreElsewhere(e)
		e.Helm("uninstall", "web").OK()

		wantNoLeak(restored)
		awaitGone(e, succeeds, amply)
	})

	scenario(t, "controller", func(e *cluster.Env) {
		fluxRelease(e, settings)
		restoreElsewhere(e)

		deleteGuarded(e)

		wantLifted(e, confirmed)
		e.Absent("configmap/settings")
	})
}

func TestNeighbourHook(t *testing.T) {
	t.Parallel()
	hooks := func(labels string) string {
		return manifest("v1", "ServiceAccount", "migrate", installHook+labels, "") + configMap("{{ .Release.Name }}-seed", installHook+labels)
	}
	neighbour := func(e *cluster.Env, chart string) {
		install(e, "web-staging", chart)
		e.Planted("serviceaccount/migrate", "configmap/web-staging-seed")
	}

	for name, labels := range map[string]string{
		"unlabelled": "",
		"labelled":   `, labels: {app.kubernetes.io/instance: "{{ .Release.Name }}", app.kubernetes.io/managed-by: Helm}`,
	} {
		scenario(t, name, func(e *cluster.Env) {
			install(e, "web", hooks(labels))
			neighbour(e, hooks(labels))

			r := remove(e, succeeds, "release/web")

			e.Absent("configmap/web-seed")
			r.wantStaying(ref{"ServiceAccount", e.Namespace, "migrate"}, "lookalike", "anothers")
			awaitGone(e, succeeds, amply)
		})
	}

	scenario(t, "controller", func(e *cluster.Env) {
		fluxRelease(e, hooks("")+cluster.ConfigMap("settings")).Wedge("web")
		neighbour(e, hooks(""))

		deleteGuarded(e)

		wantLifted(e, confirmed)
		e.Absent("configmap/settings", "configmap/web-seed")
	})
}
