package standin

import (
	"errors"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	"helm.sh/helm/v4/pkg/storage/driver"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
)

// A step is what the records call for next.
type step string

const (
	done                  step = ""
	unlock                step = "Unlock"
	install               step = "Install"
	upgrade               step = "Upgrade"
	rollBack              step = "Rollback"
	uninstall             step = "Uninstall"
	retriesExceeded       step = "RetriesExceeded"
	missingRollbackTarget step = "MissingRollbackTarget"
)

// converge takes steps until none is due. One pass makes one release at most, and ends with a remediation.
func (h *helm) converge() (ctrl.Result, error) {
	for released := false; ; {
		next, err := h.decide()
		if err != nil {
			return ctrl.Result{}, h.notReady("StateError", err)
		}
		switch next {
		case done:
			h.settle()
			return ctrl.Result{RequeueAfter: h.hr.GetRequeueAfter()}, nil
		case retriesExceeded, missingRollbackTarget:
			return h.stall(string(next), "giving up after the last failure")
		case install, upgrade:
			if released {
				return h.tryAgain(errAgain)
			}
			released = true
			h.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, fmt.Sprintf("Running '%s' action", next))
		}
		if err := h.save(); err != nil {
			return ctrl.Result{}, err
		}
		if err := h.take(next); err != nil {
			return h.tryAgain(err)
		}
		if next == rollBack || next == uninstall {
			if remediation := h.hr.GetActiveRemediation(); remediation.RetriesExhausted(h.hr) && !remediation.IsUninstallAfterUpgrade() {
				return h.stall(string(retriesExceeded), "giving up after the last remediation")
			}
			return h.tryAgain(errAgain)
		}
	}
}

func (h *helm) tryAgain(cause error) (ctrl.Result, error) {
	if retry := h.hr.GetActiveRetry(false); retry != nil {
		h.progress(meta.ProgressingWithRetryReason)
		return ctrl.Result{RequeueAfter: retry.GetRetryInterval()}, nil
	}
	if errors.Is(cause, errAgain) {
		h.progress(meta.ProgressingWithRetryReason)
	}
	return ctrl.Result{}, cause
}

// settle makes the status say that the release is as desired, whatever went before.
func (h *helm) settle() {
	h.hr.Status.History.Truncate(false)
	h.unset(meta.ReconcilingCondition)
	h.unset(helmv2.RemediatedCondition)
	action := upgrade
	if was := apimeta.FindStatusCondition(h.hr.Status.Conditions, helmv2.ReleasedCondition); was != nil && strings.HasPrefix(was.Reason, string(install)) {
		action = install
	}
	h.report(helmv2.ReleasedCondition, string(action), nil)
}

func (h *helm) decide() (step, error) {
	hr, forced := h.hr, helmv2.ShouldHandleForceRequest(h.hr)
	withinRetries := func(remediation helmv2.Remediation, next step) step {
		if remediation.RetriesExhausted(hr) && !forced {
			return retriesExceeded
		}
		return next
	}
	newest, err := typed(h.storage.Last(h.releaseName()))
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return withinRetries(hr.GetInstall().GetRemediation(), install), nil
	}
	if err != nil {
		return done, err
	}
	status, known := newest.Info.Status, hr.Status.History.Latest()
	ours := known != nil && known.Digest == snapshot(newest).Digest
	switch {
	case status.IsPending():
		return unlock, nil
	case status == common.StatusUninstalled && (ours || known == nil):
		return withinRetries(hr.GetInstall().GetRemediation(), install), nil
	case !ours: // Someone else wrote it. Without a history, a later deletion skips the uninstall.
		hr.Status.ClearHistory()
		return upgrade, nil
	case status == common.StatusFailed:
		return h.decideRemediation(forced), nil
	case status != common.StatusDeployed:
		return done, fmt.Errorf("unable to determine state for release with status '%s'", status)
	case known.ChartVersion != h.chart.Metadata.Version || known.ConfigDigest != digestOf(hr.GetValues()):
		return withinRetries(hr.GetUpgrade().GetRemediation(), upgrade), nil
	case forced:
		return upgrade, nil
	}
	return done, nil
}

func (h *helm) decideRemediation(forced bool) step {
	remediation := h.hr.GetActiveRemediation()
	switch {
	case forced, remediation == nil, remediation.GetFailureCount(h.hr) == 0, h.hr.GetActiveRetry(false) != nil:
		return upgrade
	case remediation.RetriesExhausted(h.hr) && !remediation.MustRemediateLastFailure():
		return retriesExceeded
	case remediation.GetStrategy() == helmv2.UninstallRemediationStrategy:
		return uninstall
	}
	h.hr.Status.History.Truncate(false)
	target := h.hr.Status.History.Previous(false)
	if target == nil {
		return missingRollbackTarget
	}
	if stored, err := typed(h.storage.Get(target.Name, target.Version)); err != nil || snapshot(stored).Digest != target.Digest {
		return upgrade
	}
	return rollBack
}
