package recovery

import (
	"fmt"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager/k3s"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Findings about k3s.
const (
	// WillNotRetry means that k3s will not upgrade the repaired release by itself.
	WillNotRetry finding.ID = "k3s-will-not-retry"
	// JobUnknown means that k3s's install Job could not be read.
	JobUnknown finding.ID = "k3s-job-unknown"
)

// planK3s returns the step that makes k3s run Helm again, and the note by which a later run knows that it is due.
// It never plans a write to the HelmChart, since k3s answers any write by running its Job.
func (p *Plan) planK3s(s Snapshot, found Classification) (then string, steps []Step) {
	o := *s.Owner
	job := s.Live[k3s.InstallJob(o.Ref)]
	then = "rerun Job " + string(job.UID)
	newest, _ := s.History.NewestReadable()
	policy := o.Ref
	if strings.Contains(o.UninstallRisk, k3s.ChartConfig.Kind) {
		policy = object.NewRef(k3s.ChartConfig, o.Namespace, o.Name)
	}
	retry := finding.Kubectl("patch", policy, "--type=merge", "-p", `{"spec":{"failurePolicy":"`+k3s.Retry+`"}}`)
	switch deployed := newest.Status() == history.Deployed; {
	case len(found.Faults) == 0 && (s.then() != then || job.Terminating()):
	case o.UninstallRisk != "" && !deployed:
		p.refuse(finding.Finding{
			ID: CouldUninstall, Object: o.Ref, Evidence: []string{o.UninstallRisk},
			Summary: fmt.Sprintf("k3s would answer a repair of %s by uninstalling the release", o.Ref),
			Fix:     "Set the policy to retry, also where the HelmChart is defined. k3s then runs Helm again, and uninstalls nothing:",
			Command: retry,
			Caution: "Any other write to the HelmChart, or deleting its install Job, starts the uninstall.",
		})
	case o.UninstallRisk != "":
		p.note(finding.Finding{
			ID: WillNotRetry, Object: o.Ref, Evidence: []string{o.UninstallRisk},
			Summary: "The install Job is not run again, since k3s would uninstall the release if it failed",
		})
	case o.FailurePolicy == k3s.Abort && !deployed:
		p.note(finding.Finding{
			ID: WillNotRetry, Object: o.Ref, Summary: "Under failurePolicy abort, k3s does not upgrade a failed release",
			Fix: "Upgrade it with Helm, or set the policy to retry.",
		})
	case job.Err != nil:
		p.refuse(finding.Finding{
			ID: JobUnknown, Object: job.Ref, Evidence: []string{job.Err.Error()},
			Summary: fmt.Sprintf("%s could not be read, and k3s runs Helm again only once it is deleted", job.Ref),
		})
	case job.Exists() && o.Owns(job.Meta) && !o.Suspended:
		return then, []Step{{
			Action: RerunJob, Object: job.Ref, record: history.Record{Meta: job.Meta},
			Summary: fmt.Sprintf("Delete %s, so that k3s runs Helm again", job.Ref),
		}}
	}
	return "", nil
}
