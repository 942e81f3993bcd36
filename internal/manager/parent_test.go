package manager

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestParentsOf(t *testing.T) {
	type texts = map[string]string
	marks := texts{object.ReleaseNameAnnotation: "tenant", object.ReleaseNamespaceAnnotation: "root"}
	for _, c := range []struct {
		meta object.Meta
		want string
	}{
		{object.Meta{}, "[]"},
		{object.Meta{Annotations: texts{
			"objectset.rio.cattle.io/owner-gvk":  "k3s.cattle.io/v1, Kind=Addon",
			"objectset.rio.cattle.io/owner-name": "traefik", "objectset.rio.cattle.io/owner-namespace": "kube-system",
		}}, "[Addon kube-system/traefik]"},
		{object.Meta{Owners: []metav1.OwnerReference{{Kind: "App", Name: "a", Controller: new(true)}, {Kind: "App", Name: "b"}}}, "[App a]"},
		{object.Meta{Labels: texts{object.ManagedByLabel: "Helm"}, Annotations: marks}, "[Release root/tenant]"},
		{object.Meta{Annotations: marks, Labels: texts{
			object.ManagedByLabel: "Helm", "helm.toolkit.fluxcd.io/name": "t", "helm.toolkit.fluxcd.io/namespace": "flux",
		}}, "[HelmRelease flux/t]"},
	} {
		if got := fmt.Sprint(ParentsOf(c.meta)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestSupplants(t *testing.T) {
	owner := func(uid types.UID, storage, target string) Owner {
		return Owner{Meta: object.Meta{UID: uid}, ReleaseName: "web", StorageNamespace: storage, TargetNamespace: target}
	}
	old := owner("old", "flux", "app")
	for name, c := range map[string]struct {
		other Owner
		want  bool
	}{
		"itself":                    {old, false},
		"the same records":          {owner("new", "flux", "elsewhere"), true},
		"the same objects":          {owner("new", "app", "app"), true},
		"the same name and no more": {owner("new", "other", "other"), false},
	} {
		if got := c.other.Supplants(old); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
