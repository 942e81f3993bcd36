// Package diagnosis_test holds why, scan and unblock to real blockages on a real control plane.
package diagnosis_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// held is a finalizer that nothing serves.
const held = "held.example.org/cleanup"

type ref struct{ Kind, Namespace, Name string }

type finding struct {
	ID, Summary, Fix, Command, Caution string
	Object                             ref
	Objects                            []ref
	Evidence                           []string
	Causes                             []finding
}

// diagnosis is the JSON of why or scan, or the part of another command's that has the same form.
type diagnosis struct {
	State      string
	Findings   []finding
	BlindSpots []struct {
		Reason string
		Unseen []string
	}

	e   *cluster.Env
	run *cluster.Result
}

func diagnose(e *cluster.Env, exit int, args ...string) diagnosis {
	e.T.Helper()
	d := diagnosis{e: e, run: e.Unmoor(append(args, "-o", "json")...).Exits(exit).WroteNothing()}
	d.run.JSON(&d)
	return d
}

// why expects its target to be stuck.
func why(e *cluster.Env, target string) diagnosis {
	e.T.Helper()
	return diagnose(e, 2, "why", target)
}

// scan expects findings, however young.
func scan(e *cluster.Env, flags ...string) diagnosis {
	e.T.Helper()
	return diagnose(e, 2, append([]string{"scan", "--older-than=0"}, flags...)...)
}

// shortfall returns the diagnosis that ends a delete or a wait.
func shortfall(e *cluster.Env, args ...string) diagnosis {
	e.T.Helper()
	var document struct{ Diagnosis diagnosis }
	run := e.Unmoor(append(args, "-o", "json")...).Exits(2)
	run.JSON(&document)
	document.Diagnosis.e, document.Diagnosis.run = e, run
	return document.Diagnosis
}

func (d diagnosis) all(id string) []finding {
	var found []finding
	for queue := slices.Clone(d.Findings); len(queue) > 0; queue = queue[1:] {
		if queue = append(queue, queue[0].Causes...); queue[0].ID == id {
			found = append(found, queue[0])
		}
	}
	return found
}

// has returns a finding with the id whose own text has all the words, and stops the test if there is none.
func (d diagnosis) has(id string, words ...string) finding {
	d.e.T.Helper()
	for _, f := range d.all(id) {
		text := fmt.Sprint(f.Summary, f.Evidence, f.Objects, f.Fix, f.Command, f.Caution)
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			return f
		}
	}
	d.e.T.Fatalf("want a finding %s with %q from %s", id, words, d.run)
	return finding{}
}

func (d diagnosis) lacks(ids ...string) diagnosis {
	d.e.T.Helper()
	for _, id := range ids {
		if len(d.all(id)) > 0 {
			d.e.T.Errorf("want no finding %s from %s", id, d.run)
		}
	}
	return d
}

// previewAndUnblock follows the advice for a controller that is unknown, and then does what that has shown.
func previewAndUnblock(e *cluster.Env, f finding) {
	e.T.Helper()
	e.Follow("PreviewUnblock", f.Command).OK().WroteNothing()
	e.Follow("Unblock", strings.Replace(f.Command, " --dry-run", "", 1)).OK()
}

// heldConfigMap is the manifest of a ConfigMap with finalizers.
func heldConfigMap(name string, finalizers ...string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, finalizers: [%s]}}\n", name, strings.Join(finalizers, ", "))
}

// installOperator installs the stand-in operator as release "op", and gives it Widgets in another namespace.
// Tests that do so are not parallel: every copy has one name, so one that is half uninstalled is a suspect for the others.
func installOperator(e *cluster.Env, options operator.Options, widgets ...string) (*operator.Operator, *cluster.Env) {
	e.T.Helper()
	op := operator.New(e, options)
	op.Install("op")
	team := e.In(e.NewNamespace())
	for _, name := range widgets {
		op.Create(team, name, operator.Spec{})
	}
	return op, team
}

// keptCRD is a chart file that makes Helm leave the operator's CRD behind, as most charts do.
var keptCRD = map[string]string{
	"templates/crd.yaml": `{{ .Files.Get "files/crd.yaml" | replace "GROUP" .Values.group | replace "metadata:" "metadata:\n  annotations: {helm.sh/resource-policy: keep}" }}`,
}

func uninstallOperator(e *cluster.Env) {
	e.T.Helper()
	e.Helm("uninstall", "op").OK()
	awaitNoOperator(e)
}

func awaitNoOperator(e *cluster.Env) {
	e.T.Helper()
	e.Eventually("the operator's Pods to go", func() bool { return len(e.Pods(operator.Selector)) == 0 })
}
