package diagnose

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
)

// fixtureKinds are "apiVersion Kind plural", with a star after those that are cluster-scoped.
var fixtureKinds = strings.Split(`v1 Namespace namespaces *
v1 Node nodes *
v1 PersistentVolume persistentvolumes *
v1 PersistentVolumeClaim persistentvolumeclaims
v1 Pod pods
v1 Event events
v1 Secret secrets
v1 ConfigMap configmaps
v1 Service services
v1 ServiceAccount serviceaccounts
apps/v1 Deployment deployments
apps/v1 StatefulSet statefulsets
apps/v1 DaemonSet daemonsets
batch/v1 Job jobs
rbac.authorization.k8s.io/v1 ClusterRole clusterroles *
rbac.authorization.k8s.io/v1 ClusterRoleBinding clusterrolebindings *
rbac.authorization.k8s.io/v1 Role roles
rbac.authorization.k8s.io/v1 RoleBinding rolebindings
coordination.k8s.io/v1 Lease leases
discovery.k8s.io/v1 EndpointSlice endpointslices
apiextensions.k8s.io/v1 CustomResourceDefinition customresourcedefinitions *
apiregistration.k8s.io/v1 APIService apiservices *
admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration validatingwebhookconfigurations *
admissionregistration.k8s.io/v1 MutatingWebhookConfiguration mutatingwebhookconfigurations *
helm.toolkit.fluxcd.io/v2 HelmRelease helmreleases
helm.cattle.io/v1 HelmChart helmcharts
acme.io/v1 Widget widgets`, "\n")

// The fixture's clock stands still, but for dryRunTakes. Objects say OLD for an hour before it, and NEW for five seconds before.
var (
	fixtureNow   = time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	fixtureTimes = strings.NewReplacer("OLD", `"2020-01-01T11:00:00Z"`, "NEW", `"2020-01-01T11:59:55Z"`)
)

// fixture answers reads from a fixed set of objects, in place of a transport. Scenarios cover the real server.
type fixture struct {
	objects []*unstructured.Unstructured
	// forbidden are the resources that may not be read.
	forbidden []string
	// dryRun answers every dry run. Without it they are forbidden.
	dryRun *apierrors.StatusError
	// dryRunTakes is how far the clock moves on with each dry run.
	dryRunTakes time.Duration

	mu      sync.Mutex
	dryRuns int
}

// newFixture takes objects as "Kind namespace/name", then any metadata and, after a bar, other fields, in flow YAML.
// A later object replaces an earlier one of the same name.
func newFixture(t *testing.T, objects ...string) *fixture {
	t.Helper()
	byUID := map[types.UID]*unstructured.Unstructured{}
	for _, text := range objects {
		u := parseObject(t, text)
		byUID[u.GetUID()] = u
	}
	f := &fixture{}
	for _, uid := range slices.Sorted(maps.Keys(byUID)) {
		f.objects = append(f.objects, byUID[uid])
	}
	return f
}

func parseObject(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	words := append(strings.SplitN(strings.Join(strings.Fields(fixtureTimes.Replace(text)), " "), " ", 3), "")
	metadata, body, _ := strings.Cut(words[2], "|")
	u := &unstructured.Unstructured{}
	raw, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{kind: %s, metadata: {%s}, %s}", words[0], metadata, body))
	if err == nil {
		err = u.UnmarshalJSON(raw)
	}
	i := slices.IndexFunc(fixtureKinds, func(kind string) bool { return strings.Fields(kind)[1] == words[0] })
	if err != nil || i < 0 {
		t.Fatalf("bad fixture %q: %v", text, err)
	}
	u.SetAPIVersion(strings.Fields(fixtureKinds[i])[0])
	u.SetName(words[1])
	if namespace, name, ok := strings.Cut(words[1], "/"); ok {
		u.SetNamespace(namespace)
		u.SetName(name)
	}
	u.SetUID(types.UID(words[0] + ":" + words[1]))
	u.SetResourceVersion("1")
	if created := u.GetCreationTimestamp(); created.IsZero() {
		u.SetCreationTimestamp(metav1.NewTime(fixtureNow.Add(-24 * time.Hour)))
	}
	return u
}

// storedRelease is a record, for newFixture, whose manifest has the given objects and comments.
func storedRelease(t *testing.T, path, status string, manifest ...string) string {
	t.Helper()
	namespace, name, _ := strings.Cut(path, "/")
	var text string
	for _, o := range manifest {
		if strings.HasPrefix(o, "#") {
			text += "---\n" + o + "\n"
			continue
		}
		raw, _ := parseObject(t, o).MarshalJSON()
		text += "---\n" + string(raw) + "\n"
	}
	raw, _ := json.Marshal(map[string]any{"name": name, "namespace": namespace, "version": 1, "info": map[string]any{"status": status}, "manifest": text})
	// The encoded record goes through the fixture's substitutions, so it is given byte by byte.
	var escaped strings.Builder
	for _, c := range base64.StdEncoding.EncodeToString([]byte(history.Pack(raw))) {
		fmt.Fprintf(&escaped, `\x%02x`, c)
	}
	return fmt.Sprintf(`Secret %s/sh.helm.release.v1.%s.v1 labels: {owner: helm, name: %[2]s, status: %s} | data: {release: "%s"}`, namespace, name, status, &escaped)
}

