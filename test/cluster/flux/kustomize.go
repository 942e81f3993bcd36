package flux

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

const (
	// KustomizeController is the name of that controller's Deployment, and its field manager.
	KustomizeController = "kustomize-controller"
	// KustomizationType is the type of a Kustomization.
	KustomizationType = "kustomizations.kustomize.toolkit.fluxcd.io"
)

// KustomizationRef is a Kustomization's TYPE/NAME.
func KustomizationRef(name string) string { return KustomizationType + "/" + name }

// StartKustomize is [Start] that also runs the real kustomize-controller.
func StartKustomize(e *cluster.Env) *Flux {
	e.T.Helper()
	f := Start(e)
	cluster.Once(e, KustomizeController, func() bool {
		crd, err := binaries.KustomizationCRD()
		e.Check(err)
		sources := cluster.CRD("GitRepository", sourceGroup) + cluster.CRD("Bucket", sourceGroup) + cluster.CRD("ExternalArtifact", sourceGroup)
		e.Apply(string(crd) + strings.ReplaceAll(sources, "repositorys", "repositories"))
		e.In(Namespace).Controller(KustomizeController, func(ctx context.Context, container *node.Container) int {
			return e.Exec(ctx, container, binaries.KustomizeController, "--metrics-addr=0", "--health-addr=0", "--log-encoding=console",
				"--concurrent=16", "--requeue-dependency=1s", "--min-retry-delay=200ms")
		})
		return true
	})
	return f
}

// Commit makes some manifests the artifact of the OCIRepository name. A Kustomization of it then applies them.
func (f *Flux) Commit(name, manifests string) {
	f.env.T.Helper()
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	f.env.Check(files.AddFS(fstest.MapFS{"apps/all.yaml": {Data: []byte(manifests), Mode: 0o600}}))
	f.env.Check(errors.Join(files.Close(), zipped.Close()))
	f.publish("OCIRepository", name, archive.Bytes())
}

// Kustomization is the manifest of a Kustomization of the source of that name, which prunes unless spec says otherwise.
// Each of spec is one more field, as YAML.
func (f *Flux) Kustomization(name string, spec ...string) string {
	if !slices.ContainsFunc(spec, func(field string) bool { return strings.HasPrefix(field, "prune:") }) {
		spec = append(spec, "prune: true")
	}
	return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %[1]s, namespace: %[2]s},\n"+
		"  spec: {interval: 1h, path: ./apps, sourceRef: {kind: OCIRepository, name: %[1]s}, %[3]s}}\n", name, f.env.Namespace, strings.Join(spec, ", "))
}

// Kustomize commits some manifests, applies a Kustomization of them, and waits until Flux has applied them. Objects
// that name no namespace are put in the Env's.
func (f *Flux) Kustomize(name, manifests string, spec ...string) {
	f.env.T.Helper()
	f.Commit(name, f.env.Placed(manifests))
	f.env.Apply(f.Kustomization(name, spec...))
	f.AwaitApplied(name)
}

// AwaitApplied waits until a Kustomization is Ready with its source's newest artifact.
func (f *Flux) AwaitApplied(name string) {
	e, ref := f.env, KustomizationRef(name)
	e.T.Helper()
	e.AwaitPresent(ref)
	revision := e.Field("ocirepositories."+sourceGroup+"/"+name, "status", "artifact", "revision")
	if !e.Poll(func() bool {
		k := e.Get(ref)
		return field(k, "status", "lastAppliedRevision") == revision && cluster.Condition(k, "Ready").Status == "True"
	}) {
		e.T.Fatalf("%s never was applied: %+v", ref, cluster.Condition(e.Get(ref), "Ready"))
	}
}
