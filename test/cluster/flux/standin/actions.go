package standin

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	"helm.sh/helm/v4/pkg/storage/driver"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// take runs a step. A failure that left a record is not an error: the next decision deals with it.
func (h *helm) take(next step) error {
	hr, writesBefore := h.hr, h.writes
	var err error
	switch next {
	case unlock:
		return h.unlock()
	case rollBack:
		err = h.rollBack()
		h.report(helmv2.RemediatedCondition, string(next), err)
	case uninstall:
		err = h.remove()
		h.report(helmv2.RemediatedCondition, string(next), err)
	default:
		hr.Status.LastAttemptedReleaseAction = helmv2.ReleaseAction(strings.ToLower(string(next)))
		h.unset(helmv2.RemediatedCondition)
		if next == install {
			hr.Status.ClearHistory()
			err = h.install()
		} else {
			err = h.upgrade()
		}
		h.report(helmv2.ReleasedCondition, string(next), err)
		if err != nil && h.writes > writesBefore {
			hr.GetActiveRemediation().IncrementFailureCount(hr)
		}
	}
	if h.writes > writesBefore {
		return nil
	}
	return err
}

func (h *helm) unlock() error {
	pending, err := typed(h.storage.Last(h.releaseName()))
	if err != nil {
		return err
	}
	message := fmt.Sprintf("Release unlocked from stale '%s' state", pending.Info.Status)
	pending.SetStatus(common.StatusFailed, message)
	h.set(helmv2.ReleasedCondition, metav1.ConditionFalse, "PendingRelease", message)
	h.set(meta.ReadyCondition, metav1.ConditionFalse, "PendingRelease", message)
	return h.storage.Update(pending)
}

func (h *helm) waiting(disabled bool) (kube.WaitStrategy, []kube.WaitOption) {
	options := []kube.WaitOption{kube.WithWaitContext(h.ctx)}
	if disabled {
		return kube.HookOnlyStrategy, options
	}
	return kube.StatusWatcherStrategy, options
}

func (h *helm) install() error {
	spec, run := h.hr.GetInstall(), action.NewInstall(h.actions)
	run.ReleaseName, run.Namespace = h.releaseName(), h.hr.GetReleaseNamespace()
	run.Timeout = spec.GetTimeout(h.hr.GetTimeout()).Duration
	run.WaitStrategy, run.WaitOptions = h.waiting(spec.DisableWait)
	run.WaitForJobs, run.DisableHooks, run.Replace = !spec.DisableWaitForJobs, spec.DisableHooks, spec.Replace
	run.CreateNamespace = spec.CreateNamespace && h.hr.Spec.TargetNamespace != ""
	run.TakeOwnership, run.ForceConflicts, run.DisableOpenAPIValidation = !spec.DisableTakeOwnership, true, true
	run.SkipCRDs, run.PostRenderer = spec.CRDs == helmv2.Skip, originLabels{h.hr}
	for _, crd := range h.chart.CRDObjects() {
		labelled, err := run.PostRenderer.Run(bytes.NewBuffer(crd.File.Data))
		if err != nil {
			return err
		}
		crd.File.Data = labelled.Bytes()
	}
	_, err := run.Run(h.chart, h.hr.GetValues())
	return err
}

func (h *helm) upgrade() error {
	spec, run := h.hr.GetUpgrade(), action.NewUpgrade(h.actions)
	run.Namespace, run.MaxHistory = h.hr.GetReleaseNamespace(), h.hr.GetMaxHistory()
	run.Timeout = spec.GetTimeout(h.hr.GetTimeout()).Duration
	run.WaitStrategy, run.WaitOptions = h.waiting(spec.DisableWait)
	run.WaitForJobs, run.DisableHooks, run.CleanupOnFail = !spec.DisableWaitForJobs, spec.DisableHooks, spec.CleanupOnFail
	run.TakeOwnership, run.ResetValues, run.DisableOpenAPIValidation = !spec.DisableTakeOwnership, true, true
	run.ForceConflicts, run.PostRenderer = h.appliesOnServer(), originLabels{h.hr}
	_, err := run.Run(h.releaseName(), h.chart, h.hr.GetValues())
	return err
}

func (h *helm) rollBack() error {
	spec, run := h.hr.GetRollback(), action.NewRollback(h.actions)
	run.Version, run.MaxHistory = h.hr.Status.History.Previous(false).Version, h.hr.GetMaxHistory()
	run.Timeout = spec.GetTimeout(h.hr.GetTimeout()).Duration
	run.WaitStrategy, run.WaitOptions = h.waiting(spec.DisableWait)
	run.WaitForJobs, run.DisableHooks = !spec.DisableWaitForJobs, spec.DisableHooks
	run.ServerSideApply, run.ForceConflicts = "auto", h.appliesOnServer()
	return run.Run(h.releaseName())
}

// appliesOnServer is whether Helm will keep to server-side apply, without which it refuses to force conflicts.
func (h *helm) appliesOnServer() bool {
	newest, err := typed(h.storage.Last(h.releaseName()))
	return err == nil && newest.ApplyMethod == "ssa"
}

// remove uninstalls. No record at all counts as success, whatever objects an earlier attempt left.
func (h *helm) remove() error {
	spec, run := h.hr.GetUninstall(), action.NewUninstall(h.actions)
	run.Timeout = spec.GetTimeout(h.hr.GetTimeout()).Duration
	run.WaitStrategy, run.WaitOptions = h.waiting(spec.DisableWait)
	run.DisableHooks, run.KeepHistory, run.DeletionPropagation = spec.DisableHooks, spec.KeepHistory, spec.GetDeletionPropagation()
	_, err := run.Run(h.hr.Status.History.Latest().Name)
	if errors.Is(err, driver.ErrReleaseNotFound) || err != nil && spec.KeepHistory && strings.Contains(err.Error(), "is already deleted") {
		return nil
	}
	return err
}
