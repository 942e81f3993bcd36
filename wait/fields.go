package wait

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// These read objects of any kind, so a field that is missing or has another
// type is simply its zero value.

func text(object map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(object, path...)
	return value
}

func number(object map[string]any, path ...string) int64 {
	value, _, _ := unstructured.NestedInt64(object, path...)
	return value
}

func flag(object map[string]any, path ...string) bool {
	value, _, _ := unstructured.NestedBool(object, path...)
	return value
}

func records(object map[string]any, path ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	items, _ := value.([]any)
	var found []map[string]any
	for _, item := range items {
		if record, ok := item.(map[string]any); ok {
			found = append(found, record)
		}
	}
	return found
}

func condition(body *unstructured.Unstructured, name string) map[string]any {
	for _, c := range records(body.Object, "status", "conditions") {
		if text(c, "type") == name {
			return c
		}
	}
	return nil
}
