package diagnose

import (
	"fmt"
	"time"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	inventory "github.com/unmoor-dev/unmoor/internal/oldworld"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/k3s"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// StaleJob means that a helm-delete Job is left from an earlier HelmChart. k3s would take it for the next uninstall.
	StaleJob finding.ID = "stale-delete-job"
	// StaleBinding means that the cluster-admin binding which k3s made for a HelmChart has outlived it.
	StaleBinding finding.ID = "stale-binding"
)

// k3sRemains finds what k3s made for HelmCharts that are gone. Each HelmChart is read after what names it.
func (s *snapshot) k3sRemains(in contents, aged func(time.Time) bool) []finding.Finding {
	var findings []finding.Finding
	for _, m := range where(in.objects, func(m *object.Meta) bool { return m.Is(object.Job, object.ClusterRoleBinding) && aged(m.Created) }) {
		if ref, ok := k3s.ChartOfDeleteJob(*m); ok && m.Is(object.Job) {
			chart, err := s.meta(ref)
			if inventory.Absent(err) || err == nil && k3s.Stale(*m, &chart) {
				findings = append(findings, staleJob(*m, ref))
			}
		}
		if chart := manager.Applier(*m); m.Is(object.ClusterRoleBinding) && chart.Is(object.HelmChart) && s.absent(chart) {
			findings = append(append(findings, staleBinding(*m, chart)), s.k3sOrphans(*m, chart)...)
		}
	}
	return findings
}

func staleJob(job object.Meta, chart object.Ref) finding.Finding {
	return finding.Finding{
		ID: StaleJob, Object: job.Ref, Summary: fmt.Sprintf("%s is left from an earlier %s", job.Ref, chart),
		Evidence: []string{"k3s would take it for the next uninstall of that name, and leave the release installed"},
		Fix:      "Delete it:", Command: finding.Kubectl("delete", job.Ref),
	}
}

func staleBinding(binding object.Meta, chart object.Ref) finding.Finding {
	return finding.Finding{
		ID: StaleBinding, Object: binding.Ref, Summary: fmt.Sprintf("%s has outlived %s", binding.Ref, chart),
		Evidence: []string{fmt.Sprintf("whoever can make ServiceAccount %s/helm-%s gets its rights", chart.Namespace, chart.Name)},
		Fix:      "Delete it:", Command: finding.Kubectl("delete", binding.Ref),
	}
}

// k3sOrphans finds the release of a HelmChart that is gone. k3s leaves no label on a release, so the binding that it
// did not get to remove is the only trace, and the name the only tie.
func (s *snapshot) k3sOrphans(binding object.Meta, chart object.Ref) []finding.Finding {
	var findings []finding.Finding
	releases, _ := s.releases("", history.AnyDriver)
	listing, err := s.owners("")
	for _, r := range where(releases, func(r history.Release) bool { return r.Name == chart.Name }) {
		_, managed, several := listing.Of(r.Ref())
		if err != nil || managed || several != nil || r.Newest().Status() == history.Uninstalled || r.Newest().Created.Before(binding.Created) {
			continue
		}
		findings = append(findings, finding.Finding{
			ID: ReleaseOrphaned, Object: r.Ref(), Summary: fmt.Sprintf("%s is probably that of %s, which is gone", r.Ref(), chart),
			Evidence: []string{fmt.Sprintf("it has that name and no owner, and k3s never removed %s", binding.Ref)},
			Fix:      "Create the HelmChart again to adopt the release, or remove it:", Command: finding.Unmoor("delete", r.Ref()),
			Caution: "Only the name ties them. Check that nobody installed this release by hand.",
		})
	}
	return findings
}
