package wait

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"
)

// These tests are of the bookkeeping. What the API server's answers mean is
// tested against a real one, in test/scenarios/waiting.
func fakeClients(t *testing.T, secrets []Object) Clients {
	t.Helper()
	kind := secretKind.WithVersion("v1")
	scheme := runtime.NewScheme()
	if err := metav1.AddMetaToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	var stored []runtime.Object
	for _, o := range secrets {
		secret := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name}}
		secret.SetGroupVersionKind(kind)
		stored = append(stored, secret)
	}
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{kind.GroupVersion()})
	mapper.Add(kind, meta.RESTScopeNamespace)
	return Clients{
		Dynamic:  dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()),
		Metadata: metadatafake.NewSimpleMetadataClient(scheme, stored...),
		Mapper:   mapper,
	}
}

func TestConcurrentWaitsKeepTheirOrderAndCounts(t *testing.T) {
	const namespaces = 20
	var objects []Object
	for i := range 200 {
		objects = append(objects, Object{Kind: "Secret", Namespace: fmt.Sprint("n", i%namespaces), Name: fmt.Sprint("s", i)})
	}
	clients := fakeClients(t, objects)
	waiter := NewForClients(clients)

	// A fake watch does not replay deletions, so none may come before the last watch.
	var waits, watching sync.WaitGroup
	fake := clients.Metadata.(*metadatafake.FakeMetadataClient)
	fake.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		defer watching.Done()
		changes, err := fake.Tracker().Watch(action.GetResource(), action.GetNamespace())
		return true, changes, err
	})
	for range 4 {
		watching.Add(namespaces)
		waits.Go(func() {
			done := 0
			result, err := waiter.For(t.Context(), Deleted, objects, WithProgress(func(e Event) {
				if done += count(e.Status.Met); e.Done != done || e.Total != len(objects) {
					t.Errorf("after %d objects, got %d of %d", done, e.Done, e.Total)
				}
			}))
			if err != nil || done != len(objects) {
				t.Errorf("got %d objects done and the error %v", done, err)
			}
			for i, status := range result.Objects {
				if status.Object != objects[i] || status.Presence != Absent {
					t.Errorf("object %d: got %+v", i, status)
				}
			}
		})
	}
	watching.Wait()
	secrets := clients.Metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"})
	for _, o := range objects {
		if err := secrets.Namespace(o.Namespace).Delete(t.Context(), o.Name, metav1.DeleteOptions{}); err != nil {
			t.Error(err)
		}
	}
	waits.Wait()
}

func TestCallsThatCannotSucceed(t *testing.T) {
	waiter := NewForClients(fakeClients(t, nil))
	secret := Object{Kind: "Secret", Namespace: "shop", Name: "a"}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for want, call := range map[string]func() (Result, error){
		"unknown condition": func() (Result, error) { return waiter.For(t.Context(), "gone", []Object{secret}) },
		"a kind and a name": func() (Result, error) { return waiter.For(t.Context(), Deleted, []Object{{Kind: "Secret"}}) },
		"cannot exist": func() (Result, error) {
			return waiter.For(t.Context(), Deleted, []Object{{Kind: "Secret", Name: "a/b"}})
		},
		"needs a dynamic":  func() (Result, error) { return NewForClients(Clients{}).For(t.Context(), Deleted, []Object{secret}) },
		"context canceled": func() (Result, error) { return waiter.For(ended, Deleted, []Object{secret}) },
	} {
		result, err := call()
		if err == nil || !strings.Contains(err.Error(), want) || len(result.Unmet()) != 1 || result.Objects[0].Presence != Unknown {
			t.Errorf("want %q, got %+v and %v", want, result, err)
		}
	}

	_, err := waiter.For(ended, Deleted, []Object{secret})
	if unmet, ok := errors.AsType[*UnmetError](err); !ok || unmet.Status.Object != secret || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := waiter.For(ended, Deleted, nil); err != nil {
		t.Errorf("with no objects, got %v", err)
	}
}
