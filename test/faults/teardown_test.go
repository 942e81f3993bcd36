package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/argo"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/k3s"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

var teardowns = []flow{
	{"delete-operator", deleteOperator},
	{"delete-hooks", deleteHooks},
	{"delete-dependents", deleteDependents},
	{"delete-keeping-data", deleteKeepingData},
	{"delete-with-data", deleteWithData},
	{"delete-statefulset", deleteStatefulSet},
	{"delete-beside-hook", deleteBesideHook},
	{"delete-outside-data", deleteOutsideData},
	{"delete-crd", deleteCRD},
	{"delete-namespace", deleteNamespace},
	{"delete-helmrelease", deleteHelmRelease},
	{"delete-owned-data", deleteOwnedData},
	{"delete-helmchart", deleteHelmChart},
	{"delete-kustomization", deleteKustomization},
	{"delete-application", deleteApplication},
	{"delete-several", deleteSeveral},
	{"delete-all", deleteAll},
}

// delete is done when the namespace holds nothing but what Kubernetes put there, and what stays names.
func (s *stage) delete(args []string, stays ...string) {
	s.args = append([]string{"delete", "--yes"}, args...)
	s.check = func() {
		s.T.Helper()
		s.Present(stays...)
		s.Absent(s.outside...)
		const madeByKubernetes = 2
		if left := s.last; len(left) > len(stays)+madeByKubernetes*len(s.namespaces) {
			s.T.Errorf("want only %v left, got %q", stays, left)
		}
	}
}

// andCheck adds to what the flow checks.
func (s *stage) andCheck(more func()) {
	first := s.check
	s.check = func() { first(); more() }
}

func deleteOperator(s *stage) {
	op := operator.New(s.Env, operator.Options{CRDsDir: true, Widgets: map[string]operator.Spec{"a": {}}})
	// Helm can look for a new kind before discovery has it.
	definition, err := os.ReadFile(filepath.Join(op.Chart, "crds", "widgets.yaml"))
	s.Check(err)
	s.Apply(string(definition))
	s.Eventually("discovery to list Widgets", func() bool {
		_, lists, _ := s.Client.Discovery().ServerGroupsAndResources() // Only this group matters.
		return slices.ContainsFunc(lists, func(l *metav1.APIResourceList) bool {
			return l.GroupVersion == op.Group+"/v1" && len(l.APIResources) > 0
		})
	})
	op.Install(release, "--disable-openapi-validation")
	s.outside = []string{op.CRD, "clusterrole/" + op.Group, "clusterrolebinding/" + op.Group}
	s.delete([]string{"release/" + release, "--delete-crds"})
	s.andCheck(func() {
		if leaked := op.Provisioned(); len(leaked) > 0 {
			s.T.Errorf("the operator never cleaned up %v", leaked)
		}
	})
}

func deleteHooks(s *stage) {
	s.helm("install", release, s.ChartOf(settings,
		object("v1", "ServiceAccount", `name: tidy, annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: "-1"}`, ""),
		cluster.LingeringHookJob("before", "pre-delete"), cluster.HookJob("after", "post-delete")))
	s.delete([]string{"release/" + release})
	s.andCheck(func() {
		for _, job := range []string{"before", "after"} {
			if n := s.created("jobs", job); n != 1 {
				s.T.Errorf("the hook %q ran %d times", job, n)
			}
		}
	})
}

// deleteDependents has two generations of dependents that no manifest names, a kept object, and a kept history.
func deleteDependents(s *stage) {
	chart := s.ChartOf(settings, object("v1", "ConfigMap", "name: kept, annotations: {helm.sh/resource-policy: keep}", ""))
	s.helm("install", release, chart)
	s.helm("upgrade", release, chart)
	for _, pair := range [][2]string{{"settings", "child"}, {"child", "grandchild"}} {
		s.Apply(object("v1", "ConfigMap", fmt.Sprintf("name: %s, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s}]",
			pair[1], pair[0], s.Get("configmap/"+pair[0]).GetUID()), ""))
	}
	s.delete([]string{"release/" + release, "--keep-history"}, "configmap/kept", cluster.RecordRef(release, 1), cluster.RecordRef(release, 2))
	s.andCheck(func() { s.WantStatuses(release, "superseded uninstalled") })
}

