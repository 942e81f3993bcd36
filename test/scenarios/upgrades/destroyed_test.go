package upgrades

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestClaimIsRenamed(t *testing.T) {
	onBothHelms(t, func(r release) {
		capital := annotated(cluster.Claim("capital"), "helm.sh/resource-policy: Keep")
		r.install(settings, cluster.Claim("data"), annotated(cluster.Claim("kept"), "helm.sh/resource-policy: keep"), capital)
		next := r.ChartOf(cluster.Claim("data-v2"))

		checked := r.check(2, next)

		checked.has("destroys-data", `"capital"`, "exactly")
		if len(checked.Findings) != 2 {
			r.T.Errorf("want no finding on the kept claim or the ConfigMap, from %s", checked.Result)
		}
		r.Follow("Keep", checked.has("destroys-data", `"data"`, "1Gi").Command).OK()
		r.check(0, next, "--allow", "destroys-data").Says(`"allowed"`, `"settings"`)
		r.upgrade(next).OK()
		r.AwaitAbsent("pvc/capital", "configmap/settings")
		r.Present("pvc/data", "pvc/kept")
	})
}

func TestCRDIsDropped(t *testing.T) {
	onBothHelms(t, func(r release) {
		r.install(settings, cluster.CRD("Gear", r.Group()), cluster.CRD("Unused", r.Group()))
		r.AwaitCondition("crd/gears."+r.Group(), "Established", "True")
		team := r.In(r.NewNamespace())
		team.Apply(object(r.Group()+"/v1", "Gear", "name: theirs", ""))
		next := r.ChartOf(settings)

		r.Follow("Keep", r.check(2, next).has("destroys-objects", "theirs", team.Namespace).Command).OK()

		r.accepted(next)
		team.Present("gears." + r.Group() + "/theirs")
		r.AwaitAbsent("crd/unuseds." + r.Group())
	})
}

func TestNamespaceIsDropped(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	inner := r.In(r.Namespace + "-inner")
	chart := r.ChartOf(settings, object("v1", "Namespace", "name: "+inner.Namespace, ""), inner.Placed(cluster.ConfigMap("own")))
	r.check(4, chart).Says("it needs Namespace " + inner.Namespace)
	r.upgrade(chart).OK()
	r.check(0, r.ChartOf(settings))
	inner.Apply(cluster.ConfigMap("theirs") + cluster.Claim("data"))

	checked := r.check(2, r.ChartOf(settings))

	checked.has("destroys-objects", "theirs")
	checked.has("destroys-data", "data")
}

func TestClaimsOfStatefulSets(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(settings, set("replicas: 1", "replicas: 2"))
	r.AwaitReady("app=db", 2)

	r.check(2, r.ChartOf(settings)).has("destroys-data", "data-db-0", "data-db-1")
	r.check(2, r.ChartOf(settings, set())).has("destroys-data", "data-db-1", "whenScaled")
	r.check(2, r.ChartOf(settings, set("  replicas: 1\n", ""))).has("destroys-data", "data-db-1")

	r.accepted(r.ChartOf(settings, set("Delete,", "Retain,", "Scaled: Delete", "Scaled: Retain")))
	r.Eventually("the claim to have no owner", func() bool { return len(r.Get("pvc/data-db-0").GetOwnerReferences()) == 0 })
	r.accepted(r.ChartOf(settings, cluster.Deployment("web"))).has("claims-left", "data-db-0")
	r.Present("pvc/data-db-0", "pvc/data-db-1")
}

func TestClaimIsAHook(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	chart := r.ChartOf(settings, annotated(cluster.Claim("data"), `helm.sh/hook: "pre-install,pre-upgrade"`), cluster.HookJob("test", "test"))
	r.accepted(chart)

	r.check(2, chart).has("destroys-data", "is a hook")
	r.checkInput(4, r.helm("template", "web", chart, "--no-hooks").OK().Stdout).has("input-may-be-cut")
}

