// Package argo runs Argo CD's application controller on a test cluster, as a Deployment in the namespace argocd.
//
// By default its program is a stand-in. ARGOCD=PATH runs that argocd binary instead, which is the authority. It then also
// needs git, redis-server and its own git-verify-wrapper.sh on PATH.
//
//	cd := argo.Start(e)
//	cd.Deploy("web", cluster.ConfigMap("a"))
//	cd.Home.Unmoor("delete", cd.Ref("web"), "--yes").OK()
package argo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

const (
	// Namespace holds the controller and the Applications.
	Namespace = "argocd"
	// Controller is the name of the Deployment, and the field manager of its writes to Applications.
	Controller = "argocd-application-controller"
	// Type is the type of an Application.
	Type = "applications.argoproj.io"
	// Cascade is the finalizer that makes Argo CD delete an Application's objects.
	Cascade = "resources-finalizer.argocd.argoproj.io"

	localServer = "https://kubernetes.default.svc"
	refreshKey  = "argocd.argoproj.io/refresh"
)

// Argo is one test's view of the controller. Its methods take short names, which it makes unique in the cluster.
type Argo struct {
	// Home is the Env in the namespace of the Applications.
	Home *cluster.Env
	env  *cluster.Env
}

// Start makes sure that Argo CD runs on the Env's cluster.
func Start(e *cluster.Env) *Argo {
	e.T.Helper()
	cluster.Once(e, "Argo CD", func() bool {
		// Argo CD writes the status with the rest of the object.
		crds := cluster.CRD("Application", "argoproj.io") + cluster.CRD("AppProject", "argoproj.io") + cluster.CRD("ApplicationSet", "argoproj.io")
		e.Apply(strings.NewReplacer("- name: v1", "- name: v1alpha1", "    subresources: {status: {}}\n", "").Replace(crds))
		home := e.CreateNamespace(Namespace)
		home.Apply(Project("default") + `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}, stringData: {server.secretkey: for-tests}}
`)
		if path := os.Getenv("ARGOCD"); path != "" {
			home.Controller(Controller, startReal(home, path))
		} else {
			home.Controller(Controller, standIn)
		}
		return true
	})
	return &Argo{Home: e.In(Namespace), env: e}
}

// Project is the manifest of an AppProject that allows everything.
func Project(name string) string {
	return fmt.Sprintf(`---
{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: %s, namespace: %s},
  spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}], clusterResourceWhitelist: [{group: "*", kind: "*"}]}}
`, name, Namespace)
}

// Name is an Application's name.
func (a *Argo) Name(name string) string { return a.env.Namespace + "-" + name }

// Ref is an Application's TYPE/NAME.
func (a *Argo) Ref(name string) string { return Type + "/" + a.Name(name) }

func (a *Argo) repository(name string) string { return filepath.Join(a.env.Home, "git", a.Name(name)) }

// Commit makes some manifests all that an Application's repository has. Objects that name no namespace are put in the Env's.
func (a *Argo) Commit(name, manifests string) {
	e := a.env
	e.T.Helper()
	e.File(filepath.Join("git", a.Name(name), "apps", "all.yaml"), e.Placed(manifests))
	if os.Getenv("ARGOCD") == "" {
		return
	}
	for _, args := range []string{"init --quiet", "add --all", "-c user.name=test -c user.email=test@example.test commit --quiet --allow-empty --message=change"} {
		if out, err := exec.Command("git", append([]string{"-C", a.repository(name)}, strings.Fields(args)...)...).CombinedOutput(); err != nil {
			e.T.Fatalf("git %s: %v\n%s", args, err, out)
		}
	}
}

// Manifest is that of an Application which cascades, syncs by itself and prunes. Each patch is a merge patch, as YAML.
func (a *Argo) Manifest(name string, patches ...string) string {
	a.env.T.Helper()
	app, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s, namespace: %s, finalizers: [%s]},
  spec: {project: default, source: {repoURL: %q, path: apps, targetRevision: HEAD}, destination: {server: %q, namespace: %s}, syncPolicy: {automated: {prune: true}}}}`,
		a.Name(name), Namespace, Cascade, "file://"+a.repository(name), localServer, a.env.Namespace))
	a.env.Check(err)
	for _, patch := range patches {
		change, err := yaml.YAMLToJSON([]byte(patch))
		a.env.Check(err)
		app, err = jsonpatch.MergePatch(app, change)
		a.env.Check(err)
	}
	return "---\n" + string(app) + "\n"
}

// Deploy commits some manifests, applies an Application of them, and waits until it is synced.
func (a *Argo) Deploy(name, manifests string, patches ...string) {
	a.env.T.Helper()
	a.Commit(name, manifests)
	a.Home.Apply(a.Manifest(name, patches...))
	a.AwaitSynced(name)
}

// Refresh makes Argo CD look at an Application and its repository, and waits until it has.
func (a *Argo) Refresh(name string) {
	a.env.T.Helper()
	answered := func(app *unstructured.Unstructured) bool { return app.GetAnnotations()[refreshKey] == "" }
	// Requests all look alike. The answer to an open one can be from before the last commit.
	a.Await(name, "done with an earlier refresh", answered)
	a.Home.Patch(a.Ref(name), "metadata: {annotations: {"+refreshKey+": normal}}")
	a.Await(name, "refreshed", answered)
}

// AwaitSynced waits until an Application is synced with the newest commit, and has no operation.
func (a *Argo) AwaitSynced(name string) {
	a.env.T.Helper()
	a.Home.AwaitPresent(a.Ref(name))
	a.Refresh(name)
	a.Await(name, "synced", func(app *unstructured.Unstructured) bool {
		return text(app, "status", "sync", "status") == "Synced" && app.Object["operation"] == nil
	})
}

// AwaitHook waits until an Application's operation waits for a hook.
func (a *Argo) AwaitHook(name string) {
	a.env.T.Helper()
	a.Await(name, "waiting for a hook", func(app *unstructured.Unstructured) bool {
		return app.Object["operation"] != nil && strings.Contains(text(app, "status", "operationState", "message"), "waiting for completion of hook")
	})
}

// Await waits until holds is true of an Application.
func (a *Argo) Await(name, what string, holds func(*unstructured.Unstructured) bool) {
	a.env.T.Helper()
	if !a.env.Poll(func() bool { return holds(a.Home.Get(a.Ref(name))) }) {
		log := a.Home.PodLog(a.Home.Pods("app=" + Controller)[0])
		a.env.T.Fatalf("%s never was %s: %v\n%s", a.Ref(name), what, a.Home.Get(a.Ref(name)).Object["status"], log[max(0, len(log)-2000):])
	}
}

// Hook is the manifest of a Job that Argo CD runs at an event, such as PreSync. See [cluster.HookJob].
func Hook(name, event string, podAnnotations ...string) string {
	return strings.Replace(cluster.HookJob(name, event, podAnnotations...), "helm.sh/hook", hookKey, 1)
}

func text(u *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(u.Object, path...)
	return value
}
