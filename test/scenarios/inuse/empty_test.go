package inuse_test

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestEmptyCluster(t *testing.T) {
	e := cluster.Parallel(t)
	disks := e.Provisioner()
	install(e, "disks", disks.Manifest)
	install(e, "db", disks.Claim("data"), cluster.Mounting(cluster.Deployment("db"), "data"))
	install(e, "held", object("v1", "Service", "name: held, finalizers: ["+holder+"]", "spec: {type: LoadBalancer, ports: [{port: 80}]}"))
	install(e, "web", cluster.Deployment("web"), cluster.HookJob("tidy", "pre-delete"))
	install(e, "worker", cluster.Deployment("worker"))
	volume := e.VolumeOf("pvc/data")
	e.Patch("service/held", "status: {loadBalancer: {ingress: [{ip: 192.0.2.7}]}}", "status")

	run := remove(e, "release", "--all", "--keep-going", "--delete-data", "--timeout=30s").Exits(2)

	if lines := strings.Split(strings.TrimSpace(run.Stdout), "\n"); !strings.HasSuffix(lines[len(lines)-1], "/held  192.0.2.7") {
		t.Errorf("the report does not end with the load balancer:\n%s", run.Stdout)
	}
	for _, release := range []string{"disks", "db", "web", "worker"} {
		e.WantStatuses(release, "")
	}
	e.WantStatuses("held", "uninstalling")
	e.Absent(volume, "deployment/provisioner")

	letGo(e, "service/held")
	remove(e, "release", "--all").OK().Says("No load balancer and no volume is left for namespace " + e.Namespace)
	remove(e, "release", "--all").OK().WroteNothing().Says("Nothing to delete")
}

func TestStallStopsOnlyWhatItNeeds(t *testing.T) {
	e := cluster.Parallel(t)
	op := operator.New(e, operator.Options{CRDsDir: true})
	op.Install("op")
	install(e, "blocked", op.Widget("a", operator.Spec{BlockedBecause: "the bucket is not empty"}))
	install(e, "slow", cluster.Deployment("slow", cluster.NeverTerminates))
	install(e, "changing", object("v1", "ConfigMap", "name: gate, finalizers: ["+holder+"]", ""), cluster.ConfigMap("spared"), cluster.Deployment("web"))
	e.AwaitCondition(op.Ref("a"), "Ready", "True")
	e.AwaitReady("app=slow", 1)

	run := e.StartUnmoor("delete", "release", "--all", "--keep-going", "--yes", "--timeout=30s")

	// This release needs a new plan, which must not wait for the stalls to time out.
	run.Await("the gate to be deleted", func() bool { return e.Get("configmap/gate").GetDeletionTimestamp() != nil })
	e.Patch("configmap/spared", "metadata: {annotations: {helm.sh/resource-policy: keep}}")
	letGo(e, "configmap/gate")
	run.Wait().Exits(2).Says("[needed-by-stalled]", "Release "+e.Namespace+"/op", "the bucket is not empty", "slow-")
	e.WantStatuses("changing", "")
	e.WantStatuses("op", "deployed")
	e.Present("configmap/spared", "deployment/"+operator.Name)
}

func TestSelectors(t *testing.T) {
	e := cluster.Parallel(t)
	for _, name := range []string{"a", "b", "c"} {
		e.Helm("install", name, e.ChartOf(cluster.ConfigMap(name)), "--labels", "tier="+map[bool]string{true: "base", false: "apps"}[name == "c"]).OK()
	}
	neighbour := e.In(e.NewNamespace())
	install(neighbour, "a", cluster.ConfigMap("a"))

	for want, args := range map[string][]string{
		"-l is empty":           {"release", "-l", " "},
		"not a label selector":  {"release", "-l", "a b"},
		"types and no names":    {"release/a", "--all"},
		"-A needs":              {"release/a", "-A"},
		"--except needs":        {"release/a", "--except", "release/b"},
		"--except is empty":     {"release", "--all", "--except", ""},
		"which was not found":   {"release", "--all", "--except", "release/missing"},
		"it takes TYPE/NAME or": {"release", "--all", "--except", "b"},
	} {
		remove(e, args...).Exits(1).WroteNothing().Says(want)
	}

	remove(e, "release", "-l", "tier=apps", "--except", "configmap/b").OK().Says("Left out by --except")
	e.Absent("configmap/a")
	e.Present("configmap/b", "configmap/c")
	neighbour.Present("configmap/a")
}

