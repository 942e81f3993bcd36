package controller

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
)

// The values of the label "result".
const (
	resultRecovered = "recovered"
	resultRefused   = "refused"
	resultFailed    = "failed"
	resultStarted   = "started"
	resultSucceeded = "succeeded"
)

// The values of the label "purpose".
const (
	purposeGuard    = "guard"
	purposeRepair   = "repair"
	purposeCommand  = "command"
	purposeDeletion = "deletion"
)

// metrics is a collector. Its gauges are worked out from the caches at each scrape, so they cannot drift.
type metrics struct {
	recoveries, uninstalls *prometheus.CounterVec
	letGo, staleJobs       prometheus.Counter
	wedged, fences, oldest *prometheus.Desc

	r *reconciler
}

func newMetrics(r *reconciler) *metrics {
	byResult := func(name, help string, results ...string) *prometheus.CounterVec {
		counters := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"result"})
		for _, result := range results {
			counters.WithLabelValues(result) // An alert on an increase needs the zero.
		}
		return counters
	}
	return &metrics{
		r:          r,
		recoveries: byResult("unmoor_recoveries_total", "Repairs of wedged releases.", resultRecovered, resultRefused, resultFailed),
		uninstalls: byResult("unmoor_uninstall_jobs_total", "Uninstall Jobs.", resultStarted, resultSucceeded, resultFailed),
		letGo:      prometheus.NewCounter(prometheus.CounterOpts{Name: "unmoor_let_go_total", Help: "Owners whose fence was removed while their release was not confirmed gone."}),
		staleJobs:  prometheus.NewCounter(prometheus.CounterOpts{Name: "unmoor_stale_jobs_removed_total", Help: "Stale delete Jobs of k3s's that were removed."}),
		wedged:     prometheus.NewDesc("unmoor_wedged_releases", "Releases that were found wedged and are not repaired.", nil, nil),
		fences:     prometheus.NewDesc("unmoor_fences", "Owners that carry the fence.", []string{"purpose"}, nil),
		oldest:     prometheus.NewDesc("unmoor_fence_oldest_age_seconds", "Age of the oldest fence, other than a standing one.", []string{"purpose"}, nil),
	}
}

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(m, descriptions)
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, counter := range []prometheus.Collector{m.recoveries, m.uninstalls, m.letGo, m.staleJobs} {
		counter.Collect(out)
	}
	out <- prometheus.MustNewConstMetric(m.wedged, prometheus.GaugeValue, float64(m.r.memory.countWedged()))
	counts, ages := map[string]int{}, map[string]time.Duration{}
	for _, o := range m.r.cache.owners() {
		if !hold.Fenced(o.Meta) {
			continue
		}
		purpose, since := purposeOf(*o)
		if counts[purpose]++; !since.IsZero() {
			ages[purpose] = max(ages[purpose], m.r.client.Now().Sub(since))
		}
	}
	for _, purpose := range []string{purposeGuard, purposeRepair, purposeCommand, purposeDeletion} {
		out <- prometheus.MustNewConstMetric(m.fences, prometheus.GaugeValue, float64(counts[purpose]), purpose)
		if purpose != purposeGuard {
			out <- prometheus.MustNewConstMetric(m.oldest, prometheus.GaugeValue, ages[purpose].Seconds(), purpose)
		}
	}
}

func purposeOf(o manager.Owner) (purpose string, since time.Time) {
	switch term, hasTerm := hold.TermOn(o.Meta); {
	case o.Terminating():
		return purposeDeletion, o.Deleted
	case !hasTerm:
		return purposeGuard, time.Time{}
	case term.Holder == hold.Controller:
		return purposeRepair, term.Since
	default:
		return purposeCommand, term.Since
	}
}
