package data

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Edit sets one field of a live object. It has a Value or a List.
type Edit struct {
	Object *object.Meta
	Path   []string
	Value  string
	List   []string
}

// Annotate returns the edit that sets an annotation.
func Annotate(m *object.Meta, name, value string) Edit {
	return Edit{Object: m, Path: []string{"metadata", "annotations", name}, Value: value}
}

// Setting returns the field and its new value, as "deletionPolicy to Retain".
func (e Edit) Setting() string {
	return e.Path[len(e.Path)-1] + " to " + cmp.Or(e.Value, strings.Join(e.List, ", "))
}

// Ops returns the patch for the object as it is now. It is empty if the field has its value.
func (e Edit) Ops(live *unstructured.Unstructured) []cluster.Op {
	if e.List != nil {
		if current, _, _ := unstructured.NestedStringSlice(live.Object, e.Path...); slices.Equal(current, e.List) {
			return nil
		}
		return []cluster.Op{cluster.Set(e.List, e.Path...)}
	}
	parent, field := e.Path[:len(e.Path)-1], e.Path[len(e.Path)-1]
	if fields, _, _ := unstructured.NestedFieldNoCopy(live.Object, parent...); fields == nil {
		return []cluster.Op{cluster.Set(map[string]string{field: e.Value}, parent...)}
	}
	if text(live, e.Path...) == e.Value {
		return nil
	}
	return []cluster.Op{cluster.Set(e.Value, e.Path...)}
}
