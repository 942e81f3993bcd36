package rules

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
	"github.com/unmoor-dev/unmoor/internal/upgrade"
)

// KindMissing means that a chart has an object whose kind, or version of it, the cluster does not serve.
const KindMissing finding.ID = "kind-missing"

// trial is the dry run of one object.
type trial struct {
	*upgrade.Upgrade
	history.Entry
	upgrade.Outcome
}

// part names one object or kind of one upgrade.
type part struct {
	upgrade *upgrade.Upgrade
	ref     object.Ref
}

// attempt is the dry runs of one upgrade.
type attempt struct {
	*facts.Facts
	*upgrade.Upgrade
	// changes are what the upgrade writes before the objects that may depend on it.
	changes []history.Entry
	// trials are those that the server has answered.
	trials    []trial
	unserved  []history.Entry
	forbidden []object.Ref
}

// tryUpgrade returns all that the server would reject of an upgrade, and the answers themselves.
func tryUpgrade(s *facts.Facts, u *upgrade.Upgrade, release history.Release, owner *manager.Owner) ([]finding.Finding, []trial) {
	a := &attempt{Facts: s, Upgrade: u, changes: snapshot.Settle(s.Snapshot, u, u.Changes)}
	for i, entry := range slices.Concat(u.To, u.Hooks) {
		a.try(i, entry)
	}
	var findings []finding.Finding
	for _, t := range a.trials {
		if needed := a.awaited(t); needed != "" {
			s.NoteBlind("it needs "+needed+", which this upgrade writes first", t.String())
		} else if t.Refusal.Code == http.StatusForbidden && lacksRight.MatchString(t.Refusal.Message) {
			a.forbidden = append(a.forbidden, t.Ref)
		} else {
			findings = append(findings, rejection(s, t)...)
		}
	}
	return slices.Concat(missingKinds(a), facts.Distinct(findings), missingRights(a, release), accountRights(a, owner)), a.trials
}

func (a *attempt) try(i int, entry history.Entry) {
	kind, err := a.APIs.Kind(entry.GroupKind())
	served := err == nil && slices.Contains(kind.Versions, entry.Version)
	switch {
	case !served && a.changedCRD(entry.Ref) != "":
		a.NoteBlind("it needs "+a.changedCRD(entry.Ref)+", which this upgrade writes first", entry.String())
		return
	case !served && slices.Contains(a.APIs.Down(), entry.Group):
		a.Unseen(entry.String(), cluster.ErrDiscovery)
		return
	case !served:
		a.unserved = append(a.unserved, entry)
		return
	}
	// An aggregated API server may ignore dryRun and do the real thing.
	if crd, custom := crdOf(a.Facts, entry.GroupKind()); custom {
		if _, err := a.TryMeta(crd); err != nil {
			a.NoteBlind("no CRD can be read for it, so a dry run may not be safe", entry.String())
			return
		}
	}
	type nth struct {
		*upgrade.Upgrade
		i int
	}
	u := a.Upgrade
	out, err := snapshot.Ask(a.Snapshot, nth{u, i}, func(ctx context.Context, c cluster.Reader) (upgrade.Outcome, error) {
		if i >= len(u.To) {
			return u.TryHook(ctx, c, entry)
		}
		return u.Try(ctx, c, entry)
	})
	switch {
	case apierrors.IsForbidden(err):
		a.forbidden = append(a.forbidden, entry.Ref)
	case err != nil:
		a.Unseen(entry.String(), err)
	default:
		a.trials = append(a.trials, trial{u, entry, out})
	}
}

// changedCRD names the CRD of an object's kind, if the upgrade adds or changes it.
func (a *attempt) changedCRD(ref object.Ref) string {
	return snapshot.Derive(a.Snapshot, part{a.Upgrade, object.NewRef(ref.GroupKind(), "", "")}, func() string {
		for _, change := range a.changes {
			if change.Is(object.CRD) && strings.HasSuffix(change.Name, "."+ref.Group) && definitionIn(change.JSON).Spec.Names.Kind == ref.Kind {
				return change.String()
			}
		}
		return ""
	})
}