const (
	claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	setClaim  = "pvc/data-db-0"
)

func database(whenDeleted string) string {
	return object("apps/v1", "StatefulSet", "name: db", fmt.Sprintf(`spec:
  selector: {matchLabels: {app: db}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: %s}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: example.test/db}]}
  volumeClaimTemplates: [{metadata: {name: data}, %s}]`, whenDeleted, claimSpec))
}

// installDatabase returns the TYPE/NAME of its volume.
func (s *stage) installDatabase(whenDeleted string, more ...string) string {
	s.helm("install", release, s.ChartOf(append(more, database(whenDeleted))...))
	s.AwaitReady("app=db", 1)
	return s.VolumeOf(setClaim)
}

// deleteKeepingData has a claim that would go with its StatefulSet.
func deleteKeepingData(s *stage) {
	s.installDatabase("Delete")
	s.Eventually("the set to own its claim", func() bool { return len(s.Get(setClaim).GetOwnerReferences()) > 0 })
	s.delete([]string{"release/" + release, "--keep-data"}, setClaim)
	s.andCheck(s.unharmed(setClaim))
}

// deleteWithData has a claim that nothing ties to the release once its StatefulSet has gone.
func deleteWithData(s *stage) {
	s.outside = []string{s.installDatabase("Retain")}
	s.delete([]string{"release/" + release, "--delete-data"})
}

// deleteStatefulSet has no record to hold a journal.
func deleteStatefulSet(s *stage) {
	s.Apply(database("Retain"))
	s.AwaitReady("app=db", 1)
	s.outside = []string{s.VolumeOf(setClaim)}
	s.delete([]string{"statefulset/db", "--delete-data"})
}

// deleteBesideHook has a claim that stays, and a hook that could delete it.
func deleteBesideHook(s *stage) {
	volume := s.installDatabase("Retain", cluster.HookJob("before", "pre-delete"))
	s.delete([]string{"release/" + release}, setClaim)
	s.andCheck(func() {
		if policy := s.Field(volume, "spec", "persistentVolumeReclaimPolicy"); policy != "Retain" {
			s.T.Errorf("the volume's reclaim policy is %s", policy)
		}
	})
}

// deleteOutsideData has a bucket that must have its opt-out whenever it is deleted.
func deleteOutsideData(s *stage) {
	group := s.Namespace + ".services.k8s.aws"
	s.Apply(cluster.CRD("Bucket", group) + object(group+"/v1", "Bucket", "name: logs", ""))
	s.outside = []string{"crd/buckets." + group}
	s.delete([]string{s.outside[0], "--keep-data"})
	s.andCheck(func() {
		optedOut := false
		for _, r := range s.History().Writes().Where(func(r *audit.Request) bool { return r.Group == group && r.Succeeded() }) {
			if r.Verb == "delete" && r.User != audit.HarnessUser && !optedOut {
				s.T.Errorf("%s came before the opt-out", r)
			}
			optedOut = optedOut && r.Verb != "create" || bytes.Contains(r.Body, []byte("retain"))
		}
	})
}

func deleteCRD(s *stage) {
	other := s.CreateNamespace(s.Namespace + "-b")
	thing := object(s.Group()+"/v1", "Thing", "name: a", "")
	s.Apply(cluster.CRD("Thing", s.Group()) + thing)
	other.Apply(thing)
	s.namespaces, s.outside = append(s.namespaces, other.Namespace), []string{"crd/things." + s.Group()}
	s.delete(s.outside)
}

