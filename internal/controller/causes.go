package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
)

const (
	// diagnosisLimit leaves a reconcile the time to lift a fence afterwards.
	diagnosisLimit = 10 * time.Second
	// rediagnose spaces diagnoses of one owner, each of which lists every kind.
	rediagnose = 5 * time.Minute
	// causesTold is how many root causes fit in an Event.
	causesTold = 3
)

// warnStuck says why a release is still there, once its deletion has had its time.
func (d deletion) warnStuck(ctx context.Context) {
	if d.client.Now().Sub(d.o.Deleted) < d.OlderThan || time.Since(d.note.diagnosed) < rediagnose {
		return
	}
	d.note.diagnosed = time.Now()
	if causes := d.causes(ctx); causes != "" {
		d.warn(ctx, d.note, d.o.Meta, reasonStuck, fmt.Sprintf("%s is not gone%s. For the fixes: %s", d.o.Release(), causes, advice.Why(d.o.Ref)))
	}
}

// causes returns the root causes of a stuck release as a clause to append, or nothing. Whoever may read the owner may
// read its Events, so this looks with the owner's rights. An owner that has none is told the ids alone.
func (d deletion) causes(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, diagnosisLimit)
	defer cancel()
	client, err := d.Rights.Reach(ctx, d.client, d.o)
	if err != nil {
		return ""
	}
	report, err := diagnose.ExplainRelease(ctx, client, d.o, facts.Options{Driver: d.o.Driver, OlderThan: d.OlderThan})
	roots := report.RootCauses()
	if err != nil || len(roots) == 0 {
		return ""
	}
	roots = roots[:min(len(roots), causesTold)]
	entitled := !d.Rights.Confined(d.o)
	if d.o.Admin {
		// That look was made with unmoor's own rights, which only an owner that its manager made admin has a claim to.
		entitled = false
		if d.adminJobs() {
			entitled, _ = d.jobs.Granted(ctx, d.o)
		}
	}
	if entitled {
		return "; causes: " + describe(roots)
	}
	var ids []string
	for _, root := range roots {
		ids = append(ids, "["+string(root.ID)+"]")
	}
	return "; causes: " + strings.Join(slices.Compact(ids), " ")
}
