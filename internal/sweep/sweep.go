// Package sweep is the backstop behind the controller's drain: it stops the controller, and lifts every hold of
// unmoor's that is still there, so that removing unmoor leaves nothing that blocks.
//
// A deleted owner keeps its fence while its manager or its Job may still finish, until [drain.LastCall]. The sweep fails
// if it cannot scale down or list, and has then touched no hold; or if a hold is left, or a new one has appeared.
package sweep

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/drain"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/uninstalljob"
)

// Sweep is one run.
type Sweep struct {
	Client *cluster.Client
	// Deployment is the controller to stop first, if its name is set. Uninstall Jobs are looked for in its namespace.
	Deployment object.Ref
	// Window is how long the sweep may take. No other timing is more than a third of it.
	Window time.Duration
	// Say is told of each step.
	Say func(string)
}

// Report is what a sweep did.
type Report struct {
	Results []drain.Result `json:"results"`
	// Lingering says why the controller may still have been running.
	Lingering string `json:"lingering,omitempty"`
	// Unchecked says why it is not known whether new holds appeared meanwhile.
	Unchecked string `json:"unchecked,omitempty"`
}

// Count returns how many holds had an outcome.
func (r Report) Count(outcome drain.Outcome) int {
	return len(slices.DeleteFunc(slices.Clone(r.Results), func(result drain.Result) bool { return result.Outcome != outcome }))
}

// Clean reports whether no hold is left.
func (r Report) Clean() bool {
	return r.Count(drain.NotReleased) == 0 && r.Unchecked == ""
}

// List returns the owners whose holds a sweep would lift, and changes nothing.
func (s Sweep) List(ctx context.Context) ([]manager.Owner, error) {
	ctx, cancel := context.WithTimeout(ctx, s.listLimit())
	defer cancel()
	held, err := s.drainer().List(ctx)
	if err != nil {
		return nil, fmt.Errorf("the owners could not be listed: %w", err)
	}
	return held, nil
}

// Run sweeps. With an error, no hold has been touched.
func (s Sweep) Run(ctx context.Context) (Report, error) {
	lastCall := time.Now().Add(s.Window - s.scaled(drain.LastCall))
	var report Report
	var err error
	if s.Deployment.Name != "" {
		if report.Lingering, err = s.stopController(ctx, lastCall.Add(-s.scaled(drain.Share))); err != nil {
			return report, fmt.Errorf("no hold was touched, because the controller could not be stopped: %w", err)
		}
	}
	if report.Lingering != "" {
		s.Say("Continuing, although " + report.Lingering)
	}
	held, err := s.List(ctx)
	if err != nil {
		return report, fmt.Errorf("no hold was touched, because %w", err)
	}
	lifting, cancel := context.WithDeadline(ctx, lastCall.Add(s.scaled(drain.LastCall)))
	defer cancel()
	report.Results = s.drainer().Lift(lifting, held, lastCall)
	s.lookAgain(ctx, &report)
	return report, nil
}

// lookAgain finds the holds that a controller which is still running has put on since the first listing.
func (s Sweep) lookAgain(ctx context.Context, report *Report) {
	held, err := s.List(ctx)
	if err != nil {
		report.Unchecked = err.Error()
	}
	for _, o := range held {
		fresh := drain.Result{Owner: o.Ref, Release: o.Release(), Outcome: drain.NotReleased, Why: "it was fenced during the sweep, so unmoor is still running"}
		switch i := slices.IndexFunc(report.Results, func(r drain.Result) bool { return r.Owner == o.Ref }); {
		case i < 0:
			report.Results = append(report.Results, fresh)
		case report.Results[i].Outcome != drain.NotReleased:
			report.Results[i] = fresh
		}
	}
}

func (s Sweep) drainer() *drain.Drainer {
	return &drain.Drainer{
		Keeper: owners.Keeper(s.Client, hold.Command("sweep")), Reach: owners.Client,
		Jobs: &uninstalljob.Jobs{Client: s.Client, Namespace: s.Deployment.Namespace},
	}
}

// listLimit is a share of the default window, and grows with a longer one, so that a fleet of any size can be swept.
func (s Sweep) listLimit() time.Duration {
	return max(s.scaled(drain.Share), s.Window/(drain.Window/drain.Share))
}

func (s Sweep) scaled(d time.Duration) time.Duration {
	return min(d, s.Window/3)
}
