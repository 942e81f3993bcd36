// Package gitops_test has the scenarios of the managers that apply objects themselves: Flux's kustomize-controller, which
// is the real one, and Argo CD. They share one cluster, which has both.
package gitops_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/argo"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// scenario runs a subtest beside the others, in a namespace of its own.
func scenario(t *testing.T, name string, steps func(e *cluster.Env)) {
	t.Run(name, func(t *testing.T) { steps(cluster.Parallel(t)) })
}

// An owner is a Kustomization or an Application. Its Env is in the owner's namespace.
type owner struct {
	*cluster.Env
	ref string
	// commit replaces its source, and waits until the manager has looked at that.
	commit func(manifests string)
}

func kustomization(e *cluster.Env, name, manifests string, spec ...string) owner {
	e.T.Helper()
	fx := flux.StartKustomize(e)
	fx.Kustomize(name, manifests, spec...)
	return owner{e, flux.KustomizationRef(name), func(manifests string) {
		fx.Commit(name, e.Placed(manifests))
		fx.AwaitApplied(name)
	}}
}

func application(e *cluster.Env, name, manifests string, patches ...string) owner {
	e.T.Helper()
	cd := argo.Start(e)
	cd.Deploy(name, manifests, patches...)
	return owner{cd.Home, cd.Ref(name), func(manifests string) {
		cd.Commit(name, manifests)
		cd.Refresh(name)
		cd.Await(name, "done with its operation", func(app *unstructured.Unstructured) bool { return app.Object["operation"] == nil })
		cd.Refresh(name)
	}}
}

func (o owner) remove(exit int, flags ...string) report {
	o.T.Helper()
	return remove(o.Env, exit, append([]string{o.ref}, flags...)...)
}

func (o owner) why(exit int) report {
	o.T.Helper()
	return run(o.Env, exit, "why", o.ref)
}

// stall runs delete until it is held up by the ConfigMap gate, which has a finalizer, and then kills it.
func (o owner) stall(e *cluster.Env, flags ...string) {
	o.T.Helper()
	running := o.StartUnmoor(append([]string{"delete", "--yes", o.ref}, flags...)...)
	running.Await("the gate to be deleted", func() bool { return e.Get("configmap/gate").GetDeletionTimestamp() != nil })
	running.Kill()
}

func remove(e *cluster.Env, exit int, args ...string) report {
	e.T.Helper()
	return run(e, exit, append([]string{"delete", "--yes", "--timeout=90s"}, args...)...)
}

type finding struct {
	ID, Command string
	Causes      []finding
	text        string
}

func (f *finding) UnmarshalJSON(text []byte) error {
	type plain finding
	f.text = string(text)
	return json.Unmarshal(text, (*plain)(f))
}

// A report is the JSON of any command.
type report struct {
	*cluster.Result
	env      *cluster.Env
	findings []finding
}

func run(e *cluster.Env, exit int, args ...string) report {
	e.T.Helper()
	r := report{Result: e.Unmoor(append(args, "-o", "json")...).Exits(exit), env: e}
	var document struct {
		Findings, Notes, Refusals, Staying, Grounds []finding
		Diagnosis                                   struct{ Findings []finding }
		Operations, Releases                        []struct{ Refusals []finding }
	}
	r.JSON(&document)
	r.findings = slices.Concat(document.Findings, document.Notes, document.Refusals, document.Staying, document.Grounds, document.Diagnosis.Findings)
	for _, part := range slices.Concat(document.Operations, document.Releases) {
		r.findings = append(r.findings, part.Refusals...)
	}
	for i := 0; i < len(r.findings); i++ { // The list grows while it is walked.
		r.findings = append(r.findings, r.findings[i].Causes...)
	}
	if exit == 3 {
		r.WroteNothing()
	}
	return r
}

// has returns the first finding with an id and some texts.
func (r report) has(id string, texts ...string) finding {
	r.env.T.Helper()
	for _, f := range r.findings {
		if f.ID == id && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(f.text, text) }) {
			return f
		}
	}
	r.env.T.Fatalf("want a finding %s with %q from %s", id, texts, r.Result)
	return finding{}
}

// advisesOnlyTeardown fails the test if any command could set off a manager's own deletion.
func (r report) advisesOnlyTeardown() report {
	r.env.T.Helper()
	harmless := regexp.MustCompile(`^$|^unmoor (why|delete (application|kustomization))|^kubectl (logs|describe)|--dry-run$`)
	for _, f := range r.findings {
		if !harmless.MatchString(f.Command) {
			r.env.T.Errorf("%s advises %s", f.ID, f.Command)
		}
	}
	return r
}

// with adds to the metadata of one of the harness's manifests.
func with(manifest, metadata string) string {
	return strings.Replace(manifest, "metadata:\n", "metadata:\n  "+metadata+"\n", 1)
}

func annotated(manifest, annotation string) string {
	return with(manifest, "annotations: {"+annotation+"}")
}

func namespace(name string) string {
	return "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}\n"
}

func hold(e *cluster.Env, ref string) {
	e.T.Helper()
	e.Patch(ref, "metadata: {finalizers: [example.com/hold]}")
}

func letGo(e *cluster.Env, ref string) {
	e.T.Helper()
	e.Patch(ref, "metadata: {finalizers: null}")
}

// volumeOf waits until a claim is bound, and returns its volume's TYPE/NAME.
func volumeOf(e *cluster.Env, claim string) string {
	e.T.Helper()
	e.Eventually(claim+" to be bound", func() bool { return e.Exists(claim) && e.Field(claim, "status", "phase") == "Bound" })
	return "pv/" + e.Field(claim, "spec", "volumeName")
}

// copyOf plants a ConfigMap with the labels and annotations of another.
func copyOf(e *cluster.Env, original, name string) {
	e.T.Helper()
	live := e.Get(original)
	text, err := json.Marshal(metav1.ObjectMeta{Name: name, Labels: live.GetLabels(), Annotations: live.GetAnnotations()})
	e.Check(err)
	e.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: %s}", text))
}

// operatorOf returns an operator and its manifests, with its CRD.
func operatorOf(e *cluster.Env) (*operator.Operator, string) {
	e.T.Helper()
	op := operator.New(e, operator.Options{})
	return op, e.Helm("template", "op", op.Chart).OK().Stdout
}

func wantCleanedUp(e *cluster.Env, op *operator.Operator) {
	e.T.Helper()
	if leaked := op.Provisioned(); len(leaked) > 0 {
		e.T.Errorf("the operator never cleaned up %v", leaked)
	}
}
