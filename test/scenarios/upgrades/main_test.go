// Package upgrades has the scenarios of check, and of why on a failed upgrade. Each compares them with a real upgrade.
package upgrades

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// release is the release "web", and the Helm that deploys it.
type release struct {
	*cluster.Env
	helm func(args ...string) *cluster.Result
}

func helm4(e *cluster.Env) release { return release{e, e.Helm} }

// onBothHelms runs a scenario with Helm 4, which applies on the server, and with Helm 3, which sends patches.
func onBothHelms(t *testing.T, steps func(r release)) {
	t.Helper()
	t.Parallel()
	t.Run("helm 4", func(t *testing.T) { steps(helm4(cluster.Parallel(t))) })
	t.Run("helm 3", func(t *testing.T) {
		e := cluster.Parallel(t)
		steps(release{e, e.Helm3})
	})
}

func (r release) upgrade(chart string, flags ...string) *cluster.Result {
	r.T.Helper()
	return r.helm(append([]string{"upgrade", "--install", "web", chart, "--disable-openapi-validation"}, flags...)...)
}

func (r release) install(manifests ...string) {
	r.T.Helper()
	r.upgrade(r.ChartOf(manifests...)).OK()
}

func (r release) template(chart string) string {
	r.T.Helper()
	return r.helm("template", "web", chart, "--include-crds").OK().Stdout
}

func (r release) check(exit int, chart string, flags ...string) report {
	r.T.Helper()
	return r.checkInput(exit, r.template(chart), flags...)
}

func (r release) checkInput(exit int, input string, flags ...string) report {
	r.T.Helper()
	return run(r.WithStdin(input), exit, append([]string{"check", "release/web", "-f", "-"}, flags...)...)
}

// rejected requires that check foretells a finding, that the upgrade fails, and that why then has the same finding.
func (r release) rejected(chart, id string, texts ...string) finding {
	r.T.Helper()
	r.check(2, chart).has(id, texts...)
	r.upgrade(chart).Exits(1)
	return run(r.Env, 2, "why", "release/web").has(id, texts...)
}

// accepted requires that check finds nothing, and that the upgrade works.
func (r release) accepted(chart string) report {
	r.T.Helper()
	checked := r.check(0, chart)
	r.upgrade(chart).OK()
	return checked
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

type report struct {
	*cluster.Result
	t               cluster.T
	Findings, Notes []finding
	Hint            finding
}

func run(e *cluster.Env, exit int, args ...string) report {
	e.T.Helper()
	r := report{Result: e.Unmoor(append(args, "-o", "json")...).Exits(exit).WroteNothing(), t: e.T}
	var document struct {
		Findings, Notes []finding
		Hint            finding
	}
	r.JSON(&document)
	r.Findings, r.Notes, r.Hint = document.Findings, document.Notes, document.Hint
	return r
}

// has returns the first finding, note or cause with an id and some texts.
func (r report) has(id string, texts ...string) finding {
	r.t.Helper()
	for queue := slices.Concat(r.Findings, r.Notes); len(queue) > 0; queue = append(queue[1:], queue[0].Causes...) {
		if f := queue[0]; f.ID == id && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(f.text, text) }) {
			return f
		}
	}
	r.t.Fatalf("want a finding %s with %q from %s", id, texts, r.Result)
	return finding{}
}

func object(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n", apiVersion, kind, metadata, rest)
}

func annotated(manifest, annotation string) string {
	return strings.Replace(manifest, "metadata:\n", "metadata:\n  annotations: {"+annotation+"}\n", 1)
}

// set is a StatefulSet "db" with one replica, whose deletion deletes its claim data-db-0.
func set(changes ...string) string {
	return strings.NewReplacer(changes...).Replace(object("apps/v1", "StatefulSet", "name: db", `spec:
  replicas: 1
  serviceName: db
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: main, image: example.test/db}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`))
}

var settings = cluster.ConfigMap("settings")
