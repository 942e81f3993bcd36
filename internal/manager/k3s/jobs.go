package k3s

import "github.com/unmoor-dev/unmoor/internal/object"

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

// jobs implements [manager.Jobs].
type jobs struct{}

func (jobs) Label() string { return ChartLabel }

func (jobs) UninstallJob(chart object.Ref) object.Ref { return DeleteJob(chart) }

func (jobs) OwnerOf(job object.Meta) (object.Ref, bool) {
	name := job.Labels[ChartLabel]
	return object.NewRef(object.HelmChart, job.Namespace, name), name != "" && job.Name == deletePrefix+name
}

func (jobs) Stale(job object.Meta, chart *object.Meta) bool {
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
