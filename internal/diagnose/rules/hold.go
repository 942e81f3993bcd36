package rules

import (
	"fmt"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/recovery"
)

func fence(s *facts.Facts, d facts.Detail) finding.Finding {
	f := finding.Finding{ID: Fenced, Object: d.Ref, Summary: "unmoor's fence keeps " + d.String() + " until what it deployed is confirmed gone"}
	if term, ok := hold.TermOn(d.Meta); ok && term.Commanded(s.Now) {
		f.Evidence = []string{"it is held by " + string(term.Holder)}
	}
	if !s.Overdue(d.Deleted) {
		f.ID = InProgress
		return f
	}
	f.Fix, f.Command = "Finish the teardown, which removes the fence:", advice.Delete(d.Ref)
	f.Caution = advice.LossByUnblock(d.GroupKind(), hold.Fence)
	return f
}

func expiredHold(s *facts.Facts, o manager.Owner) []finding.Finding {
	term, hasTerm := hold.TermOn(o.Meta)
	if hasTerm && term.Expires.After(s.Now) && o.GitOps() != nil && !o.Terminating() {
		return []finding.Finding{{
			ID: InProgress, Object: o.Ref, Summary: fmt.Sprintf("%s is held by %s", o.Ref, term.Holder),
			Fix: "If that command was interrupted, run it again.",
		}}
	}
	if o.Terminating() || hasTerm && term.Expires.After(s.Now) || !hasTerm && hold.SuspensionOf(o) != hold.Ours {
		return nil
	}
	f := finding.Finding{
		ID: HoldExpired, Object: o.Ref, Summary: "unmoor's hold on " + o.String() + " has expired, and is still on it",
		Fix: "Finish the repair, which removes it:", Command: advice.Recover(o.Ref),
	}
	if o.GitOps() != nil || term.Holder != hold.Controller && term.Holder.Verb() != recovery.Verb {
		f.Fix, f.Command = "Run the interrupted command again. To only remove the hold:", advice.Sweep()
	}
	if term.Holder != "" {
		f.Evidence = append(f.Evidence, fmt.Sprintf("it was taken by %s, and expired %s ago", term.Holder, s.Age(term.Expires)))
	}
	if o.Suspended {
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s does nothing for it meanwhile", o.Manager))
	}
	return []finding.Finding{f}
}
