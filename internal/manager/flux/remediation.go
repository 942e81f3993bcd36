package flux

import (
	"cmp"
	"context"
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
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

// uninstall is the remediation strategy that Flux uses for an upgrade only if it is told to.
const uninstall = "uninstall"

// failurePolicy is the strategy by which Flux remediates a failed upgrade. It is empty if Flux does not.
func (hr helmRelease) failurePolicy() string {
	if hr.Spec.Upgrade.armed("upgrade") == "" {
		return ""
	}
	return cmp.Or(hr.Spec.Upgrade.Remediation.Strategy, "rollback")
}

// KeepInstalled turns the remediation of upgrades off. It has no command, since most HelmReleases are applied from Git.
func (Manager) KeepInstalled(o manager.Owner) (manager.Field, advice.Command) {
	if o.FailurePolicy != uninstall {
		return manager.Field{}, advice.Command{}
	}
	return manager.Field{Path: []string{"spec", "upgrade", "remediation"}, Value: map[string]any{}}, advice.Command{}
}

// risks says how Flux's next action could end in an uninstall: over the records as they are, and over none.
func (hr helmRelease) risks(moved string) (next, install string) {
	if moved != "" {
		next = moved + " has changed, and Flux uninstalls the old release first"
	}
	if install = hr.Spec.Install.armed("install"); install != "" {
		install += ", and install remediation uninstalls"
	}
	if hr.failurePolicy() == uninstall {
		next = cmp.Or(next, "spec.upgrade.remediation.strategy is uninstall and "+hr.Spec.Upgrade.armed("upgrade"))
	}
	// Flux remediates by the rules of the last action that it tried.
	if hr.Status.LastAttemptedReleaseAction != "upgrade" {
		next = cmp.Or(next, install)
	}
	return next, cmp.Or(next, install)
}

// ReadRisks compares the chart's name in its source with the one that was released. Flux uninstalls a release whose
// chart has another name, and does not look before its next reconcile if the version is the same.
func (Manager) ReadRisks(ctx context.Context, c cluster.Reader, o manager.Owner) manager.Owner {
	if o.ChartSource.Name == "" || o.ChartName == "" || o.UninstallRisk != "" {
		return o
	}
	source, err := cluster.Get[struct {
		Status struct {
			ObservedChartName string `json:"observedChartName"`
		} `json:"status"`
	}](ctx, c, o.ChartSource)
	switch name := source.Status.ObservedChartName; {
	case err != nil && !cluster.Absent(err):
		o.UninstallRisk = fmt.Sprintf("the chart may have been renamed, and then Flux uninstalls the old release first: %v", err)
	case name != "" && name != o.ChartName:
		o.UninstallRisk = fmt.Sprintf("status.observedChartName of %s is %s, not %s, and Flux uninstalls the old release first", o.ChartSource, name, o.ChartName)
	}
	o.InstallRisk = cmp.Or(o.UninstallRisk, o.InstallRisk)
	return o
}
