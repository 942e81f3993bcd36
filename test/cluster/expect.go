package cluster

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Exists reports whether the object TYPE/NAME exists, terminating or not.
func (e *Env) Exists(ref string) bool {
	e.T.Helper()
	return e.Find(ref) != nil
}

// Present fails the test unless each object exists now and is not being deleted.
func (e *Env) Present(refs ...string) {
	e.T.Helper()
	for _, ref := range refs {
		if object := e.Find(ref); object == nil {
			e.T.Errorf("%s is gone; want it present", ref)
		} else if object.GetDeletionTimestamp() != nil {
			e.T.Errorf("%s is being deleted; want it untouched", ref)
		}
	}
}

// Absent fails the test unless each object is gone now.
func (e *Env) Absent(refs ...string) {
	e.T.Helper()
	for _, ref := range refs {
		if object := e.Find(ref); object != nil {
			e.T.Errorf("%s still exists (finalizers %v); want it gone", ref, object.GetFinalizers())
		}
	}
}

// AwaitPresent waits until each object exists.
func (e *Env) AwaitPresent(refs ...string) {
	e.T.Helper()
	for _, ref := range refs {
		e.Eventually(ref+" to exist", func() bool { return e.Exists(ref) })
	}
}

// AwaitAbsent waits until each object is gone.
func (e *Env) AwaitAbsent(refs ...string) {
	e.T.Helper()
	for _, ref := range refs {
		e.Eventually(ref+" to go", func() bool { return !e.Exists(ref) })
	}
}

// AwaitTerminating waits until the deletion of each object has begun. It must not end meanwhile.
func (e *Env) AwaitTerminating(refs ...string) {
	e.T.Helper()
	for _, ref := range refs {
		e.Eventually(ref+" to be deleted", func() bool { return e.Get(ref).GetDeletionTimestamp() != nil })
	}
}

// AwaitCondition waits until the object has a condition with this status, and returns it.
func (e *Env) AwaitCondition(ref, conditionType, status string) metav1.Condition {
	e.T.Helper()
	var condition metav1.Condition
	e.Eventually(fmt.Sprintf("%s to have %s=%s", ref, conditionType, status), func() bool {
		condition = Condition(e.Find(ref), conditionType)
		return string(condition.Status) == status
	})
	return condition
}

// Condition returns one of an object's conditions, or the zero value. The object may be nil.
func Condition(object *unstructured.Unstructured, conditionType string) metav1.Condition {
	var parsed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if object != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &parsed) == nil {
		for _, condition := range parsed.Status.Conditions {
			if condition.Type == conditionType {
				return condition
			}
		}
	}
	return metav1.Condition{}
}
