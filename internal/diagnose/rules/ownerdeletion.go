package rules

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// terminatingOwner finds what keeps a manager from uninstalling an owner's release.
func terminatingOwner(s *facts.Facts, d facts.Detail) []finding.Finding {
	o, err := readOwner(s, d.Ref)
	if err != nil || s.Within[d.UID] {
		return nil
	}
	// A release can hold its own owner, as a chart that manages itself does.
	s.Within[d.UID] = true
	defer delete(s.Within, d.UID)
	if o.GitOps() != nil {
		return terminatingApplier(s, o)
	}
	causes := slices.Concat(ownersRelease(s, o), missingAccount(s, o), managerJob(s, o))
	if hold.SuspensionOf(o).Foreign() && len(causes) == 0 {
		causes = append(causes, paused(o))
	}
	return causes
}

// managerJob explains the Job in which a manager runs Helm for an owner, if that has not succeeded.
func managerJob(s *facts.Facts, o manager.Owner) []finding.Finding {
	jobs, job := o.Helm().Jobs(), o.InstallJob
	if jobs == nil {
		return nil
	}
	if o.Terminating() {
		job = jobs.UninstallJob(o.Ref)
	}
	d, err := s.DetailOf(job)
	if err != nil {
		return nil
	}
	if o.Terminating() && jobs.Stale(d.Meta, &o.Meta) {
		return []finding.Finding{staleJob(o.Manager, d.Meta, o.Ref)}
	}
	return unready(s, d)
}

func missingAccount(s *facts.Facts, o manager.Owner) []finding.Finding {
	account := object.NewRef(object.ServiceAccount, o.Namespace, o.ServiceAccount)
	// Impersonation needs no ServiceAccount object, so its absence matters only once something fails.
	if o.Admin || o.ServiceAccount == "" || o.Remote || o.Ready.True && !o.Terminating() || !s.Absent(account) {
		return nil
	}
	return []finding.Finding{{
		ID: AccountMissing, Object: account, Summary: fmt.Sprintf("%s acts for %s as %s, which does not exist", o.Manager, o.Ref, account),
		Fix: "Restore the account and its bindings. To remove the release with your own rights instead, use unmoor delete.",
	}}
}
