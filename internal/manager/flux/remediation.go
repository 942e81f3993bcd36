package flux

import (
	"cmp"
	"fmt"
)

// action is spec.install, spec.upgrade or spec.rollback.
type action struct {
	Timeout                 string `json:"timeout"`
	ChartNameChangeStrategy string `json:"chartNameChangeStrategy"`
	Strategy                struct {
		Name string `json:"name"`
	} `json:"strategy"`
	Remediation struct {
		Retries              int64  `json:"retries"`
		RemediateLastFailure bool   `json:"remediateLastFailure"`
		Strategy             string `json:"strategy"`
	} `json:"remediation"`
}

// armed names the field by which Flux would remediate a failure of this action, if there is one.
func (a action) armed(name string) string {
	switch {
	case a.Strategy.Name == "RetryOnFailure":
		return ""
	case a.Remediation.Retries != 0:
		return fmt.Sprintf("spec.%s.remediation.retries is %d", name, a.Remediation.Retries)
	case a.Remediation.RemediateLastFailure:
		return fmt.Sprintf("spec.%s.remediation.remediateLastFailure is true", name)
	default:
		return ""
	}
}

// risks says how Flux's next action could end in an uninstall: over the records as they are, and over none.
func (hr helmRelease) risks(moved string) (next, install string) {
	if moved != "" {
		next = moved + " has changed, and Flux uninstalls the old release first"
	}
	if install = hr.Spec.Install.armed("install"); install != "" {
		install += ", and install remediation uninstalls"
	}
	if upgrade := hr.Spec.Upgrade.armed("upgrade"); upgrade != "" && hr.Spec.Upgrade.Remediation.Strategy == "uninstall" {
		next = cmp.Or(next, "spec.upgrade.remediation.strategy is uninstall and "+upgrade)
	}
	// Flux remediates by the rules of the last action that it tried.
	if hr.Status.LastAttemptedReleaseAction != "upgrade" {
		next = cmp.Or(next, install)
	}
	return next, cmp.Or(next, install)
}
