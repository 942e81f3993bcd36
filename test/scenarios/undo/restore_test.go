package undo_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestRoundTrip(t *testing.T) {
	e := cluster.Parallel(t)
	settings := func(data string) string { return object("v1", "ConfigMap", "name: settings", "data: {"+data+"}") }
	options := operator.Options{
		Webhook: true, Widgets: map[string]operator.Spec{"a": {}}, CRDsDir: true,
		Files: map[string]string{"templates/more.yaml": settings("changed: old, dropped: old") + cluster.Service("web") + cluster.HookJob("migrate", "post-install")},
	}
	op := operator.New(e, options)
	op.Install("web")
	e.AwaitCondition(op.Ref("a"), "Ready", "True")
	widget := e.Get(op.Ref("a"))
	e.Apply(object("v1", "Secret", fmt.Sprintf("name: login, ownerReferences: [{apiVersion: %s, kind: Widget, name: a, uid: %s}]", widget.GetAPIVersion(), widget.GetUID()), ""))
	before := picture(e, op.CRD, op.Ref("a"), "deployment/"+operator.Name, "configmap/settings", "service/web", "secret/login", cluster.RecordRef("web", 1))
	deleted := yes(e, "delete", "release/web", "--delete-crds").OK().Says("To undo (it cannot bring back")
	since := time.Now()
	e.Unmoor("restore", "--last", "--dry-run").OK().WroteNothing().Says("[not-restorable]")
	e.Unmoor("restore", "--last").Exits(3).WroteNothing()

	deleted.Follow("Restore").OK().Says("Put back, and confirmed")

	wantPicture(e, before)
	if owner := e.Get("secret/login").GetOwnerReferences()[0]; owner.UID != e.Get(op.Ref("a")).GetUID() {
		t.Errorf("the Secret's owner is %v", owner)
	}
	e.AwaitCondition(op.Ref("a"), "Ready", "True")
	e.AwaitCondition("job/migrate", "Complete", "True")
	wantNoPodSince(e, since, "migrate")
	yes(e, "restore", "--last").OK().WroteNothing().Says("Nothing to put back")
	e.Check(os.WriteFile(filepath.Join(op.Chart, "templates/more.yaml"), []byte(settings("changed: new")), 0o600))
	e.Helm("upgrade", "web", op.Chart).OK()
	if got := fmt.Sprint(e.Get("configmap/settings").Object["data"]); got != "map[changed:new]" {
		t.Errorf("after the upgrade the data is %s", got)
	}
	yes(e, "delete", "release/web").OK()
	e.Absent("job/migrate")
}

func TestRestoreKeepsVolume(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T) (e *cluster.Env, volume, file string) {
		e = cluster.Parallel(t)
		install(e, database)
		volume = e.VolumeOf(setClaim)
		e.AwaitPresent("serviceaccount/default")
		e.Patch("serviceaccount/default", "imagePullSecrets: [{name: registry}]")
		file = backupOf(e, yes(e, "delete", "namespace/"+e.Namespace, "--keep-data").OK())
		e.Eventually("the volume to be Released", func() bool { return e.Field(volume, "status", "phase") == "Released" })
		return e, volume, file
	}
	t.Run("restore", func(t *testing.T) {
		e, volume, file := setUp(t)

		yes(e, "restore", file).OK()

		wantBound(e, setClaim, volume)
		e.AwaitReady("app=db", 1)
		if e.Get("serviceaccount/default").Object["imagePullSecrets"] == nil {
			t.Error("the default account has lost its pull secret")
		}
		yes(e, "restore", file).OK().WroteNothing()
	})
	for _, flags := range []string{"--server-side=false", "--server-side --force-conflicts"} {
		t.Run("kubectl apply "+flags, func(t *testing.T) {
			e, volume, file := setUp(t)

			e.Kubectl(append([]string{"apply", "-f", file}, strings.Fields(flags)...)...)

			wantField(e, volume, "Retain", "spec", "persistentVolumeReclaimPolicy")
			yes(e, "restore", file).OK()
			wantBound(e, setClaim, volume)

			uid := e.Field(volume, "spec", "claimRef", "uid")
			again := e.Kubectl("apply", "-f", file)
			if e.Field(volume, "spec", "claimRef", "uid") != uid {
				t.Errorf("the volume has lost its claim to %s", again)
			}
		})
	}
	t.Run("that another claim has taken", func(t *testing.T) {
		e, volume, file := setUp(t)
		e.Patch(volume, "spec: {claimRef: {namespace: elsewhere, name: theirs, uid: null}}")
		e.Planted(volume)

		yes(e, "restore", file).OK().Says("belong to other claims now")
	})
}

