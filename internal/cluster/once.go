package cluster

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// ListingOnce returns a reader that sends each list once, and gives all who ask for it the same answer, which they
// must not change. It is for one look at many releases or owners.
func ListingOnce(c Reader) Reader {
	return &listingOnce{Reader: c}
}

type listingOnce struct {
	Reader
	lists sync.Map
}

type sharedList[T any] struct {
	mu    sync.Mutex
	made  bool
	value T
	err   error
}

func share[T any, K comparable](l *listingOnce, key K, list func() (T, error)) (T, error) {
	stored, _ := l.lists.LoadOrStore(key, &sharedList[T]{})
	shared, _ := stored.(*sharedList[T])
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if !shared.made || MayPass(shared.err) {
		shared.value, shared.err = list()
		shared.made = true
	}
	return shared.value, shared.err
}

func (l *listingOnce) ListMeta(ctx context.Context, query Query) ([]object.Meta, error) {
	metas, err := share(l, query, func() ([]object.Meta, error) { return l.Reader.ListMeta(ctx, query) })
	return slices.Clone(metas), err
}

func (l *listingOnce) ListPage(ctx context.Context, kind Kind, namespace string, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	key := [...]string{kind.FullName(), namespace, options.LabelSelector, options.FieldSelector, options.Continue}
	return share(l, key, func() (*unstructured.UnstructuredList, error) {
		return l.Reader.ListPage(ctx, kind, namespace, options)
	})
}
