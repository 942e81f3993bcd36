package flux

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux/standin"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

const sourceGroup = standin.SourceGroup

// sourceCRDs have the real names and no schema.
func sourceCRDs() string {
	all := cluster.CRD("OCIRepository", sourceGroup) + cluster.CRD("HelmRepository", sourceGroup) + cluster.CRD("HelmChart", sourceGroup)
	return strings.ReplaceAll(all, "repositorys", "repositories")
}

// Publish makes a chart's directory the artifact of the OCIRepository name. A changed chart makes Flux upgrade.
func (f *Flux) Publish(name, chart string) {
	f.env.T.Helper()
	f.publish("OCIRepository", name, f.env.Package(chart))
}

func (f *Flux) publish(kind, name string, archive []byte) {
	e := f.env
	e.T.Helper()
	f.sources.archives.Store("/"+e.Namespace+"/"+name, archive)
	e.Apply(fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: %s}, spec: {interval: 1h, url: 'oci://charts.localhost/%[3]s', ref: {digest: %[4]q}}}",
		sourceGroup, kind, name, digest(archive)))
	e.Eventually("the artifact of "+name, func() bool {
		return field(e.Get(kind+"."+sourceGroup+"/"+name), "status", "artifact", "digest") == digest(archive)
	})
}

func digest(archive []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(archive)) }

func field(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

// sources plays source-controller: it serves published charts on loopback, and says so in each source's status.
type sources struct {
	archives sync.Map // "/NAMESPACE/NAME" to []byte
}

func (s *sources) run(ctx context.Context, c *node.Container) int {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if archive, ok := s.archives.Load(r.URL.Path); ok {
			_, _ = w.Write(archive.([]byte))
		} else {
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	client := dynamic.NewForConfigOrDie(c.Config)
	informers := dynamicinformer.NewDynamicSharedInformerFactory(client, time.Second)
	for _, plural := range []string{"ocirepositories", "helmrepositories", "helmcharts"} {
		resource := schema.GroupVersionResource{Group: sourceGroup, Version: "v1", Resource: plural}
		informer := informers.ForResource(resource).Informer()
		announce := func(queued any) {
			// Acting on the queued copy would patch once for each resync, and so fall ever further behind.
			object, exists, _ := informer.GetStore().Get(queued)
			if !exists {
				return
			}
			if err := s.announce(ctx, client.Resource(resource), object.(*unstructured.Unstructured), server.URL); err != nil {
				fmt.Fprintln(c.Log, err)
			}
		}
		handlers := cache.ResourceEventHandlerFuncs{AddFunc: announce, UpdateFunc: func(_, object any) { announce(object) }}
		if _, err := informer.AddEventHandler(handlers); err != nil {
			fmt.Fprintln(c.Log, err)
			return 1
		}
	}
	informers.Start(ctx.Done())
	<-ctx.Done()
	return 0
}

func (s *sources) announce(ctx context.Context, client dynamic.NamespaceableResourceInterface, source *unstructured.Unstructured, server string) error {
	path := "/" + source.GetNamespace() + "/" + cmp.Or(field(source, "spec", "sourceRef", "name"), source.GetName())
	archive, ok := s.archives.Load(path)
	if !ok {
		return nil
	}
	sum := digest(archive.([]byte))
	observed, _, _ := unstructured.NestedInt64(source.Object, "status", "observedGeneration")
	if observed == source.GetGeneration() && field(source, "status", "artifact", "digest") == sum && field(source, "status", "artifact", "url") == server+path {
		return nil
	}
	status := fmt.Appendf(nil, `{"status": {"observedGeneration": %d,
		"artifact": {"path": %q, "url": %q, "digest": %[4]q, "revision": %[4]q, "lastUpdateTime": %[5]q},
		"conditions": [{"type": "Ready", "status": "True", "reason": "Succeeded", "message": "stored artifact", "lastTransitionTime": %[5]q}]}}`,
		source.GetGeneration(), path, server+path, sum, time.Now().UTC().Format(time.RFC3339))
	_, err := client.Namespace(source.GetNamespace()).Patch(ctx, source.GetName(), types.MergePatchType, status, metav1.PatchOptions{}, "status")
	return err
}
