package k3s

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func parse(t *testing.T, spec string, override Override) manager.Owner {
	t.Helper()
	u := &unstructured.Unstructured{}
	text := `{"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": {"namespace": "a-b", "name": "c"}, "spec": {` + spec + "}}"
	if err := u.UnmarshalJSON([]byte(text)); err != nil {
		t.Fatal(err)
	}
	o, err := Parse(u, override)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestEffectiveFailurePolicy(t *testing.T) {
	for _, c := range []struct {
		spec     string
		override Override
		want     string
	}{
		{``, Override{}, "spec.failurePolicy is reinstall"},
		{`"failurePolicy": "retry"`, Override{}, ""},
		{`"failurePolicy": "abort"`, Override{}, ""},
		{`"failurePolicy": "retry"`, Override{FailurePolicy: Reinstall}, "HelmChartConfig a-b/c"},
		{`"failurePolicy": "reinstall"`, Override{FailurePolicy: Retry}, ""},
		{`"failurePolicy": "retry"`, Override{Unreadable: errors.New("forbidden")}, "forbidden"},
	} {
		if got := parse(t, c.spec, c.override).UninstallRisk; (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: the risk is %q", c, got)
		}
	}
}

func TestReleaseIsStoredInItsTargetNamespace(t *testing.T) {
	o := parse(t, `"targetNamespace": "prod", "driver": "configmap"`, Override{})
	if o.Release() != object.NewRef(object.Release, "prod", "c") || o.Driver != "configmap" {
		t.Errorf("got %s in %s records", o.Release(), o.Driver)
	}
}

func TestBindingOfALookalikeIsNotOwned(t *testing.T) {
	o := parse(t, ``, Override{})
	for madeFor, want := range map[[2]string]bool{{"a-b", "c"}: true, {"a", "b-c"}: false} {
		binding := object.Meta{Ref: object.NewRef(object.ClusterRoleBinding, "", "helm-a-b-c"), Annotations: map[string]string{
			"objectset.rio.cattle.io/owner-gvk":       "helm.cattle.io/v1, Kind=HelmChart",
			"objectset.rio.cattle.io/owner-namespace": madeFor[0], "objectset.rio.cattle.io/owner-name": madeFor[1],
		}}
		if got := o.Owns(binding); got != want {
			t.Errorf("the binding of %v: owned is %t", madeFor, got)
		}
	}
}

func TestStale(t *testing.T) {
	deleted := time.Unix(1000, 0)
	job := func(owner types.UID, created time.Time) object.Meta {
		m := object.Meta{Created: created}
		if owner != "" {
			m.Owners = []metav1.OwnerReference{{APIVersion: "helm.cattle.io/v1", Kind: "HelmChart", UID: owner}}
		}
		return m
	}
	terminating := &object.Meta{UID: "new", Deleted: deleted}
	for name, c := range map[string]struct {
		job   object.Meta
		chart *object.Meta
		want  bool
	}{
		"another UID":                    {job("old", deleted.Add(time.Hour)), terminating, true},
		"this UID":                       {job("new", deleted.Add(-time.Hour)), terminating, false},
		"no such chart":                  {job("", deleted), nil, true},
		"a chart that is not deleted":    {job("", deleted), &object.Meta{UID: "new"}, true},
		"older than the deletion":        {job("", deleted.Add(-time.Second)), terminating, true},
		"from the second of the request": {job("", deleted), terminating, false},
	} {
		if got := (jobs{}).Stale(c.job, c.chart); got != c.want {
			t.Errorf("%s: stale is %t", name, got)
		}
	}
}

// crdReader serves the HelmChart CRD with these failure policies, or fails if there are none.
type crdReader struct {
	cluster.Reader
	policies string
}

func (r crdReader) GetObject(context.Context, object.Ref) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	return u, u.UnmarshalJSON([]byte(`{"kind": "CustomResourceDefinition", "spec": {"versions": [{"schema": {"openAPIV3Schema":
		{"properties": {"spec": {"properties": {"failurePolicy": {"enum": ` + r.policies + `}}}}}}}]}}`))
}

func TestRetryIsAdvisedOnlyWhereItExists(t *testing.T) {
	for policies, want := range map[string]string{`["abort", "reinstall", "retry"]`: Retry, `["abort", "reinstall"]`: Abort, `null`: Abort, ``: Abort} {
		o := Manager{}.ReadRisks(t.Context(), crdReader{policies: policies}, parse(t, "", Override{}))
		refusals := Manager{}.AfterRepair(o, manager.Repair{Wedged: true}).Refusals
		if len(refusals) != 1 || !strings.Contains(refusals[0].Command.String(), `"`+want+`"`) {
			t.Errorf("with the policies %s: got %+v, want the advice to set %s", policies, refusals, want)
		}
	}
}
