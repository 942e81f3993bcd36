package drain

import "time"

// The chain of timings from SIGTERM to the end of the chart's pre-delete hook. Tests hold the chart and the docs to it.
const (
	// StopBound is how long the controller waits for its reconcilers before it drains.
	StopBound = 10 * time.Second
	// Margin is left of the grace period after the drain, to give up the Lease and exit.
	Margin = 5 * time.Second
	// DefaultTimeout is the drain's, for a grace period of DefaultGrace.
	DefaultTimeout = DefaultGrace - StopBound - Margin
	// DefaultGrace is the chart's grace period.
	DefaultGrace = 45 * time.Second

	// PodSlack is how long past its grace period the sweep waits for the controller's Pod.
	PodSlack = 10 * time.Second
	// Share is the most that one release gets of one pass.
	Share = 30 * time.Second
	// Window is how long the sweep goes on.
	Window = 180 * time.Second
	// LastCall is how long before the window's end the sweep stops waiting, and lifts the last fences.
	LastCall = 30 * time.Second
	// JobDeadline ends the hook's Job, before Helm's own default timeout of 300 s.
	JobDeadline = 240 * time.Second

	// MinGrace leaves the drain one second.
	MinGrace = StopBound + Margin + time.Second
	// MaxGrace leaves the sweep one share between the wait for the Pod and the last call.
	MaxGrace = Window - LastCall - Share - PodSlack

	// Pause lies between two passes.
	Pause = time.Second
)
