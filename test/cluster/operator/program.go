package operator

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// retryEvery is how often a Widget is looked at again without a change to it.
const retryEvery = time.Second

type reference struct {
	Name string `json:"name"`
}

type widgetSpec struct {
	SecretRef      reference `json:"secretRef,omitzero"`
	WidgetRef      reference `json:"widgetRef,omitzero"`
	BlockedBecause string    `json:"blockedBecause,omitempty"`
}

type widgetStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
}

// A worker is the operator in one Pod.
type worker struct {
	*Operator
	client  kubernetes.Interface
	widgets dynamic.NamespaceableResourceInterface
}

func (o *Operator) run(ctx context.Context, c *node.Container) int {
	resource := schema.GroupVersionResource{Group: o.Group, Version: "v1", Resource: "widgets"}
	client := dynamic.NewForConfigOrDie(c.Config)
	w := &worker{o, kubernetes.NewForConfigOrDie(c.Config), client.Resource(resource)}
	reconcile := func(object any) {
		if err := w.reconcile(ctx, object.(*unstructured.Unstructured).DeepCopy()); err != nil {
			fmt.Fprintln(c.Log, err)
		}
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, metav1.NamespaceAll, retryEvery, nil, nil).Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: reconcile, UpdateFunc: func(_, object any) { reconcile(object) }})
	if err == nil {
		err = c.Serve(cluster.Admission(func(*admissionv1.AdmissionRequest) error { return nil }))
	}
	if err != nil {
		fmt.Fprintln(c.Log, err)
		return 1
	}
	if c.Env["LEASE"] == "true" {
		go wait.UntilWithContext(ctx, func(ctx context.Context) { w.renewLease(ctx, c) }, 2*time.Second)
	}
	c.SetReady(true)
	informer.RunWithContext(ctx)
	return 0
}

func (w *worker) renewLease(ctx context.Context, c *node.Container) {
	lease := coordinationapply.Lease(Name, c.Pod.Namespace).WithSpec(coordinationapply.LeaseSpec().
		WithHolderIdentity(c.Pod.Name + "_" + string(c.Pod.UID)).WithLeaseDurationSeconds(15).WithRenewTime(metav1.NowMicro()))
	if _, err := w.client.CoordinationV1().Leases(c.Pod.Namespace).Apply(ctx, lease, metav1.ApplyOptions{FieldManager: Name}); err != nil {
		fmt.Fprintln(c.Log, err)
	}
}

func (w *worker) reconcile(ctx context.Context, widget *unstructured.Unstructured) error {
	var parsed struct {
		Spec   widgetSpec   `json:"spec"`
		Status widgetStatus `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(widget.Object, &parsed); err != nil {
		return err
	}
	deleted, held := widget.GetDeletionTimestamp() != nil, slices.Contains(widget.GetFinalizers(), w.Finalizer)
	switch {
	case !deleted && !held:
		return w.setFinalizers(ctx, widget, append(widget.GetFinalizers(), w.Finalizer))
	case !deleted:
		w.provisioned.Store(widget.GetUID(), cache.MetaObjectToName(widget).String())
		return w.setCondition(ctx, widget, parsed.Status, "Ready", "Provisioned", "")
	case !held:
		return nil
	}
	if reason, message := w.obstacle(ctx, widget.GetNamespace(), parsed.Spec); reason != "" {
		return w.setCondition(ctx, widget, parsed.Status, BlockedCondition, reason, message)
	}
	w.provisioned.Delete(widget.GetUID())
	return w.setFinalizers(ctx, widget, slices.DeleteFunc(widget.GetFinalizers(), func(f string) bool { return f == w.Finalizer }))
}

// obstacle says what keeps a Widget from being cleaned up, if anything does.
func (w *worker) obstacle(ctx context.Context, namespace string, spec widgetSpec) (reason, message string) {
	if spec.BlockedBecause != "" {
		return "HeldOnPurpose", spec.BlockedBecause
	}
	var err error
	if spec.SecretRef.Name != "" {
		_, err = w.client.CoreV1().Secrets(namespace).Get(ctx, spec.SecretRef.Name, metav1.GetOptions{})
	}
	if err == nil && spec.WidgetRef.Name != "" {
		_, err = w.widgets.Namespace(namespace).Get(ctx, spec.WidgetRef.Name, metav1.GetOptions{})
	}
	if err != nil {
		return "PrerequisiteMissing", err.Error()
	}
	return "", ""
}

func (w *worker) setFinalizers(ctx context.Context, widget *unstructured.Unstructured, finalizers []string) error {
	widget.SetFinalizers(finalizers)
	_, err := w.widgets.Namespace(widget.GetNamespace()).Update(ctx, widget, metav1.UpdateOptions{FieldManager: Name})
	return err
}

func (w *worker) setCondition(ctx context.Context, widget *unstructured.Unstructured, status widgetStatus, kind, reason, message string) (err error) {
	if !meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message}) {
		return nil
	}
	if widget.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&status); err != nil {
		return err
	}
	_, err = w.widgets.Namespace(widget.GetNamespace()).UpdateStatus(ctx, widget, metav1.UpdateOptions{FieldManager: Name})
	return err
}
