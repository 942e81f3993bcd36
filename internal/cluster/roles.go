package cluster

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/wait"
)

// Reader is the part of a [Client] that changes nothing: reads, watches and server-side dry runs. Code that observes
// is given no more than this.
type Reader interface {
	APIs(context.Context) (*APIs, error)
	Rediscover(context.Context) (*APIs, error)
	Kind(context.Context, schema.GroupKind) (Kind, error)
	Now() time.Time
	Queueing() time.Duration

	ListMeta(context.Context, Query) ([]object.Meta, error)
	ListPage(ctx context.Context, kind Kind, namespace string, options metav1.ListOptions) (*unstructured.UnstructuredList, error)
	GetMeta(context.Context, object.Ref) (object.Meta, error)
	GetObject(context.Context, object.Ref) (*unstructured.Unstructured, error)
	GetJSON(ctx context.Context, ref object.Ref, version string) ([]byte, error)
	Log(ctx context.Context, pod object.Ref, container string, lines int) (string, error)
	Waiter() *wait.Waiter

	Denied(context.Context, []Need) ([]Need, error)
	TryPatch(context.Context, object.Meta, ...Op) error
	TryDelete(context.Context, object.Meta) error
	Try(context.Context, Trial) (metav1.Status, error)

	Dial(*rest.Config) (*Client, error)
}

// Writer is the part of a [Client] that changes the cluster.
type Writer interface {
	Create(context.Context, runtime.Object) (*unstructured.Unstructured, error)
	Patch(context.Context, object.Meta, ...Op) (*unstructured.Unstructured, error)
	Delete(context.Context, object.Meta, ...DeleteOption) error
}

// ReadWriter is what acting needs, since every write is confirmed by a read.
type ReadWriter interface {
	Reader
	Writer
}
