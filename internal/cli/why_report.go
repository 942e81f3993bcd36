package cli

import (
	"context"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/diagnose"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
)

// afterthought bounds the diagnosis that ends a command whose own time has run out.
const afterthought = 20 * time.Second

// printDiagnosis prints a report on a subject, such as ": Pod shop/web" or " in namespace shop", and returns the exit status that it means.
func (a *app) printDiagnosis(subject string, r diagnose.Report) status {
	a.progress.Done()
	a.localize(r.Findings)
	if a.localize(r.Notes); len(r.Notes) > 0 {
		a.out.Linef(report.Heading, "Note")
		a.out.Findings(report.Plain, r.Notes)
		a.out.Blank()
	}
	exit := statusOK
	if len(r.BlindSpots) > 0 {
		exit = statusBlind
	}
	switch {
	case r.State == diagnose.Stuck:
		exit = statusStuck
		a.out.Findings(report.Warn, r.Findings)
		a.out.Blank()
		a.out.Linef(report.Bad, "Stuck%s, %s.", subject, finding.Count(len(r.RootCauses()), "root cause"))
	case r.State == diagnose.Slow:
		a.out.Findings(report.Heading, r.Findings)
		a.out.Blank()
		a.out.Linef(report.Good, "Slow, not stuck%s. Nothing was seen to block it.", subject)
	case len(r.Notes) > 0 && exit == statusOK:
		a.out.Linef(report.Warn, "Nothing stuck%s. Read what is noted above.", subject)
	case exit == statusBlind:
		a.out.Linef(report.Warn, "Nothing stuck%s, in what could be seen.", subject)
	default:
		a.out.Linef(report.Good, "Nothing stuck%s.", subject)
	}
	a.printBlindSpots(r.BlindSpots)
	return exit
}

func (a *app) printBlindSpots(spots []facts.BlindSpot) {
	for _, spot := range spots {
		unseen := finding.Some(spot.Unseen)
		if a.out.Verbose {
			unseen = strings.Join(spot.Unseen, ", ")
		}
		a.out.Hang(report.Warn, "", "  ", "Not seen ("+spot.Reason+"): "+unseen)
	}
}

// explainShortfall diagnoses the objects that a command ended without, on time of its own. It returns nil after an
// interrupt, or if the cluster no longer answers: the command's own report then stands alone.
func (a *app) explainShortfall(ctx context.Context, s *session, refs []object.Ref, deleting bool) *diagnose.Report {
	if len(refs) == 0 || ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, afterthought)
	defer cancel()
	a.progress.Status("Looking for the causes")
	defer a.progress.Done()
	contact, cancelContact := context.WithTimeout(ctx, afterthought/4)
	defer cancelContact()
	if _, err := s.Rediscover(contact); err != nil {
		return nil
	}
	options := s.diagnosisOptions()
	// They have had all the time that the user would give.
	options.Deleting, options.Remote, options.OlderThan = deleting, true, 0
	diagnosis, err := diagnose.Explain(ctx, s.Client, refs, options)
	if err != nil || len(diagnosis.Findings)+len(diagnosis.BlindSpots) == 0 {
		return nil
	}
	a.localize(diagnosis.Findings)
	return &diagnosis
}

// printShortfall prints what explainShortfall returned.
func (a *app) printShortfall(diagnosis *diagnose.Report) {
	if diagnosis == nil {
		return
	}
	if len(diagnosis.Findings) > 0 {
		a.out.Blank()
		a.out.Linef(report.Heading, "Why:")
		a.out.Findings(report.Warn, diagnosis.Findings)
	}
	a.printBlindSpots(diagnosis.BlindSpots)
}