// awaited names another object of the upgrade that a refusal may be about. A dry run does not see what the one before
// it would have written.
func (a *attempt) awaited(t trial) string {
	refusal := t.Refusal
	if refusal.Code == 0 {
		return ""
	}
	if crd := a.changedCRD(t.Ref); crd != "" && refusal.Code != http.StatusForbidden {
		return crd
	}
	noNamespace := refusal.Code == http.StatusNotFound && refusal.Details != nil && refusal.Details.Kind == "namespaces"
	if noNamespace && a.Install && t.Entry.Namespace == a.Marks.Namespace {
		return facts.NamespaceRef(a.Marks.Namespace).String() // Helm's --create-namespace.
	}
	for _, change := range a.changes {
		var about bool
		switch change.Kind {
		case "Namespace":
			about = noNamespace && change.Name == t.Entry.Namespace
		case "ResourceQuota":
			about = strings.Contains(refusal.Message, " quota: "+change.Name)
		case "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding":
			about = strings.Contains(refusal.Message, "'"+change.Name+"'")
		case "ServiceAccount", "Role", "ClusterRole", "RuntimeClass", "PriorityClass":
			about = strings.Contains(refusal.Message, fmt.Sprintf("%q not found", change.Name)) || strings.Contains(refusal.Message, "with name "+change.Name+" was found")
		}
		if about && change.Ref != t.Ref {
			return change.String()
		}
	}
	return ""
}

func missingKinds(a *attempt) (findings []finding.Finding) {
	typeOf := func(e history.Entry) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: e.GroupKind().WithVersion(e.Version).GroupVersion().String(), Kind: e.Kind}
	}
	for _, entries := range facts.GroupBy(a.unserved, typeOf) {
		missing := typeOf(entries[0])
		f := finding.Finding{
			ID: KindMissing, Object: entries[0].Ref, Summary: fmt.Sprintf("The cluster does not serve %s of %s", missing.Kind, missing.APIVersion),
			Fix: "Install its CRD first, or turn these objects off in the chart's values.",
		}
		if kind, err := a.APIs.Kind(entries[0].GroupKind()); err == nil {
			f.Evidence, f.Fix = []string{"it serves " + strings.Join(kind.Versions, ", ")}, "Use a version of the chart that has one of those."
		} else if a.Install {
			f.Fix += " If the chart has the CRD in crds/, render it with --include-crds."
		}
		for _, entry := range entries {
			f.Objects = append(f.Objects, entry.Ref)
		}
		findings = append(findings, f)
	}
	return findings
}

// missingRights blames the user's rights only if they may store a record. Any other user is not the one who runs Helm.
func missingRights(a *attempt, release history.Release) []finding.Finding {
	if len(a.forbidden) == 0 {
		return nil
	}
	store := cluster.Need{Verb: "create", Ref: object.NewRef(a.Driver.Kinds()[0], release.StorageNamespace, "")}
	denied, err := snapshot.Ask(a.Snapshot, store, func(ctx context.Context, c cluster.Reader) ([]cluster.Need, error) {
		return c.Denied(ctx, []cluster.Need{store})
	})
	if err != nil || len(denied) > 0 {
		for _, ref := range a.forbidden {
			a.NoteBlind("a dry run needs the right to write", ref.String())
		}
		return nil
	}
	f := facts.About(plan.RightsMissing, a.forbidden, "needs rights that you lack", "need rights that you lack")
	f.Fix = "Helm has to get, create and patch each object, and to hold every right that a role of the chart grants. " +
		"Ask for those rights, or turn the objects off in the chart's values."
	return []finding.Finding{f}
}

// accountRights goes by the roles, since a dry run as another account needs the right to impersonate it.
func accountRights(a *attempt, o *manager.Owner) []finding.Finding {
	if o == nil || o.Admin || o.Remote || o.ServiceAccount == "" {
		return nil
	}
	account, policy := object.NewRef(object.ServiceAccount, o.Namespace, o.ServiceAccount), a.PolicyOf(o.Namespace)
	f := finding.Finding{
		ID: AccountForbidden, Object: account, Fix: "Grant it those rights, or turn the objects off in the chart's values.",
		Summary: fmt.Sprintf("%s acts for %s as %s, which no role allows to write these", o.Manager, o.Ref, account),
	}
	for _, t := range a.trials {
		verb := "patch"
		if t.Live == nil {
			verb = "create"
		}
		if kind, err := a.APIs.Kind(t.GroupKind()); errors.Join(err, policy.Err) == nil && !policy.Allows(account, verb, kind, t.Entry.Namespace) {
			f.Objects = append(f.Objects, t.Ref)
		}
	}
	if len(f.Objects) == 0 {
		return nil
	}
	return []finding.Finding{f}
}