func TestRestoreTakesEditsBack(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, database, cluster.Claim("files"))
	volume := e.VolumeOf(setClaim)
	e.VolumeOf("pvc/files")
	e.Eventually("the claim to have its owner", func() bool { return len(e.Get(setClaim).GetOwnerReferences()) == 1 })
	before := picture(e, "statefulset/db", setClaim, "pvc/files", volume, cluster.RecordRef("web", 1))

	yes(e, "delete", "release/web", "--keep-data", "--keep-history").OK().Follow("Restore").OK()

	wantPicture(e, before)
	e.WantStatuses("web", "deployed")
}

func TestDeletedDataIsSaidToBeLost(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Claim("data"))
	old := e.VolumeOf("pvc/data")

	yes(e, "delete", "release/web", "--delete-data").OK().Says("cannot bring back deleted data").Follow("Restore").OK().Says("new, empty volumes")

	if e.VolumeOf("pvc/data") == old {
		t.Error("the claim waits for a volume that is gone")
	}
}

func TestWhatWasMadeAgain(t *testing.T) {
	e := cluster.Parallel(t)
	secret := func(value string) string { return object("v1", "ConfigMap", "name: login", "data: {user: "+value+"}") }
	install(e, secret("old"), cluster.ConfigMap("other"))
	install(e, secret("old"), cluster.ConfigMap("other"))
	file := backupOf(e, yes(e, "delete", "release/web").OK())
	install(e, secret("new"))

	yes(e, "restore", file).OK().WroteNothing().Says("[release-moved-on]")
	overwritten := yes(e, "restore", file, "--only", "cm/login", "--overwrite").OK()

	wantField(e, "configmap/login", "old", "data", "user")
	e.Absent("configmap/other")
	e.WantStatuses("web", "deployed")
	overwritten.Follow("Restore").OK()
	wantField(e, "configmap/login", "new", "data", "user")

	e.Helm("uninstall", "web").OK()
	e.Apply(secret("by-hand"))
	yes(e, "restore", file, "--except", "cm/other").OK().Says("[made-again]")
	wantField(e, "configmap/login", "by-hand", "data", "user")
	e.Absent("configmap/other")
	e.WantStatuses("web", "superseded deployed")
}

func TestRestoreAfterTwoAttempts(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.Deployment("web"), object("v1", "ConfigMap", "name: gate, finalizers: ["+holder+"]", ""), cluster.ConfigMap("later"))
	first := e.StartUnmoor("delete", "release/web", "--yes")
	first.Await("the gate to be deleted", func() bool { return e.Get("configmap/gate").GetDeletionTimestamp() != nil })
	first.Kill()

	stalled := yes(e, "restore", "--last").Exits(2).Says("[still-terminating]")
	e.WantStatuses("web", "deployed")
	e.Patch("configmap/gate", `{"metadata":{"finalizers":null}}`)
	stalled.Follow("Again").OK()

	second := e.StartUnmoor("delete", "release/web", "--yes")
	second.Await("the gate to be deleted", func() bool { return e.Get("configmap/gate").GetDeletionTimestamp() != nil })
	second.Kill()
	e.Patch("configmap/gate", `{"metadata":{"finalizers":null}}`)
	yes(e, "delete", "release/web").OK().Follow("Restore").OK()

	e.Present("deployment/web", "configmap/gate", "configmap/later")
	e.WantStatuses("web", "deployed")
}

func TestRestoreOfATeardownThatAnotherTargetFinished(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, database, object("v1", "ConfigMap", "name: gate, finalizers: ["+holder+"]", ""))
	e.Helm("install", "other", e.ChartOf(cluster.Deployment("other")), "--disable-openapi-validation").OK()
	volume := e.VolumeOf(setClaim)
	first := e.StartUnmoor("delete", "release/web", "release/other", "--keep-data", "--yes")
	e.AwaitTerminating("configmap/gate")
	first.Kill()
	e.Patch("configmap/gate", `{"metadata":{"finalizers":null}}`)
	yes(e, "delete", "release/other").OK()

	yes(e, "restore", "--last").OK()

	e.Present("deployment/other")
	e.WantStatuses("other", "deployed")
	e.WantStatuses("web", "uninstalling")
	if got := e.VolumeOf(setClaim); got != volume {
		t.Errorf("the claim has %s, want %s", got, volume)
	}
}