func (f *fixture) client(t *testing.T) cluster.Reader {
	t.Helper()
	c, err := cluster.New(&rest.Config{Host: "http://fixture.invalid", Transport: f})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (f *fixture) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	body := f.answer(r)
	f.mu.Lock()
	w.Header().Set("Date", fixtureNow.Add(time.Duration(f.dryRuns)*f.dryRunTakes).Format(http.TimeFormat))
	f.mu.Unlock()
	if failure, ok := body.(*apierrors.StatusError); ok {
		status := failure.ErrStatus
		status.APIVersion, status.Kind, body = "v1", "Status", &status
		w.WriteHeader(int(status.Code))
	}
	err := json.NewEncoder(w).Encode(body)
	return w.Result(), err
}

func (f *fixture) answer(r *http.Request) any {
	if document := discoveryAt(r.URL.Path); document != nil {
		return document
	}
	if r.Method != http.MethodGet {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.dryRuns++; f.dryRun != nil {
			return f.dryRun
		}
		return apierrors.NewForbidden(schema.GroupResource{}, "", http.ErrNotSupported)
	}
	parts := strings.Split(strings.Replace(r.URL.Path, "/api/", "/apis//", 1), "/")[4:]
	var namespace string
	if len(parts) > 2 {
		namespace, parts = parts[1], parts[2:]
	}
	resource := schema.GroupResource{Resource: parts[0]}
	if slices.Contains(f.forbidden, resource.Resource) {
		return apierrors.NewForbidden(resource, "", http.ErrNotSupported)
	}
	items := f.matching(r, resource.Resource, namespace)
	partial := strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata")
	if len(parts) == 1 {
		list := map[string]any{"apiVersion": "v1", "kind": "List", "metadata": map[string]any{"resourceVersion": "1"}, "items": items}
		if partial {
			list["apiVersion"], list["kind"] = "meta.k8s.io/v1", "PartialObjectMetadataList"
		}
		return list
	}
	switch i := slices.IndexFunc(items, func(u *unstructured.Unstructured) bool { return u.GetName() == parts[1] }); {
	case i < 0:
		return apierrors.NewNotFound(resource, parts[1])
	case partial:
		return map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": items[i].Object["metadata"]}
	default:
		return items[i]
	}
}

func (f *fixture) matching(r *http.Request, resource, namespace string) []*unstructured.Unstructured {
	byLabels, _ := labels.Parse(r.URL.Query().Get("labelSelector"))
	byFields := fields.ParseSelectorOrDie(r.URL.Query().Get("fieldSelector"))
	return facts.Where(f.objects, func(u *unstructured.Unstructured) bool {
		account, _, _ := unstructured.NestedString(u.Object, "spec", "serviceAccountName")
		typ, _, _ := unstructured.NestedString(u.Object, "type")
		about, _, _ := unstructured.NestedString(u.Object, "involvedObject", "uid")
		return slices.ContainsFunc(fixtureKinds, func(kind string) bool { return strings.Contains(kind, " "+u.GetKind()+" "+resource) }) &&
			(namespace == "" || u.GetNamespace() == namespace) && byLabels.Matches(labels.Set(u.GetLabels())) &&
			byFields.Matches(fields.Set{"spec.serviceAccountName": account, "type": typ, "involvedObject.uid": about})
	})
}

func discoveryAt(path string) any {
	var groups metav1.APIGroupList
	var resources metav1.APIResourceList
	for _, kind := range fixtureKinds {
		words := strings.Fields(kind)
		group, version, named := strings.Cut(words[0], "/")
		if named && !slices.ContainsFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == group }) {
			served := metav1.GroupVersionForDiscovery{GroupVersion: words[0], Version: version}
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: group, Versions: []metav1.GroupVersionForDiscovery{served}, PreferredVersion: served})
		}
		if path == "/apis/"+words[0] || path == "/api/"+words[0] {
			resources.GroupVersion = words[0]
			resources.APIResources = append(resources.APIResources,
				metav1.APIResource{Kind: words[1], Name: words[2], Namespaced: len(words) == 3, Verbs: []string{"get", "list", "delete"}})
		}
	}
	switch {
	case path == "/api":
		return metav1.APIVersions{Versions: []string{"v1"}}
	case path == "/apis":
		return groups
	case resources.APIResources != nil:
		return resources
	}
	return nil
}

// shape writes the ids of findings as a tree, such as "object-held(controller-gone)".
func shape(findings []finding.Finding) string {
	var parts []string
	for _, f := range findings {
		if parts = append(parts, string(f.ID)); len(f.Causes) > 0 {
			parts[len(parts)-1] += "(" + shape(f.Causes) + ")"
		}
	}
	return strings.Join(parts, " ")
}
