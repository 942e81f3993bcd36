package defaults_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestWhatRunsIsNotCalledLeaked(t *testing.T) {
	t.Parallel()
	wantOnlyANote := func(e *cluster.Env) {
		if found := scan(e, 0); len(found) != 1 || found["release-runs"].ID == "" || found["release-runs"].Command != "" {
			e.T.Errorf("want one note, with no command: %+v", found)
		}
	}

	scenario(t, "its records are elsewhere", func(e *cluster.Env) {
		e.Helm("install", "web", e.ChartOf(cluster.Deployment("web")), "--wait").OK()
		e.Delete(cluster.RecordRef("web", 1))
		wantOnlyANote(e)

		e.Helm("install", "leak", e.ChartOf(cluster.ConfigMap("leak"))).OK()
		e.Delete(cluster.RecordRef("leak", 1))
		e.Follow("Delete", scan(e, 2)["objects-leaked"].Command).OK()

		e.Absent("configmap/leak")
		e.Present("deployment/web")
		remove(e, "release/web").OK()
		e.Absent("deployment/web")
	})

	scenario(t, "its owner is elsewhere", func(e *cluster.Env) {
		fx := flux.Start(e)
		fx.Release("web", e.ChartOf(cluster.Deployment("web")))
		fx.AwaitReady("web")
		e.Patch(flux.Ref("web"), "spec: {suspend: true}")
		e.Kubectl("delete", flux.Ref("web")).OK()
		wantOnlyANote(e)
	})
}

func TestCostsAndGrants(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t)
	if found := scan(e, 0, "-A"); len(found) > 0 {
		t.Fatalf("want nothing on a new cluster, got %+v", found)
	}
	released := func(name, policy string) {
		e.Apply(object("v1 PersistentVolume", "name: "+name, "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], nfs: {server: nfs.example.test, path: /},"+
			" claimRef: {namespace: gone, name: data, uid: '1'}, persistentVolumeReclaimPolicy: "+policy+"}"))
	}
	released("retained", "Retain")
	e.Apply(object("rbac.authorization.k8s.io/v1 ClusterRoleBinding", "name: tenant",
		"roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: flux, namespace: gone}]"))
	e.Eventually("the volume to be released", func() bool { return e.Field("pv/retained", "status", "phase") == "Released" })

	found := scan(e, 0, "-A")
	if found["volume-released"].ID == "" {
		t.Errorf("want the volume listed: %+v", found)
	}
	e.Follow("Delete", found["grant-without-namespace"].Command).OK()
	e.Absent("clusterrolebinding/tenant")

	released("undeletable", "Delete")
	e.Eventually("the volume to fail", func() bool { return e.Field("pv/undeletable", "status", "phase") == "Failed" })
	if found := scan(e, 2, "-A"); !strings.Contains(found["volume-failed"].Summary, "undeletable") {
		t.Errorf("want the failed volume listed: %+v", found)
	}
}