func TestRestoreOfAClaimThatWasBoundAfterTheBackup(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T, policy string) (e *cluster.Env, volume string, deleted *cluster.Result) {
		e = cluster.Parallel(t)
		install(e, cluster.Deployment("web"))
		e.Patch("deployment/web", "metadata: {finalizers: ["+holder+"]}")
		e.Apply(object("v1", "PersistentVolumeClaim", "name: late", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: "+e.Namespace+"}"))
		run := e.StartUnmoor("delete", "namespace/"+e.Namespace, "--keep-data", "--yes")
		e.AwaitTerminating("deployment/web")
		e.Apply(object("storage.k8s.io/v1", "StorageClass", "name: "+e.Namespace, "provisioner: volumes.test.unmoor.dev"))
		volume = e.VolumeOf("pvc/late")
		e.Patch(volume, "spec: {persistentVolumeReclaimPolicy: "+policy+"}")
		e.Patch("deployment/web", "metadata: {finalizers: null}")
		return e, volume, run.Wait().OK()
	}
	wantVolume := func(e *cluster.Env, volume, policy string) {
		e.T.Helper()
		if got := e.VolumeOf("pvc/late"); got != volume {
			e.T.Errorf("the claim has %s, want %s", got, volume)
		}
		wantField(e, volume, policy, "spec", "persistentVolumeReclaimPolicy")
	}
	for _, policy := range []string{"Delete", "Retain"} {
		t.Run(policy, func(t *testing.T) {
			e, volume, deleted := setUp(t, policy)
			deleted.Follow("Restore").OK()
			wantVolume(e, volume, policy)
		})
	}
	t.Run("beside a volume that someone has reserved for its name", func(t *testing.T) {
		e, volume, deleted := setUp(t, "Delete")
		e.Apply(object("v1", "PersistentVolume", "name: spare-"+e.Namespace, fmt.Sprintf(
			"spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /spare}, claimRef: {namespace: %s, name: late}}", e.Namespace)))

		deleted.Follow("Restore").OK()

		wantVolume(e, volume, "Delete")
	})
	t.Run("by a second run, after the first has reserved the volume", func(t *testing.T) {
		e, volume, deleted := setUp(t, "Delete")
		e.Kubectl("patch", volume, "--field-manager=unmoor", "--type=json", "--patch", `[{"op":"remove","path":"/spec/claimRef/uid"}]`).OK()
		deleted.Follow("Restore").OK()
		wantVolume(e, volume, "Delete")
	})
}

func TestBackupRerunsNoJob(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.HookJob("migrate", "post-install"),
		object("batch/v1", "Job", "name: seed", "spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.test/seed}]}}}"))
	e.AwaitCondition("job/seed", "Complete", "True")
	file := backupOf(e, yes(e, "delete", "release/web").OK())
	since := time.Now()

	e.Kubectl("apply", "-f", file).OK()

	e.WantStatuses("web", "deployed")
	for _, job := range []string{"migrate", "seed"} {
		e.AwaitCondition("job/"+job, "Suspended", "True")
		wantNoPodSince(e, since, job)
	}
}

func TestUndoOfARecovery(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{{"unlock", "pending-upgrade"}, {"rollback", "pending-upgrade"}, {"rollback", "failed"}} {
		strategy, status := c[0], c[1]
		t.Run(strategy+" of "+status, func(t *testing.T) {
			e := cluster.Parallel(t)
			settings := func(value string) string {
				return object("v1", "ConfigMap", "name: settings", "data: {key: "+value+"}")
			}
			install(e, settings("first"))
			install(e, settings("second"), cluster.ConfigMap("added"))
			e.SetStatus("web", status)
			statuses, payload := e.Statuses("web"), e.Payload(cluster.RecordRef("web", 2))
			recovered := yes(e, "recover", "release/web", "--assume-dead", "--strategy", strategy).OK()

			recovered.Follow("Restore").OK()

			e.WantStatuses("web", statuses)
			wantField(e, "configmap/settings", "second", "data", "key")
			e.Present("configmap/added")
			if e.Payload(cluster.RecordRef("web", 2)) != payload {
				t.Error("the record is not as it was")
			}
			recovered.Follow("Restore").OK().WroteNothing()

			recovered = yes(e, "recover", "release/web", "--assume-dead", "--strategy", strategy).OK()
			install(e, settings("third"))
			recovered.Follow("Restore").OK().WroteNothing().Says("[release-moved-on]")
		})
	}
}

