package standin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartloader "helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// SourceGroup is the API group of Flux's sources.
const SourceGroup = "source.toolkit.fluxcd.io"

const helmChartKind = "HelmChart"

func newSource(kind, namespace, name string) *unstructured.Unstructured {
	source := &unstructured.Unstructured{}
	source.SetAPIVersion(SourceGroup + "/v1")
	source.SetKind(kind)
	source.SetNamespace(namespace)
	source.SetName(name)
	return source
}

// sourceOf names the object whose artifact is the HelmRelease's chart.
func sourceOf(hr *helmv2.HelmRelease) *unstructured.Unstructured {
	if ref := hr.Spec.ChartRef; ref != nil {
		return newSource(ref.Kind, cmp.Or(ref.Namespace, hr.Namespace), ref.Name)
	}
	return newSource(helmChartKind, hr.Spec.Chart.GetNamespace(hr.Namespace), hr.GetHelmChartName())
}

func artifactField(source *unstructured.Unstructured, name string) string {
	value, _, _ := unstructured.NestedString(source.Object, "status", "artifact", name)
	return value
}

func (r *reconciler) usersOf(ctx context.Context, source client.Object) []ctrl.Request {
	var all helmv2.HelmReleaseList
	var users []ctrl.Request
	_ = r.cache.List(ctx, &all) // It fails only as the manager stops.
	for _, hr := range all.Items {
		if client.ObjectKeyFromObject(sourceOf(&hr)) == client.ObjectKeyFromObject(source) && source.GetDeletionTimestamp() == nil {
			users = append(users, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&hr)})
		}
	}
	return users
}

func (p *pass) applyHelmChart() error {
	template := p.hr.Spec.Chart
	if template == nil {
		return p.deleteHelmChart()
	}
	chart := sourceOf(p.hr)
	chart.SetLabels(originLabels{p.hr}.labels())
	chart.Object["spec"] = map[string]any{
		"chart": template.Spec.Chart, "version": template.Spec.Version, "interval": template.GetInterval(p.hr.Spec.Interval).Duration.String(),
		"sourceRef": map[string]any{"kind": template.Spec.SourceRef.Kind, "name": template.Spec.SourceRef.Name},
	}
	p.hr.Status.HelmChart = client.ObjectKeyFromObject(chart).String()
	return p.client.Apply(p.ctx, client.ApplyConfigurationFromUnstructured(chart), client.FieldOwner(Name), client.ForceOwnership)
}

func (p *pass) deleteHelmChart() error {
	if namespace, name := p.hr.Status.GetHelmChart(); name != "" {
		if err := client.IgnoreNotFound(p.client.Delete(p.ctx, newSource(helmChartKind, namespace, name))); err != nil {
			return err
		}
	}
	p.hr.Status.HelmChart = ""
	return nil
}

func (p *pass) loadChart() (*chartv2.Chart, error) {
	source := sourceOf(p.hr)
	if err := p.client.Get(p.ctx, client.ObjectKeyFromObject(source), source); err != nil {
		return nil, fmt.Errorf("could not get Source object: %w", err)
	}
	if artifactField(source, "url") == "" {
		return nil, errWaiting
	}
	response, err := http.Get(artifactField(source, "url"))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	chart, err := chartloader.LoadArchive(response.Body)
	if err == nil && source.GetKind() != helmChartKind { // New content is a new version, also under the old number.
		chart.Metadata.Version += fmt.Sprintf("+%.12s", strings.TrimPrefix(artifactField(source, "digest"), "sha256:"))
	}
	return chart, err
}

// originLabels is the post-renderer that names the HelmRelease on each object.
type originLabels struct{ hr *helmv2.HelmRelease }

func (o originLabels) labels() map[string]string {
	return map[string]string{helmv2.GroupVersion.Group + "/name": o.hr.Name, helmv2.GroupVersion.Group + "/namespace": o.hr.Namespace}
}

func (o originLabels) Run(manifests *bytes.Buffer) (*bytes.Buffer, error) {
	objects, err := kio.FromBytes(manifests.Bytes())
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		for _, key := range slices.Sorted(maps.Keys(o.labels())) {
			if err := object.PipeE(yaml.SetLabel(key, o.labels()[key])); err != nil {
				return nil, err
			}
		}
	}
	text, err := kio.StringAll(objects)
	return bytes.NewBufferString(text), err
}
