package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

var (
	// errAgain asks for another pass, after the backoff.
	errAgain = errors.New("there is more to do")
	// errWaiting asks for another pass after DependencyInterval.
	errWaiting = errors.New("waiting for a dependency or a source")
)

// A pass is one reconciliation of one HelmRelease. It works on the object as first read:
// an edit made meanwhile, a suspension too, has no effect until the next pass.
type pass struct {
	*reconciler
	ctx       context.Context
	hr, saved *helmv2.HelmRelease
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	hr := &helmv2.HelmRelease{}
	if err := r.client.Get(ctx, request.NamespacedName, hr); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	p := &pass{reconciler: r, ctx: ctx, hr: hr, saved: hr.DeepCopy()}
	var result ctrl.Result
	var err error
	switch {
	case hr.DeletionTimestamp != nil:
		err = p.finalize()
	case controllerutil.AddFinalizer(hr, helmv2.HelmReleaseFinalizer):
		err = errAgain
	case !hr.Spec.Suspend:
		result, err = p.release()
	}
	if token, ok := meta.ReconcileAnnotationValue(hr.Annotations); ok {
		hr.Status.SetLastHandledReconcileRequest(token)
	}
	if err == nil {
		hr.Status.ObservedGeneration = hr.Generation
	}
	if errors.Is(err, errWaiting) {
		result, err = ctrl.Result{RequeueAfter: DependencyInterval}, nil
	}
	return result, errors.Join(err, client.IgnoreNotFound(p.save()))
}

// save writes what changed as merge patches. Only the one that adds the finalizer has a resourceVersion, so that it
// cannot overwrite one that a test has just set.
func (p *pass) save() error {
	if !slices.Equal(p.saved.Finalizers, p.hr.Finalizers) {
		next := p.saved.DeepCopy()
		next.Finalizers = p.hr.Finalizers
		patch := client.MergeFrom(p.saved)
		if next.DeletionTimestamp == nil {
			patch = client.MergeFromWithOptions(p.saved, client.MergeFromWithOptimisticLock{})
		}
		if err := p.client.Patch(p.ctx, next, patch); err != nil {
			return err
		}
		p.saved.Finalizers = slices.Clone(p.hr.Finalizers)
	}
	if equality.Semantic.DeepEqual(p.saved.Status, p.hr.Status) {
		return nil
	}
	if err := p.client.Status().Patch(p.ctx, p.hr.DeepCopy(), client.MergeFrom(p.saved)); err != nil {
		return err
	}
	p.saved = p.hr.DeepCopy()
	return nil
}

func (p *pass) release() (ctrl.Result, error) {
	hr := p.hr
	if len(hr.Spec.ValuesFrom)+len(hr.Spec.PostRenderers)+len(hr.Spec.HealthCheckExprs) > 0 || hr.Spec.CommonMetadata != nil ||
		hr.GetTest().Enable || hr.GetDriftDetection().MustDetectChanges() {
		return p.stall("NotInStandIn", "this HelmRelease needs the real controller")
	}
	p.progress(meta.ProgressingReason)
	if err := errors.Join(p.applyHelmChart(), p.save()); err != nil {
		return ctrl.Result{}, err
	}
	if err := p.checkDependencies(); err != nil {
		return ctrl.Result{}, p.notReady(helmv2.DependencyNotReadyReason, errors.Join(err, errWaiting))
	}
	chart, err := p.loadChart()
	if err != nil {
		return ctrl.Result{}, p.notReady(helmv2.ArtifactFailedReason, err)
	}
	if latest := hr.Status.History.Latest(); latest != nil && hr.Status.StorageNamespace != "" &&
		(hr.Status.StorageNamespace != hr.GetStorageNamespace() || !latest.Targets(p.releaseName(), hr.GetReleaseNamespace(), latest.Version) || latest.ChartName != chart.Name()) {
		if err := p.uninstall(); err != nil {
			return ctrl.Result{}, err
		}
		hr.Status.ClearFailures()
		return ctrl.Result{}, errAgain
	}
	h, err := p.connect(hr.GetStorageNamespace())
	if err != nil {
		return ctrl.Result{}, p.notReady("RESTClientError", err)
	}
	h.chart = chart
	status, values := &hr.Status, digestOf(hr.GetValues())
	// Any new generation forgives past failures, even one that only suspended and resumed.
	if helmv2.ShouldHandleResetRequest(hr) || status.LastAttemptedGeneration != hr.Generation ||
		status.LastAttemptedRevision != chart.Metadata.Version || status.LastAttemptedConfigDigest != values {
		status.ClearFailures()
	}
	status.StorageNamespace, status.LastAttemptedGeneration = hr.GetStorageNamespace(), hr.Generation
	status.LastAttemptedRevision, status.LastAttemptedConfigDigest = chart.Metadata.Version, values
	return h.converge()
}

