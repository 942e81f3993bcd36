package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	metadataPage = 2000
	objectPage   = 250
	// listRestarts bounds how often a list starts over because its continue token expired.
	listRestarts = 3

	reading = "reading"
)

// Query selects objects of one kind. An empty Namespace means all of them.
type Query struct {
	Kind      schema.GroupKind
	Namespace string
	Labels    string
	Fields    string
	// Page, unless zero, is how many whole objects are asked for at once.
	Page int64
}

// ListMeta returns the metadata of every object that matches, from one consistent list: all of it or an error.
func (c *Client) ListMeta(ctx context.Context, query Query) ([]object.Meta, error) {
	return c.ListMetaWhere(ctx, query, func(object.Meta) bool { return true })
}

// ListMetaWhere is [Client.ListMeta] that keeps in memory only what matches.
func (c *Client) ListMetaWhere(ctx context.Context, query Query, match func(object.Meta) bool) ([]object.Meta, error) {
	return list(ctx, c, query, metadataPage, func(ctx context.Context, kind Kind, options metav1.ListOptions) ([]object.Meta, string, error) {
		page, err := c.Metadata.Resource(kind.GVR()).Namespace(kind.scope(query.Namespace)).List(ctx, options)
		if err == nil && len(page.Items) == 0 && page.ResourceVersion == "" {
			err = c.confirmEmpty(ctx, kind, query.Namespace, options)
		}
		if err != nil {
			return nil, "", err
		}
		metas := make([]object.Meta, 0, len(page.Items))
		for i := range page.Items {
			if m := object.NewMeta(kind.GroupKind, &page.Items[i]); match(m) {
				metas = append(metas, m)
			}
		}
		return metas, page.Continue, nil
	})
}

// Collect lists whole objects a page at a time, and keeps only what convert makes of each, if it returns true.
// When a list has to start over, convert sees objects again.
func Collect[T any](ctx context.Context, c Reader, query Query, convert func(*unstructured.Unstructured) (T, bool, error)) ([]T, error) {
	return list(ctx, c, query, cmp.Or(query.Page, objectPage), func(ctx context.Context, kind Kind, options metav1.ListOptions) ([]T, string, error) {
		page, err := c.ListPage(ctx, kind, query.Namespace, options)
		if err != nil {
			return nil, "", err
		}
		var items []T
		for i := range page.Items {
			item, keep, err := convert(&page.Items[i])
			if err != nil {
				return nil, "", err
			}
			if keep {
				items = append(items, item)
			}
		}
		return items, page.GetContinue(), nil
	})
}

// errNoList is for a 200 from something in between, such as a login proxy, whose body decodes as an empty list.
var errNoList = errors.New("the answer is not a list from an API server")

// ListPage sends one request of [Collect]. It takes an empty answer for a list only if it has a version or, as from
// some aggregated APIs, at least the list's kind.
func (c *Client) ListPage(ctx context.Context, kind Kind, namespace string, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	namespace = kind.scope(namespace)
	result := c.raw.Get().AbsPath(kind.root(kind.Version)).NamespaceIfScoped(namespace, namespace != "").Resource(kind.Resource).
		SetHeader("Accept", runtime.ContentTypeJSON).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	// The dynamic client would go over the text ten times, which is most of what a large list costs.
	var answer struct {
		Kind     string           `json:"kind"`
		Metadata metav1.ListMeta  `json:"metadata"`
		Items    []map[string]any `json:"items"`
	}
	text, _ := result.Raw() // Its error is the one above.
	if utiljson.Unmarshal(text, &answer) != nil || len(answer.Items) == 0 && answer.Metadata.ResourceVersion == "" && answer.Kind != kind.Kind+"List" {
		return nil, errNoList
	}
	page := &unstructured.UnstructuredList{Items: make([]unstructured.Unstructured, len(answer.Items))}
	page.SetResourceVersion(answer.Metadata.ResourceVersion)
	page.SetContinue(answer.Metadata.Continue)
	page.SetRemainingItemCount(answer.Metadata.RemainingItemCount)
	for i, item := range answer.Items {
		// The items of a built-in kind do not name it.
		if page.Items[i].Object = item; page.Items[i].GetKind() == "" {
			page.Items[i].SetGroupVersionKind(kind.WithVersion(kind.Version))
		}
	}
	return page, nil
}

