package flux

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func parse(t *testing.T, body string) manager.Owner {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, " + body + "}"))
	if err != nil {
		t.Fatal(err)
	}
	u := &unstructured.Unstructured{}
	if err := u.UnmarshalJSON(raw); err != nil {
		t.Fatal(err)
	}
	u.SetNamespace("shop")
	u.SetName("web")
	o, err := Parse(u)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestReleaseIdentity(t *testing.T) {
	for body, want := range map[string]string{
		"spec: {}":                      "web in shop, stored in shop",
		"spec: {releaseName: site}":     "site in shop, stored in shop",
		"spec: {targetNamespace: prod}": "prod-web in prod, stored in shop",
		"spec: {targetNamespace: prod, releaseName: site, storageNamespace: vault}": "site in prod, stored in vault",
		// The hash is the one in Flux's own documentation.
		"spec: {releaseName: a-very-lengthy-target-namespace-with-a-nice-object-name}": "a-very-lengthy-target-namespace-with-a-n-97af5d7f41f3 in shop, stored in shop",
		"spec: {releaseName: new, storageNamespace: b}, status: {storageNamespace: a, history: " +
			"[{name: older, namespace: x, version: 1}, {name: old, namespace: prod, version: 2}]}": "old in prod, stored in a",
	} {
		o := parse(t, body)
		if got := o.ReleaseName + " in " + o.TargetNamespace + ", stored in " + o.StorageNamespace; got != want {
			t.Errorf("%s: the release is %s, want %s", body, got, want)
		}
	}
}

func TestUninstallRisk(t *testing.T) {
	const upgraded = ", status: {lastAttemptedReleaseAction: upgrade}"
	const (
		renamed = "chart: {spec: {chart: valkey, sourceRef: {kind: HelmRepository}}}"
		ofRedis = ", metadata: {generation: 2}, status: {storageNamespace: shop, history: [{name: web, namespace: shop, chartName: redis}], lastAttemptedGeneration: "
	)
	for _, c := range []struct{ body, next, install string }{
		{"spec: {" + renamed + "}" + ofRedis + "1}", "spec.chart.spec.chart", "spec.chart.spec.chart"},
		{"spec: {" + renamed + "}" + ofRedis + "2}", "", ""},
		{"spec: {upgrade: {chartNameChangeStrategy: InPlaceUpdate}, " + renamed + "}" + ofRedis + "1}", "", ""},
		{"spec: {chart: {spec: {chart: deploy, sourceRef: {kind: GitRepository}}}}" + ofRedis + "1}", "", ""},
		{"spec: {}", "", ""},
		{"spec: {install: {remediation: {retries: 3}}}", "spec.install.remediation.retries is 3", "spec.install.remediation.retries is 3"},
		{"spec: {install: {remediation: {retries: -1}}}" + upgraded, "", "spec.install.remediation.retries is -1"},
		{"spec: {install: {remediation: {remediateLastFailure: true}}}", "remediateLastFailure", "remediateLastFailure"},
		{"spec: {install: {strategy: {name: RetryOnFailure}, remediation: {retries: 3}}}", "", ""},
		{"spec: {upgrade: {remediation: {retries: 3}}}" + upgraded, "", ""},
		{"spec: {upgrade: {remediation: {strategy: uninstall}}}" + upgraded, "", ""},
		{"spec: {upgrade: {remediation: {strategy: uninstall, retries: 1}}}", "spec.upgrade.remediation.retries is 1", "spec.upgrade"},
		{"spec: {releaseName: new}, status: {storageNamespace: shop, history: [{name: web, namespace: shop}]}", "spec.releaseName", "spec.releaseName"},
		{"spec: {}, status: {storageNamespace: shop, history: [{name: web, namespace: shop}]}", "", ""},
	} {
		o := parse(t, c.body)
		for _, pair := range [][2]string{{o.UninstallRisk, c.next}, {o.InstallRisk, c.install}} {
			if got, want := pair[0], pair[1]; (got == "") != (want == "") || !strings.Contains(got, want) {
				t.Errorf("%s: a risk is %q, want %q", c.body, got, want)
			}
		}
	}
}

func TestFacts(t *testing.T) {
	o := parse(t, `
metadata: {finalizers: [finalizers.fluxcd.io], managedFields: [
  {manager: flux, fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:suspend": {}}}},
  {manager: kubectl, fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:timeout": {}}}}]},
spec: {suspend: true, timeout: 1m, upgrade: {timeout: 9m}, install: {timeout: 99999999999h}, serviceAccountName: tenant,
  kubeConfig: {secretRef: {name: edge}}, dependsOn: [{name: db}, {name: dns, namespace: infra}],
  chart: {spec: {sourceRef: {namespace: sources}}}, uninstall: {keepHistory: true, deletionPropagation: orphan}},
status: {helmChart: sources/shop-web, lastHandledReconcileAt: t1, conditions: [{type: Stalled, status: "True", reason: RetriesExceeded}]}`)
	want := manager.Owner{
		Meta: o.Meta, Manager: Manager{}, Signs: true, ReleaseName: "web", StorageNamespace: "shop", TargetNamespace: "shop", Driver: "secret",
		Remote: true, KubeConfig: manager.SecretKey{Name: "edge"}, ServiceAccount: "tenant",
		Suspended: true, SuspendedBy: []string{"flux"}, Timeout: 9 * time.Minute, PolicyFrom: o.Ref,
		DependsOn: []object.Ref{object.NewRef(object.HelmRelease, "shop", "db"), object.NewRef(object.HelmRelease, "infra", "dns")},
		Uninstall: manager.Uninstall{KeepHistory: true, Propagation: "Orphan"},
		Stalled:   manager.Condition{True: true, Reason: "RetriesExceeded"}, HandledToken: "t1", Finalizer: true,
		Belongings: []object.Ref{object.NewRef(object.SourceChart, "sources", "shop-web")},
	}
	if diff := cmp.Diff(want, o); diff != "" {
		t.Error(diff)
	}
	if o.Manages(o.Release()) {
		t.Error("a remote owner manages the local release of the same name")
	}
}

func TestFluxBefore22IsTooOld(t *testing.T) {
	for version, old := range map[string]bool{"v2beta1": true, "v2beta2": false, "v2": false} {
		u := &unstructured.Unstructured{}
		u.SetGroupVersionKind(object.HelmRelease.WithVersion(version))
		if o, err := Parse(u); err != nil || (len(manager.TooOldRefusals(o)) > 0) != old {
			t.Errorf("%s: got %q and the error %v", version, o.TooOld, err)
		}
	}
}

func TestRemotesOfTwoConfigMapsAreTwoClusters(t *testing.T) {
	remote := func(uid types.UID, configMap string) manager.Owner {
		o := parse(t, "spec: {kubeConfig: {configMapRef: {name: "+configMap+"}}}")
		o.UID = uid
		return o
	}
	east := remote("a", "east")
	if remote("b", "west").Supplants(east) || !remote("b", "east").Supplants(east) {
		t.Error("want one release only where the ConfigMap is the same")
	}
}