func TestOperatorIsDropped(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	op := operator.New(r.Env, operator.Options{Widgets: map[string]operator.Spec{"own": {}}, CRDsDir: true})
	op.Install("web")
	r.AwaitCondition(op.Ref("own"), "Ready", "True")
	documents := strings.SplitAfter(r.helm("get", "manifest", "web").OK().Stdout, "\n---")
	without := func(kind string) (manifest string) {
		for _, document := range documents {
			if !strings.Contains(document, "kind: "+kind+"\n") {
				manifest += document
			}
		}
		return manifest
	}

	r.checkInput(0, without("Widget"))
	r.checkInput(2, without("Deployment")).has("operator-dropped", operator.Name, "own")
}

func TestCRDFolderIsSkipped(t *testing.T) {
	onBothHelms(t, func(r release) {
		crd := cluster.CRD("Gear", r.Group())
		changed := strings.Replace(crd, "type: object,", "type: object, properties: {teeth: {type: string}},", 1)
		chart := func(crd string) string {
			return r.Chart(map[string]string{"crds/gear.yaml": crd, "templates/all.yaml": settings + object(r.Group()+"/v1", "Gear", "name: own", "")})
		}
		r.check(4, chart(crd)).Says("it needs CustomResourceDefinition")
		// Helm can look for a new kind before discovery has it.
		r.Eventually("the install", func() bool { return r.upgrade(chart(crd)).Code == 0 })
		r.accepted(chart(crd))

		r.check(2, chart(changed)).has("crd-skipped", "gears")
		r.checkInput(2, r.upgrade(chart(changed), "--dry-run=server", "-o", "json").OK().Stdout).has("crd-skipped", "gears")

		r.Apply(changed)
		r.accepted(chart(changed))
	})
}

func TestFailureHasSavedData(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(set(), cluster.Claim("data"))
	r.upgrade(r.ChartOf(set("serviceName: db", "serviceName: store"))).Exits(1)

	explained := run(r.Env, 2, "why", "release/web")

	explained.has("field-immutable", "spec.serviceName", "fix destroys-data first")
	explained.has("destroys-data", `"data"`)
}

func TestRollbackWouldScaleDown(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(set())
	r.upgrade(r.ChartOf(set("replicas: 1", "replicas: 2"), cluster.HookJob("Bad_Name", "post-upgrade"))).Exits(1)
	r.AwaitPresent("pvc/data-db-1")

	r.Unmoor("recover", "release/web", "--strategy=rollback", "--yes").Exits(3).WroteNothing().Says("[rollback-destroys-data]", "data-db-1")
}

func TestSetAdoptsPodsThatItHasNoReplicasFor(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(set("replicas: 1", "replicas: 2"))
	r.AwaitReady("app=db", 2)
	smaller := r.ChartOf(set("1Gi", "2Gi"))
	if advised := r.check(2, smaller).has("field-immutable").Command; advised != "" {
		t.Errorf("%s would lose data-db-1", advised)
	}

	r.Kubectl("delete", "statefulset/db", "--cascade=orphan").OK()

	r.check(2, smaller).has("destroys-data", "data-db-1")
	r.accepted(r.ChartOf(set("1Gi", "2Gi", "replicas: 1", "replicas: 2")))
}

func TestRollbackMakesASetThatAdoptsPods(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(set())
	r.upgrade(r.ChartOf(set("replicas: 1", "replicas: 2"), cluster.HookJob("Bad_Name", "post-upgrade"))).Exits(1)
	r.AwaitReady("app=db", 2)
	r.Kubectl("delete", "statefulset/db", "--cascade=orphan").OK()

	r.Unmoor("recover", "release/web", "--strategy=rollback", "--yes").Exits(3).WroteNothing().Says("[rollback-destroys-data]", "data-db-1")
}

func TestRollbackMakesAClaimAgain(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(settings, cluster.Claim("data"))
	r.upgrade(r.ChartOf(settings, cluster.HookJob("Bad_Name", "post-upgrade"))).Exits(1)
	r.AwaitAbsent("pvc/data")

	r.Unmoor("recover", "release/web", "--strategy=rollback", "--dry-run").OK().Says("[rollback-lacks-data]")
}