// deleteNamespace has a release that reaches outside the namespace, and a volume that is to outlast it.
func deleteNamespace(s *stage) {
	s.helm("install", release, s.ChartOf(object("rbac.authorization.k8s.io/v1", "ClusterRole", "name: "+s.Namespace, "")))
	s.Apply(object("v1", "PersistentVolumeClaim", "name: data", claimSpec))
	volume := s.VolumeOf("pvc/data")
	s.outside, s.takesAll = []string{"namespace/" + s.Namespace, "clusterrole/" + s.Namespace}, true
	s.delete([]string{"namespace/" + s.Namespace, "--keep-data"})
	s.andCheck(func() {
		if policy := s.Field(volume, "spec", "persistentVolumeReclaimPolicy"); policy != "Retain" {
			s.T.Errorf("the volume's reclaim policy is %s", policy)
		}
	})
}

func deleteHelmRelease(s *stage) {
	fx := flux.Start(s.Env)
	fx.ReleaseFromRepository(release, s.ChartOf(settings))
	fx.AwaitReady(release)
	s.delete([]string{flux.Ref(release)}, "helmrepositories.source.toolkit.fluxcd.io/"+release)
}

// deleteOwnedData has a claim that is protected in the record, since Flux's own uninstall would delete it.
func deleteOwnedData(s *stage) {
	fx := flux.Start(s.Env)
	fx.ReleaseFromRepository(release, s.ChartOf(settings+object("v1", "PersistentVolumeClaim", "name: data", claimSpec)))
	fx.AwaitReady(release)
	s.delete([]string{flux.Ref(release), "--keep-data"}, "helmrepositories.source.toolkit.fluxcd.io/"+release, "pvc/data")
	s.andCheck(s.unharmed("pvc/data"))
}

func deleteHelmChart(s *stage) {
	k := k3s.Start(s.Env)
	k.Chart(release, s.ChartOf(settings))
	k.AwaitInstalled(release)
	s.outside = []string{"clusterrolebinding/helm-" + s.Namespace + "-" + release}
	s.delete([]string{k3s.Ref(release)})
}

func deleteSeveral(s *stage) {
	s.helm("install", release, s.ChartOf(settings))
	s.helm("install", "other", s.ChartOf(cluster.ConfigMap("others")))
	s.Apply(cluster.Deployment("loose") + cluster.ConfigMap("bystander"))
	s.AwaitReady("app=loose", 1)
	s.delete([]string{"release/" + release, "release/other", "deployment/loose"}, "configmap/bystander")
}

// deleteKustomization has a claim that Flux would prune.
func deleteKustomization(s *stage) {
	flux.StartKustomize(s.Env).Kustomize(release, settings+cluster.Claim("data"))
	s.VolumeOf("pvc/data")
	s.delete([]string{flux.KustomizationRef(release), "--keep-data"}, "ocirepositories.source.toolkit.fluxcd.io/"+release, "pvc/data")
	s.andCheck(s.unharmed("pvc/data"))
}

// deleteApplication has a claim that Argo CD's cascade would delete.
func deleteApplication(s *stage) {
	cd := argo.Start(s.Env)
	cd.Deploy(release, settings+cluster.Claim("data"))
	s.VolumeOf("pvc/data")
	s.delete([]string{cd.Ref(release), "-n", argo.Namespace, "--keep-data"}, "pvc/data")
	s.andCheck(s.unharmed("pvc/data"))
	s.andCheck(func() { cd.Home.Absent(cd.Ref(release)) })
}

// deleteAll empties a namespace in which one release provisions another's volume, and a third is under Flux.
func deleteAll(s *stage) {
	disks := s.Provisioner()
	s.helm("install", "disks", s.ChartOf(disks.Manifest))
	s.helm("install", release, s.ChartOf(disks.Claim("data"), cluster.Mounting(cluster.Deployment("db"), "data")))
	fx := flux.Start(s.Env)
	fx.ReleaseFromRepository("owned", s.ChartOf(settings))
	fx.AwaitReady("owned")
	s.AwaitReady("app=db", 1)
	s.outside = []string{s.VolumeOf("pvc/data"), "csidriver/" + disks.Driver, "storageclass/" + disks.Class, "clusterrolebinding/" + disks.Driver}
	s.delete([]string{"release", "--all", "--keep-going", "--delete-data"}, "helmrepositories.source.toolkit.fluxcd.io/owned")
}
