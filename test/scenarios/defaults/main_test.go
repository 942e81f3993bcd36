// Package defaults_test holds unmoor, with no flag, to what it must never lose, leak or call gone.
package defaults_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// scenario runs a subtest beside the others, in a namespace of its own.
func scenario(t *testing.T, name string, steps func(e *cluster.Env)) {
	t.Run(name, func(t *testing.T) { steps(cluster.Parallel(t)) })
}

// install leaves out Helm's validation, which costs more than all the rest.
func install(e *cluster.Env, manifests ...string) {
	e.T.Helper()
	e.Helm("upgrade", "--install", "web", e.ChartOf(manifests...), "--disable-openapi-validation").OK()
}

func remove(e *cluster.Env, args ...string) *cluster.Result {
	e.T.Helper()
	return e.Unmoor(append([]string{"delete", "--yes", "--timeout=60s"}, args...)...)
}

// object returns a document of a kind such as "apps/v1 Deployment".
func object(kind, metadata, fields string) string {
	version, name, _ := strings.Cut(kind, " ")
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n", version, name, metadata, fields)
}

// define makes a CRD that takes any field, once for the cluster. Names is more of spec.names, and metadata of its metadata.
func define(e *cluster.Env, group, kind, scope, names, metadata string) {
	e.T.Helper()
	plural := strings.ToLower(kind) + "s"
	cluster.Once(e, plural+"."+group, func() bool {
		e.Apply(object("apiextensions.k8s.io/v1 CustomResourceDefinition",
			fmt.Sprintf("name: %s.%s, annotations: {api-approved.kubernetes.io: unapproved}, %s", plural, group, metadata),
			fmt.Sprintf(`spec: {group: %s, scope: %s, names: {kind: %s, plural: %s, %s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`,
				group, scope, kind, plural, names)))
		e.AwaitCondition("crd/"+plural+"."+group, "Established", "True")
		return true
	})
}

const setClaim = "pvc/data-db-0"

var database = object("apps/v1 StatefulSet", "name: db", `spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: example.test/db}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}`)

// volumeOf waits until a claim is bound, and returns its volume's TYPE/NAME.
func volumeOf(e *cluster.Env, claim string) string {
	e.T.Helper()
	e.Eventually(claim+" to be bound", func() bool { return e.Exists(claim) && e.Field(claim, "status", "phase") == "Bound" })
	return "pv/" + e.Field(claim, "spec", "volumeName")
}

func wantField(e *cluster.Env, ref, want string, path ...string) {
	e.T.Helper()
	if got := e.Field(ref, path...); got != want {
		e.T.Errorf("%s of %s is %q, want %q", strings.Join(path, "."), ref, got, want)
	}
}

type finding struct{ ID, Summary, Fix, Command string }

// scan returns the findings and the notes, by id.
func scan(e *cluster.Env, exit int, flags ...string) map[string]finding {
	e.T.Helper()
	var report struct{ Findings, Notes []finding }
	e.Unmoor(append([]string{"scan", "--older-than=0", "-o", "json"}, flags...)...).Exits(exit).JSON(&report)
	byID := map[string]finding{}
	for _, f := range slices.Concat(report.Findings, report.Notes) {
		byID[f.ID] = f
	}
	return byID
}
