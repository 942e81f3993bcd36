package history

import "slices"

// Payload is what unmoor uses of a record's content. It leaves out the values and the chart's templates.
// Manifests can hold Secret data: never print them.
type Payload struct {
	Name        string
	Namespace   string
	Revision    int
	Status      Status
	Description string
	// Chart is the chart's name and version, such as "nginx-1.2.3".
	Chart string
	// ChartAnnotations are those of Chart.yaml.
	ChartAnnotations map[string]string
	// ApplyMethod is "ssa" or "csa" from Helm 4, and empty from Helm 3.
	ApplyMethod string
	Manifest    string
	Hooks       []Hook
	// CRDFiles are the files of the chart's crds/ folder. Those of its subcharts are in no record.
	CRDFiles []string
	// Subcharts is whether the chart has any.
	Subcharts bool

	costs []documentCost
}

// Hook is one hook object of a record.
type Hook struct {
	Name           string   `json:"name"`
	Kind           string   `json:"kind"`
	Manifest       string   `json:"manifest"`
	Events         []string `json:"events"`
	Weight         int      `json:"weight"`
	DeletePolicies []string `json:"delete_policies"`
	LastRun        HookRun  `json:"last_run"`
}

// HookRun is what Helm stored of a hook's last run. Helm stores the end of a run only with its next write, so after
// a crash a finished hook still shows as running.
type HookRun struct {
	Phase string `json:"phase"`
}

// A hook's phases. It has none before its first run.
const (
	HookRunning   = "Running"
	HookSucceeded = "Succeeded"
	HookFailed    = "Failed"
)

// On reports whether the hook runs at one of the events, such as "pre-delete".
func (h Hook) On(events ...string) bool {
	return slices.ContainsFunc(events, func(event string) bool { return slices.Contains(h.Events, event) })
}
