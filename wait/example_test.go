package wait_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/unmoor-dev/unmoor/wait"
)

var database = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Database"}

// exampleClients stands in for a cluster with one Database, shop/orders, whose
// phase is Online.
func exampleClients() wait.Clients {
	orders := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"phase": "Online"}}}
	orders.SetGroupVersionKind(database)
	orders.SetNamespace("shop")
	orders.SetName("orders")
	partial := meta.AsPartialObjectMetadata(orders)
	partial.SetGroupVersionKind(database)

	scheme := runtime.NewScheme()
	if err := metav1.AddMetaToScheme(scheme); err != nil {
		log.Fatal(err)
	}
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{database.GroupVersion()})
	mapper.Add(database, meta.RESTScopeNamespace)
	return wait.Clients{
		Dynamic:  dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), orders),
		Metadata: metadatafake.NewSimpleMetadataClient(scheme, partial),
		Mapper:   mapper,
	}
}

func ExampleNew() {
	config, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	waiter, err := wait.New(config)
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	_, err = waiter.For(ctx, wait.Jobs, []wait.Object{
		{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"},
		{Group: "batch", Kind: "Job", Namespace: "shop", Name: "migrate"},
	})
	fmt.Println(err)
}

// A wait that falls short says why, for each object.
func ExampleWaiter_For() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	result, err := wait.NewForClients(exampleClients()).For(ctx, wait.Deleted, []wait.Object{
		{Group: "example.com", Kind: "Database", Namespace: "shop", Name: "orders"},
		{Group: "example.com", Kind: "Database", Namespace: "shop", Name: "carts"},
	})
	for _, status := range result.Objects {
		fmt.Println(status.Object, "is", status.Presence)
	}
	fmt.Println("timed out:", errors.Is(err, context.DeadlineExceeded))
	fmt.Println(err)
	// Output:
	// Database shop/orders is present
	// Database shop/carts is absent
	// timed out: true
	// Database shop/orders still exists: its deletion has not been requested
	// context deadline exceeded
}

func ExampleWithProgress() {
	waiter := wait.NewForClients(exampleClients(), wait.WithProgress(func(e wait.Event) {
		fmt.Printf("%d/%d %s\n", e.Done, e.Total, e.Status.Object)
	}))
	_, err := waiter.For(context.Background(), wait.Ready, []wait.Object{
		{Group: "example.com", Kind: "Database", Namespace: "shop", Name: "orders"},
	})
	fmt.Println(err)
	// Output:
	// 1/1 Database shop/orders
	// <nil>
}

// A reader teaches the waiter a kind that reports a phase instead of conditions.
func ExampleReaderFor() {
	byPhase := wait.ReaderFor(database.GroupKind(), func(object *unstructured.Unstructured) (wait.Verdict, error) {
		phase, _, err := unstructured.NestedString(object.Object, "status", "phase")
		return wait.Verdict{Met: phase == "Online", Failed: phase == "Corrupt", Reason: "its phase is " + phase}, err
	})
	result, err := wait.NewForClients(exampleClients()).For(context.Background(), wait.Ready, []wait.Object{
		{Group: "example.com", Kind: "Database", Namespace: "shop", Name: "orders"},
	}, wait.WithStatusReaders(byPhase))
	fmt.Println(result.Objects[0].Reason, err)
	// Output: its phase is Online <nil>
}