func TestUndoOfAnUnblock(t *testing.T) {
	e := cluster.Parallel(t)
	e.Apply(object("v1", "ConfigMap", "name: held, finalizers: ["+holder+"]", "data: {key: value}"))
	before := picture(e, "configmap/held")
	e.Delete("configmap/held")

	yes(e, "unblock", "configmap/held", "--finalizer", holder, "--assume-dead").OK().Follow("Restore").OK()

	wantPicture(e, before)
}

func TestRestoreAsATenant(t *testing.T) {
	e := cluster.Parallel(t)
	tenant := e.As(e.User(cluster.Everything))
	install(tenant, cluster.Deployment("web"))
	file := backupOf(e, yes(tenant, "delete", "release/web").OK())

	yes(e.As(e.User(cluster.Allow("*", []string{"*"}, "get", "list"))), "restore", file).Exits(3).WroteNothing().Says("[rights-missing]")
	yes(tenant, "restore", file).OK()

	e.Present("deployment/web")
}

func TestBadBackups(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, cluster.ConfigMap("a"), cluster.ConfigMap("b"))
	file := backupOf(e, yes(e, "delete", "release/web").OK())
	content, err := os.ReadFile(file)
	e.Check(err)
	text := string(content)

	for want, bad := range map[string]string{
		"is cut short":                    text[:strings.LastIndex(text, "---")],
		"does not match its checksum":     strings.Replace(text, "key: value", "key: other", 1),
		"is not a backup by unmoor":       cluster.ConfigMap("a"),
		"has format 3, and needs a newer": strings.Replace(text, `"format":2`, `"format":3`, 1),
	} {
		yes(e, "restore", e.File("bad.yaml", bad)).Exits(1).WroteNothing().Says(want)
	}
	yes(e, "restore", file, "--only", "cm/c").Exits(1).WroteNothing().Says("the backup has no ConfigMap c")
	yes(cluster.Private(t), "restore", file).Exits(1).WroteNothing().Says("is from another cluster")
	e.Unmoor("restore", "--list").OK().Says(file, "unmoor delete release/web")

	yes(e, "restore", e.File("windows.yaml", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))).OK()
	e.Present("configmap/a", "configmap/b")
}

// The file was written by unmoor delete namespace/format-1 --keep-data, at the commit of format 1.
func TestFirstFormat(t *testing.T) {
	e := cluster.Parallel(t).In("format-1")
	content, err := os.ReadFile("testdata/format-1.yaml")
	e.Check(err)
	file := e.File("backup.yaml", string(content))
	volume := regexp.MustCompile(`pvc-[-0-9a-f]{36}`).FindString(string(content))
	e.WrittenBy("unmoor").Apply(object("v1", "PersistentVolume", "name: "+volume, `spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  storageClassName: standard
  persistentVolumeReclaimPolicy: Retain
  csi: {driver: volumes.test.unmoor.dev, volumeHandle: vol-`+strings.TrimPrefix(volume, "pvc-")+`}
  claimRef: {namespace: format-1, name: data-db-0, uid: of-the-old-claim}`))
	e.Eventually("the volume to be Released", func() bool { return e.Field("pv/"+volume, "status", "phase") == "Released" })
	since := time.Now()

	yes(e, "restore", file).OK().Says("[backup-unchecked]")

	e.Present("statefulset/db", "configmap/settings", "service/web")
	wantBound(e, setClaim, "pv/"+volume)
	e.AwaitCondition("job/migrate", "Suspended", "True")
	wantNoPodSince(e, since, "migrate")
	yes(e, "restore", file).OK().WroteNothing()
	install(e, database, object("v1", "ConfigMap", "name: settings", "data: {other: new}"))
	if got := fmt.Sprint(e.Get("configmap/settings").Object["data"]); got != "map[other:new]" {
		t.Errorf("after the upgrade the data is %s", got)
	}
}

func TestRestoreOfAnObjectWithNoFields(t *testing.T) {
	e := cluster.Parallel(t)
	e.Kubectl("create", "configmap", "empty").OK()

	yes(e, "delete", "configmap/empty").OK().Follow("Restore").OK().Says("confirmed: 1 object").Omits("[made-again]")
}
