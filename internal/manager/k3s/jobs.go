package k3s

import (
	"strings"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// ChartLabel is on every Job that k3s makes, with its HelmChart's name.
const ChartLabel = "helmcharts.helm.cattle.io/chart"

const deletePrefix = "helm-delete-"

// InstallJob names the Job that installs and upgrades a HelmChart's release.
func InstallJob(chart object.Ref) object.Ref {
	return object.NewRef(object.Job, chart.Namespace, "helm-install-"+chart.Name)
}

// DeleteJob names the Job that uninstalls a HelmChart's release.
func DeleteJob(chart object.Ref) object.Ref {
	return object.NewRef(object.Job, chart.Namespace, deletePrefix+chart.Name)
}

// ChartOfDeleteJob names the HelmChart that a Job would uninstall, if it is one of k3s's delete Jobs.
func ChartOfDeleteJob(job object.Meta) (object.Ref, bool) {
	name, ok := strings.CutPrefix(job.Name, deletePrefix)
	return object.NewRef(object.HelmChart, job.Namespace, name), ok && job.Labels[ChartLabel] == name
}

// Stale reports whether a delete Job is left from an earlier HelmChart, so that k3s would take its end for the end of
// an uninstall that never ran. The chart is nil if none has the name, and must have been read after the Job.
func Stale(job object.Meta, chart *object.Meta) bool {
	if chart == nil {
		return true
	}
	for _, owner := range job.Owners {
		if job.OwnerRef(owner).Is(object.HelmChart) {
			return owner.UID != chart.UID
		}
	}
	return !chart.Terminating() || job.Created.Before(chart.Deleted)
}