func (p *pass) checkDependencies() error {
	for _, ref := range p.hr.Spec.DependsOn {
		key, dependency := client.ObjectKey{Namespace: cmp.Or(ref.Namespace, p.hr.Namespace), Name: ref.Name}, &helmv2.HelmRelease{}
		if err := p.client.Get(p.ctx, key, dependency); err != nil {
			return err
		}
		if dependency.Status.ObservedGeneration != dependency.Generation || !apimeta.IsStatusConditionTrue(dependency.Status.Conditions, meta.ReadyCondition) {
			return fmt.Errorf("dependency '%s' is not ready", key)
		}
	}
	return nil
}

// finalize lets a deleted HelmRelease go. It leaves the release behind if the HelmRelease is
// suspended, or has lost its history, its ServiceAccount or its kubeconfig.
func (p *pass) finalize() error {
	if !p.hr.Spec.Suspend {
		var err error
		if account := p.hr.Spec.ServiceAccountName; account != "" && p.hr.Spec.KubeConfig == nil {
			err = p.client.Get(p.ctx, client.ObjectKey{Namespace: p.hr.Namespace, Name: account}, &corev1.ServiceAccount{})
		}
		if err == nil && p.hr.Status.StorageNamespace != "" {
			err = p.uninstall()
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err := p.deleteHelmChart(); err != nil {
			return err
		}
	}
	controllerutil.RemoveFinalizer(p.hr, helmv2.HelmReleaseFinalizer)
	return nil
}

func (p *pass) uninstall() error {
	h, err := p.connect(p.hr.Status.StorageNamespace)
	if err != nil {
		return err
	}
	if p.hr.Status.History.Len() > 0 {
		err := h.remove()
		p.report(helmv2.ReleasedCondition, "Uninstall", err)
		if err != nil {
			return errors.New(err.Error()) // Whatever Helm did not find, it is no reason to let go.
		}
	}
	p.hr.Status.ClearHistory()
	p.hr.Status.StorageNamespace = ""
	return nil
}

func (p *pass) set(kind string, status metav1.ConditionStatus, reason, message string) {
	apimeta.SetStatusCondition(&p.hr.Status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: p.hr.Generation,
	})
}

func (p *pass) unset(kind string) { apimeta.RemoveStatusCondition(&p.hr.Status.Conditions, kind) }

func (p *pass) progress(reason string) {
	p.unset(meta.StalledCondition)
	p.set(meta.ReconcilingCondition, metav1.ConditionTrue, reason, "reconciliation in progress")
}

func (p *pass) stall(reason, message string) (ctrl.Result, error) {
	p.unset(meta.ReconcilingCondition)
	p.set(meta.StalledCondition, metav1.ConditionTrue, reason, message)
	return ctrl.Result{}, nil
}

func (p *pass) notReady(reason string, err error) error {
	p.set(meta.ReadyCondition, metav1.ConditionFalse, reason, err.Error())
	return err
}

// report puts an action's outcome in a condition, and in Ready, which only a release made can make true.
func (p *pass) report(kind, action string, err error) {
	status, reason, message := metav1.ConditionTrue, action+"Succeeded", "Helm "+strings.ToLower(action)+" succeeded"
	if err != nil {
		p.hr.Status.Failures++
		reason, message = action+"Failed", fmt.Sprintf("Helm %s failed: %v", strings.ToLower(action), err)
	}
	if err != nil || action == "Uninstall" && kind == helmv2.ReleasedCondition {
		status = metav1.ConditionFalse
	}
	p.set(kind, status, reason, message)
	if kind == helmv2.RemediatedCondition {
		status = metav1.ConditionFalse
	}
	p.set(meta.ReadyCondition, status, reason, message)
}
