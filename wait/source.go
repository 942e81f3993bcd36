package wait

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

const pageSize = 500

// source reads one resource: whole objects, or their metadata alone.
type source struct {
	*run
	resource schema.GroupVersionResource
	whole    bool
}

// list visits every object of a consistent list, and returns the list's
// version. After an error, what was visited is not the whole.
func (s source) list(ctx context.Context, namespace string, opts metav1.ListOptions, visit func(metav1.Object)) (string, error) {
	opts.Limit = pageSize
	for {
		var page interface {
			runtime.Object
			metav1.ListInterface
		}
		err := s.read(ctx, func(ctx context.Context) (err error) {
			if s.whole {
				page, err = s.Dynamic.Resource(s.resource).Namespace(namespace).List(ctx, opts)
			} else {
				page, err = s.Metadata.Resource(s.resource).Namespace(namespace).List(ctx, opts)
			}
			return err
		})
		if err != nil {
			return "", err
		}
		// Something in between, such as a login proxy, can answer 200 with a
		// body that decodes as an empty list. A real one has a version.
		if page.GetResourceVersion() == "" && meta.LenList(page) == 0 {
			return "", errUnversioned
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			object, err := meta.Accessor(item)
			if err == nil {
				visit(object)
			}
			return err
		})
		if err != nil {
			return "", fmt.Errorf("reading a list of %s: %w", s.resource.GroupResource(), err)
		}
		if opts.Continue = page.GetContinue(); opts.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func (s source) get(ctx context.Context, namespace, name string) (object metav1.Object, err error) {
	err = s.read(ctx, func(ctx context.Context) (err error) {
		if s.whole {
			object, err = s.Dynamic.Resource(s.resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		} else {
			object, err = s.Metadata.Resource(s.resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		}
		return err
	})
	if err == nil && object.GetName() != name {
		err = fmt.Errorf("asked for %s %q, and the answer was not that object", s.resource.GroupResource(), name)
	}
	return object, err
}

// watch visits each change until visit returns false, or the watch ends for
// any reason. The reason does not matter: the next list finds the truth.
func (s source) watch(ctx context.Context, namespace string, opts metav1.ListOptions, visit func(object metav1.Object, deleted bool) bool) {
	var changes watch.Interface
	var err error
	if s.whole {
		changes, err = s.Dynamic.Resource(s.resource).Namespace(namespace).Watch(ctx, opts)
	} else {
		changes, err = s.Metadata.Resource(s.resource).Namespace(namespace).Watch(ctx, opts)
	}
	if err != nil {
		return
	}
	defer changes.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event, open := <-changes.ResultChan():
			if !open || event.Type == watch.Error {
				return
			}
			if event.Type == watch.Bookmark {
				continue
			}
			object, err := meta.Accessor(event.Object)
			if err != nil || !visit(object, event.Type == watch.Deleted) {
				return
			}
		}
	}
}
