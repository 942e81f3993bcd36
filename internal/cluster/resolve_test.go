package cluster_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
)

func TestResolve(t *testing.T) {
	kind := func(group, name string, short ...string) cluster.Kind {
		return cluster.Kind{
			GroupKind: schema.GroupKind{Group: group, Kind: name}, Version: "v1", Versions: []string{"v1"},
			Resource: strings.ToLower(name) + "s", ShortNames: short,
		}
	}
	apis := cluster.NewAPIs([]cluster.Kind{
		kind("", "Service", "svc"), kind("apps", "Deployment", "deploy"), kind("serving.knative.dev", "Service"),
		kind("helm.cattle.io", "HelmChart"), kind("source.toolkit.fluxcd.io", "HelmChart"),
	}, "metrics.k8s.io")
	for typ, want := range map[string]string{
		"DEPLOY":                   "deployments.apps",
		"deployments.v1.apps":      "deployments.apps",
		"service":                  "services",
		"service.serving":          "services.serving.knative.dev",
		"helmchart.helm.cattle.io": "helmcharts.helm.cattle.io",
		"helmchart":                `the type "helmchart" is ambiguous; use one of helmcharts.helm.cattle.io, helmcharts.source.toolkit.fluxcd.io`,
		"deploymnet":               `the cluster has no type "deploymnet"; did you mean "deployment"?`,
		"relase":                   `the cluster has no type "relase"; did you mean "release"?`,
		"nodemetrics":              `the cluster has no type "nodemetrics"; it may be in an API that is not answering: metrics.k8s.io`,
		"deployments.v9.apps":      `the cluster has no type "deployments.v9.apps"; it may be in an API that is not answering: metrics.k8s.io`,
	} {
		resolved, err := apis.Resolve(typ)
		got := resolved.FullName()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", typ, got, want)
		}
	}
}