func TestWhatIsLeftOutStaysWhole(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "vault", cluster.Claim("own"), object("apps/v1", "StatefulSet", "name: vault", `spec:
  selector: {matchLabels: {app: vault}}
  template: {metadata: {labels: {app: vault}}, spec: {containers: [{name: main, image: example.test/vault}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`))
	install(e, "names", cluster.Deployment("coredns"), cluster.Service("coredns"))
	install(e, "db", cluster.Claim("db"))
	e.Apply(cluster.Claim("loose") + cluster.Service("loose"))
	e.VolumeOf("pvc/data-vault-0")
	e.Scale("coredns", 0)

	remove(e, "release,pvc,service", "--all", "--except", "release/vault", "--except", e.VolumeOf("pvc/db"), "--delete-data").OK()
	remove(e, "service", "--all").OK().WroteNothing().Says("network plugin and DNS")

	e.Absent("pvc/loose", "service/loose")
	for _, ref := range []string{"pvc/own", "pvc/data-vault-0", "pvc/db", "service/coredns"} {
		if e.Get(ref).GetDeletionTimestamp() != nil {
			t.Errorf("%s is being deleted", ref)
		}
	}
}

func TestClaimOfAWorkloadWithNoPods(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "data", cluster.Claim("shared"))
	install(e, "keeper", cluster.Mounting(cluster.Deployment("keeper"), "shared"))
	e.Scale("keeper", 0)
	e.Eventually("the Pods to be gone", func() bool { return len(e.Pods("")) == 0 })

	remove(e, "release", "--all", "--except", "release/keeper", "--delete-data").Exits(3).WroteNothing().Says("[claim-used-by-other]", "Deployment "+e.Namespace+"/keeper")
}

func TestSelectionByStatusResumes(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "broken", object("v1", "ConfigMap", "name: gate, finalizers: ["+holder+"]", ""), cluster.ConfigMap("later"))
	install(e, "sound", cluster.ConfigMap("sound"))
	e.SetStatus("broken", "failed")
	first := e.StartUnmoor("delete", "release", "-l", "status=failed", "--yes")
	first.Await("the gate to be deleted", func() bool { return e.Get("configmap/gate").GetDeletionTimestamp() != nil })
	first.Kill()
	letGo(e, "configmap/gate")

	remove(e, "release", "-l", "status=failed").OK()

	e.WantStatuses("broken", "")
	e.WantStatuses("sound", "deployed")
}

// This runs the commands exactly as the manual gives them.
func TestEmptyingAsInTheManual(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t)
	system, shop, disks := e.In("kube-system"), e.In(e.NewNamespace()), e.Provisioner()
	install(system, "network", object("apps/v1", "DaemonSet", "name: agent", `spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, image: example.test/agent}], volumes: [{name: cni, hostPath: {path: /etc/cni/net.d}}]}`))
	install(system, "names", cluster.Deployment("coredns"))
	install(system, "aks-managed-addon", cluster.ConfigMap("addon"))
	install(e, "unmoor", strings.Replace(cluster.Deployment("unmoor"), "name: unmoor", "name: unmoor\n  labels: {app.kubernetes.io/name: unmoor}", 1))
	install(e, "vault", cluster.Claim("secrets"))
	install(e, "disks", disks.Manifest)
	fx := flux.Start(shop)
	fx.ReleaseFromRepository("shop", shop.ChartOf(disks.Claim("data"), cluster.Mounting(cluster.Deployment("db"), "data")))
	fx.AwaitReady("shop")
	flux.StartKustomize(shop).Kustomize("settings", cluster.ConfigMap("settings"))
	volume, kept := shop.VolumeOf("pvc/data"), e.VolumeOf("pvc/secrets")

	var said string
	for _, script := range e.Manual("docs/emptying.md") {
		said += e.Shell(script).OK().Stdout
	}

	for _, want := range []string{"kube-system: names, network", "kube-system/aks-managed-addon", "unmoor itself", e.Field(kept, "spec", "csi", "volumeHandle")} {
		if !strings.Contains(said, want) {
			t.Errorf("want %q in:\n%s", want, said)
		}
	}
	shop.Absent(volume, "configmap/settings", flux.Ref("shop"))
	e.Absent("deployment/provisioner")
	e.Present("deployment/unmoor", "pvc/secrets")
	system.Present("daemonset/agent", "deployment/coredns", "configmap/addon")
}

func TestExceptedReleaseKeepsItsInstancesOfAnothersCRD(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "crds", cluster.CRD("Thing", e.Group()))
	e.AwaitCondition("crd/things."+e.Group(), "Established", "True")
	install(e, "keeper", object(e.Group()+"/v1", "Thing", "name: kept", ""))

	remove(e, "release", "--all", "--except", "release/keeper", "--delete-foreign").OK().WroteNothing().Says("Left out by --except")

	e.Present("things." + e.Group() + "/kept")
}
