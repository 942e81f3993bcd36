package backup

import (
	"cmp"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

func decode(t *testing.T, text string) map[string]any {
	t.Helper()
	var content map[string]any
	if err := utilyaml.Unmarshal([]byte(text), &content); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return content
}

func TestEncode(t *testing.T) {
	const jobLabels = "labels: {app: a, controller-uid: u, batch.kubernetes.io/controller-uid: u}"
	// With no saved form, the object is kept as it is.
	for _, c := range []struct{ name, apiVersion, kind, live, saved string }{
		{
			"the server's fields go, and the user's stay", "v1", "ConfigMap",
			`metadata: {name: a, namespace: shop, uid: u, resourceVersion: "7", generation: 2, selfLink: /a,
  creationTimestamp: "2020-01-01T00:00:00Z", deletionTimestamp: "2020-01-02T00:00:00Z", deletionGracePeriodSeconds: 0,
  managedFields: [{manager: helm}], ownerReferences: [{name: gone}], finalizers: [example.com/hold], labels: {app: a},
  annotations: {note: kept, kubectl.kubernetes.io/last-applied-configuration: old}}`,
			"metadata: {name: a, namespace: shop, finalizers: [example.com/hold], labels: {app: a}, annotations: {note: kept}}",
		},
		{"strings stay strings", "v1", "ConfigMap", `data: {a: "no", b: "010", c: "1e3", d: "~", e: "x\n---\ny\n", "on": "2020-01-01"}`, ""},
		{"large numbers stay exact", "example.com/v1", "Widget", "spec: {size: 9007199254740993}", ""},
		{"a built-in status goes", "apps/v1", "Deployment", "spec: {replicas: 1}\nstatus: {replicas: 1}", "spec: {replicas: 1}"},
		{"a custom status stays", "example.com/v1", "Bucket", "status: {id: b-17}", ""},
		{
			"a Job loses its generated selector", "batch/v1", "Job",
			"metadata: {" + jobLabels + "}\nspec: {selector: {matchLabels: {controller-uid: u}}, template: {metadata: {" + jobLabels + "}}}",
			"metadata: {labels: {app: a}}\nspec: {template: {metadata: {labels: {app: a}}}}",
		},
		{"a Job keeps a manual selector", "batch/v1", "Job", "metadata: {" + jobLabels + "}\nspec: {manualSelector: true, selector: {matchLabels: {app: a}}}", ""},
		{"a Service loses its address", "v1", "Service", "spec: {type: ClusterIP, clusterIP: 10.0.0.9, clusterIPs: [10.0.0.9]}", "spec: {type: ClusterIP}"},
		{"a finished Job is suspended", "batch/v1", "Job", "spec: {}\nstatus: {conditions: [{type: Failed, status: 'True'}]}", "spec: {suspend: true}"},
		{"a snapshot's content is retained", "snapshot.storage.k8s.io/v1", "VolumeSnapshotContent", "spec: {deletionPolicy: Delete}", "spec: {deletionPolicy: Retain}"},
		{
			"a Service keeps an address that someone chose", "v1", "Service",
			"metadata: {managedFields: [{fieldsV1: {'f:spec': {'f:clusterIP': {}}}}]}\nspec: {clusterIP: 10.0.0.9}", "metadata: {}\nspec: {clusterIP: 10.0.0.9}",
		},
		{"a headless Service stays headless", "v1", "Service", "spec: {clusterIP: None, clusterIPs: [None]}", ""},
		{"another group's Service is not one", "example.com/v1", "Service", "spec: {clusterIP: 10.0.0.9}", ""},
		{
			"an account's Secret loses its token", "v1", "Secret",
			`type: kubernetes.io/service-account-token
metadata: {annotations: {kubernetes.io/service-account.name: a, kubernetes.io/service-account.uid: u}}
data: {token: dA==, ca.crt: Yw==}`,
			"type: kubernetes.io/service-account-token\nmetadata: {annotations: {kubernetes.io/service-account.name: a}}\ndata: {ca.crt: Yw==}",
		},
		{"any other Secret keeps its token", "v1", "Secret", "type: Opaque\ndata: {token: dA==}", ""},
		{"a Pod loses its ephemeral containers", "v1", "Pod", "spec: {containers: [{name: c}], ephemeralContainers: [{name: d}]}", "spec: {containers: [{name: c}]}"},
		{
			"a volume stays reserved for its claim's name", "v1", "PersistentVolume",
			`spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: shop, name: data, uid: u, resourceVersion: "7"}}`, "spec: {persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: shop, name: data}}",
		},
		{
			"a claim binds to its volume again", "v1", "PersistentVolumeClaim",
			"metadata: {annotations: {note: kept, pv.kubernetes.io/bind-completed: 'yes'}}\nspec: {volumeName: v}",
			"metadata: {annotations: {note: kept}}\nspec: {volumeName: v}",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			head := "apiVersion: " + c.apiVersion + "\nkind: " + c.kind + "\n"
			want := head + cmp.Or(c.saved, c.live)
			saved, err := encode(Item{}, &unstructured.Unstructured{Object: decode(t, head+c.live)})
			if got := saved.document; err != nil || !reflect.DeepEqual(decode(t, string(got)), decode(t, want)) {
				t.Errorf("got the error %v and:\n%s\nwant:\n%s", err, got, want)
			}
		})
	}
}
