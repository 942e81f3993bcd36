// Package cluster gives tests, benchmarks and the demo a real Kubernetes control
// plane on loopback, and runs the real helm, kubectl and unmoor against it.
//
// A whole test:
//
//	func TestMain(m *testing.M) { cluster.Main(m) }
//
//	func TestPendingUpgrade(t *testing.T) {
//		e := cluster.Parallel(t) // a fresh namespace, the default for all that follows
//		chart := e.ChartOf(cluster.Deployment("web"))
//		e.Helm("install", "web", chart, "--wait").OK()
//		e.KillHelm("pending-upgrade", "upgrade", "web", chart)
//
//		run := e.Unmoor("recover", "release/web", "--yes", "--assume-dead").OK()
//
//		if writes := run.Writes(); len(writes) != 1 {
//			t.Errorf("want one write, got:\n%s", writes)
//		}
//		e.Helm("upgrade", "web", chart).OK()
//		e.Present("deployment/web")
//	}
//
// An [Env] is one test's view of a cluster, and its methods fail the test on an error.
// Objects are named as for kubectl: "deploy/web", "widgets.example.com/a". Cluster-scoped
// objects and API groups are shared, so put [Env.Namespace] in their names. A test that
// breaks the whole cluster (a dead APIService or converter), or looks at all of it, takes
// [Private]. Outside a test, use [Start] and [Script].
//
// Every run of unmoor is held to the rules of package invariants. Pods of an image whose
// repository ends in "unmoor" run the same binary, and [Env.Program] gives any other image
// something to do. Packages operator, flux and k3s add those controllers.
//
// The stand-in for Flux's helm-controller has no Helm tests, valuesFrom, drift detection, post-renderers, Events or
// status.inventory. The one for Argo CD tracks by annotation only, has no waves or health, and syncs only on a refresh;
// its CRDs have no schema. kustomize-controller and k3s's controller are real; k3s's charts come from chartContent only.
// Package chart installs unmoor itself, which acts on the whole cluster, so tests that stop it are serial.
//
// To wedge a release, use [Env.KillHelm], [Env.KillHelmInHook], [Env.SetStatus] or [Env.EditRecord]. [Env.Plant] makes
// any write to an object fail the test. [Env.Follow] runs a suggested command as printed, beside another tenant's
// objects; a unit test fails if no scenario follows some command of package advice. [Env.As] limits rights,
// [Env.WithProxy] injects faults, and [Env.DeadWebhook] and [Env.DeadAPIService] block writes and discovery.
// Wait with [Env.Eventually] and the Await methods: the linter forbids sleeping.
//
// Package node says how Pods, Services and volumes behave and how to steer them.
// Package audit describes the history of requests.
//
// Three delays are built into Kubernetes: a deleted namespace waits 5 s before it is
// emptied; creating a custom resource takes 2 s while its CRD is under 5 s old; and the
// garbage collector learns of a new CRD within 30 s, or at [Env.NoticeCRDs].
package cluster
