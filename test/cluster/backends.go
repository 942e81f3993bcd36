package cluster

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// CABundle is the caBundle, in base64, for a webhook or APIService that a Program serves.
func (e *Env) CABundle() string { return base64.StdEncoding.EncodeToString(e.Plane.CABundle()) }

// Group is an API group that no other test uses.
func (e *Env) Group() string { return e.Namespace + ".example.com" }

// CRD is the manifest of a namespaced CRD at version v1, which accepts any content.
// Its plural is the kind in lower case and an "s".
func CRD(kind, group string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]ss.%[2]s
spec:
  group: %[2]s
  names: {kind: %[3]s, plural: %[1]ss}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`, strings.ToLower(kind), group, kind)
}

// Backend makes a Deployment and a Service called name, whose Pod answers the API server
// with handler. Deleting or scaling down the Deployment takes the backend away.
func (e *Env) Backend(name string, handler http.Handler) {
	e.T.Helper()
	serving := make(chan error, 1)
	image := e.Program(func(ctx context.Context, c *node.Container) int {
		select {
		case serving <- c.Serve(handler):
		default:
		}
		<-ctx.Done()
		return 0
	})
	e.Apply(Service(name) + WithImage(Deployment(name), image))
	e.AwaitBackend(name, true)
	e.Check(<-serving)
}

// AwaitBackend waits until a Service has a ready endpoint, or has none.
func (e *Env) AwaitBackend(service string, want bool) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("service/%s to have a backend: %t", service, want), func() bool {
		list, err := e.Client.DiscoveryV1().EndpointSlices(e.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
		e.Check(err)
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					return want
				}
			}
		}
		return !want
	})
}

// Admission is a webhook's handler. An error from decide is the reason for a denial.
func Admission(decide func(*admissionv1.AdmissionRequest) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if err := decide(review.Request); err != nil {
			review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: err.Error()}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	})
}

// WebhookConfiguration is the manifest of a fail-closed validating webhook that calls a Service in
// the Env's namespace, for operations (such as "UPDATE, DELETE") on a type (such as "configmaps"
// or "widgets.example.com") in that namespace alone. It is called NAMESPACE-SERVICE.
func (e *Env) WebhookConfiguration(service, resourceType, operations string) string {
	resource := schema.ParseGroupResource(resourceType)
	return fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: %[1]s-%[2]s
webhooks:
- name: %[2]s.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: %[1]s}
  rules:
  - {apiGroups: [%[3]q], apiVersions: ["*"], resources: [%[4]q], operations: [%[5]s], scope: Namespaced}
  clientConfig:
    service: {namespace: %[1]s, name: %[2]s}
    caBundle: %[6]s
`, e.Namespace, service, resource.Group, resource.Resource, operations, e.CABundle())
}

// Webhook puts a Backend and its WebhookConfiguration in force, and returns the latter's TYPE/NAME.
func (e *Env) Webhook(name, resourceType, operations string, decide func(*admissionv1.AdmissionRequest) error) string {
	e.T.Helper()
	e.Backend(name, Admission(decide))
	return e.DeadWebhook(name, resourceType, operations)
}

// DeadWebhook is Webhook with a Service and no Pod.
func (e *Env) DeadWebhook(name, resourceType, operations string) string {
	e.T.Helper()
	e.Apply(Service(name) + e.WebhookConfiguration(name, resourceType, operations))
	e.AwaitAdmission()
	return "validatingwebhookconfiguration/" + e.Namespace + "-" + name
}

// AwaitAdmission waits until the API server enforces the validating webhooks as they now
// are. It learns of them in order, so it is enough to add one more and see that one bite.
func (e *Env) AwaitAdmission() {
	e.T.Helper()
	canary := unique("canary")
	e.Apply(e.WebhookConfiguration(canary, "limitranges", "CREATE"))
	e.Eventually("webhooks to be in force", func() bool {
		_, err := e.Client.CoreV1().LimitRanges(e.Namespace).Create(e.Ctx,
			&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: canary}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), canary+".example.com")
	})
	e.Delete("validatingwebhookconfiguration/" + e.Namespace + "-" + canary)
}

// APIService is the manifest of the APIService v1.GROUP, served by a Service in the Env's namespace.
func (e *Env) APIService(group, service string) string {
	return fmt.Sprintf(`---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.%[1]s
spec:
  group: %[1]s
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: %[2]s, name: %[3]s}
  caBundle: %[4]s
`, group, e.Namespace, service, e.CABundle())
}

// DeadAPIService adds an API whose Service, "api", has no Pod, waits until its discovery fails,
// and returns its TYPE/NAME. No namespace can then be deleted, so use a Private cluster.
func (e *Env) DeadAPIService(group string) string {
	e.T.Helper()
	ref := "apiservice/v1." + group
	e.Apply(Service("api") + e.APIService(group, "api"))
	e.AwaitCondition(ref, "Available", "False")
	e.Eventually("discovery of "+group+" to fail", func() bool {
		_, _, err := e.Client.Discovery().ServerGroupsAndResources()
		return err != nil && strings.Contains(err.Error(), group)
	})
	return ref
}

// BreakConverter gives a CRD with version v1, and an instance in the Env's namespace, a storage version v2
// behind a converter whose Service, "converter", has no Pod. It stalls the garbage collector
// and the deletion of namespaces, so use a Private cluster.
func (e *Env) BreakConverter(crd string) {
	e.T.Helper()
	e.Apply(Service("converter"))
	_, err := e.Resource("crd").Patch(e.Ctx, crd, types.JSONPatchType, fmt.Appendf(nil, `[
		{"op": "copy", "from": "/spec/versions/0", "path": "/spec/versions/-"},
		{"op": "replace", "path": "/spec/versions/0/storage", "value": false},
		{"op": "replace", "path": "/spec/versions/1/name", "value": "v2"},
		{"op": "replace", "path": "/spec/conversion", "value": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"],
			"clientConfig": {"service": {"namespace": %q, "name": "converter"}, "caBundle": %q}}}}
	]`, e.Namespace, e.CABundle()), metav1.PatchOptions{FieldManager: fieldManager})
	e.Check(err)
	resource := schema.ParseGroupResource(crd)
	e.Eventually("the conversion of "+crd+" to fail", func() bool {
		err := e.Client.Discovery().RESTClient().Get().AbsPath("apis", resource.Group, "v2", "namespaces", e.Namespace, resource.Resource).
			Param("limit", "1").MaxRetries(0).Do(e.Ctx).Error()
		return err != nil && strings.Contains(err.Error(), "conversion webhook")
	})
}