// confirmEmpty asks again for whole objects, since a list of metadata does not say what it is a list of.
func (c *Client) confirmEmpty(ctx context.Context, kind Kind, namespace string, options metav1.ListOptions) error {
	page, err := c.ListPage(ctx, kind, namespace, options)
	if err == nil && len(page.Items) > 0 {
		return errNoList
	}
	return err
}

// List returns every object that matches as a T, which may be an API type or a struct with just the fields needed.
func List[T any](ctx context.Context, c Reader, query Query) ([]T, error) {
	return Collect(ctx, c, query, func(u *unstructured.Unstructured) (T, bool, error) {
		item, err := As[T](u)
		return item, true, err
	})
}

func list[T any](ctx context.Context, c Reader, query Query, size int64, page func(context.Context, Kind, metav1.ListOptions) ([]T, string, error)) ([]T, error) {
	kind, err := c.Kind(ctx, query.Kind)
	if err != nil {
		return nil, err
	}
	options := metav1.ListOptions{LabelSelector: query.Labels, FieldSelector: query.Fields, Limit: size}
	var all []T
	for restarts := 0; ; {
		var items []T
		var next string
		err := sendThrough(ctx, c, false, func(ctx context.Context) (err error) {
			items, next, err = page(ctx, kind, options)
			return err
		})
		switch {
		case (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)) && restarts < listRestarts:
			all, options.Continue = nil, ""
			restarts++
		case err != nil:
			return nil, fmt.Errorf("listing %s: %w", kind.FullName(), err)
		case next == "":
			return append(all, items...), nil
		default:
			all, options.Continue = append(all, items...), next
		}
	}
}

// GetMeta reads one object's metadata. If it does not exist, the error wraps [ErrAbsent].
func (c *Client) GetMeta(ctx context.Context, ref object.Ref) (object.Meta, error) {
	var meta object.Meta
	err := c.on(ctx, reading, ref, func(ctx context.Context, kind Kind) error {
		got, err := c.Metadata.Resource(kind.GVR()).Namespace(kind.scope(ref.Namespace)).Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil {
			meta = object.NewMeta(kind.GroupKind, got)
		}
		return err
	})
	return meta, err
}

// GetObject reads one whole object. If it does not exist, the error wraps [ErrAbsent].
func (c *Client) GetObject(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	var got *unstructured.Unstructured
	err := c.on(ctx, reading, ref, func(ctx context.Context, kind Kind) (err error) {
		got, err = c.Dynamic.Resource(kind.GVR()).Namespace(kind.scope(ref.Namespace)).Get(ctx, ref.Name, metav1.GetOptions{})
		return err
	})
	return got, err
}

// Get reads one object as a T. If it does not exist, the error wraps [ErrAbsent].
func Get[T any](ctx context.Context, c Reader, ref object.Ref) (T, error) {
	got, err := c.GetObject(ctx, ref)
	if err != nil {
		var zero T
		return zero, err
	}
	return As[T](got)
}

// Log returns the last lines of a container's log.
func (c *Client) Log(ctx context.Context, pod object.Ref, container string, lines int) (string, error) {
	text, err := c.raw.Get().AbsPath("/api/v1/namespaces", pod.Namespace, "pods", pod.Name, "log").
		Param("container", container).Param("tailLines", strconv.Itoa(lines)).Param("limitBytes", "8192").Do(ctx).Raw()
	return string(text), err
}

// As converts an object to a T.
func As[T any](u *unstructured.Unstructured) (T, error) {
	var typed T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &typed); err != nil {
		return typed, fmt.Errorf("decoding %s: %w", MetaOf(u).Ref, err)
	}
	return typed, nil
}

// MetaOf returns a whole object's metadata.
func MetaOf(u *unstructured.Unstructured) object.Meta {
	return object.NewMeta(u.GroupVersionKind().GroupKind(), u)
}

// on sends one request about one object, with retries.
func (c *Client) on(ctx context.Context, action string, ref object.Ref, request func(context.Context, Kind) error) error {
	kind, err := c.Kind(ctx, ref.GroupKind())
	if err == nil {
		err = sendThrough(ctx, c, action != reading, func(ctx context.Context) error { return request(ctx, kind) })
	}
	return about(action, kind, ref, err)
}

func (k Kind) scope(namespace string) string {
	if k.Namespaced {
		return namespace
	}
	return ""
}
