package recovery

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// Findings about a release's owner.
const (
	// SeveralOwners means that more than one owner names the release.
	SeveralOwners finding.ID = "several-owners"
	// OwnerUnknown means that the release may have an owner which could not be seen. It is a refusal if the records
	// show Flux's hand, or if the reason is not a lack of rights.
	OwnerUnknown finding.ID = "owner-unknown"
	// OwnerUnproven means that a HelmRelease names records in another namespace, and that they do not name it back.
	OwnerUnproven finding.ID = "owner-unproven"
	// OwnerTerminating means that the owner is being deleted, so that the release is not wanted.
	OwnerTerminating finding.ID = "owner-terminating"
)

// checkOwner adds what any manager has to say about a plan that writes.
func (p *Plan) checkOwner(s Snapshot, options Options) {
	switch {
	case s.Several != nil:
		p.refuse(finding.Finding{
			ID: SeveralOwners, Object: s.Release, Objects: s.Several.Owners,
			Summary: fmt.Sprintf("%s has %d owners, which would undo each other's work", s.Release, len(s.Several.Owners)),
			Fix:     "Give each its own release.",
			Caution: "Deleting or renaming one of them makes its manager uninstall this release, unless it is suspended first.",
		})
		return
	case s.Owner == nil:
		p.checkNoOwner(s)
		return
	}
	o := s.Owner
	p.Refusals = append(p.Refusals, manager.TooOldRefusals(*o)...)
	if o.Terminating() {
		p.refuse(finding.Finding{
			ID: OwnerTerminating, Object: o.Ref, Summary: fmt.Sprintf("%s is being deleted", o.Ref),
			Fix: "Finish the deletion:", Command: advice.Delete(o.Ref),
		})
	}
	if !s.ownerProven() && s.Named != s.Release {
		p.refuse(finding.Finding{
			ID: OwnerUnproven, Object: o.Ref,
			Summary:  fmt.Sprintf("%s points at records in namespace %s, but none of them was written for it", o.Ref, s.Release.Namespace),
			Evidence: []string{fmt.Sprintf("%s labels every object of a manifest with its %s, and no revision has that label", o.Manager, o.Kind)},
			Fix:      "If that release is yours to repair, name it yourself:", Command: advice.Recover(s.Release),
		})
	}
	if options.Rollback {
		p.refuse(finding.Finding{
			ID: NoRollback, Object: o.Ref,
			Summary: fmt.Sprintf("%s manages this release, and would undo a rollback", o.Ref),
			Fix:     "Leave out --strategy rollback.",
		})
	}
	if s.suspendedByOthers() && !p.Does(manager.Force) {
		p.note(manager.SuspendedByOther(*o))
	}
}

func (p *Plan) checkNoOwner(s Snapshot) {
	var origin object.Ref
	if origins := s.origins(); len(origins) > 0 {
		origin = origins[0]
	}
	f := finding.Finding{ID: OwnerUnknown, Object: s.Release}
	if s.Unseen != nil {
		first, _, _ := strings.Cut(s.Unseen.Error(), "\n")
		f.Evidence = []string{first}
	}
	switch {
	case s.Unseen != nil && origin.Name != "":
		f.Summary = fmt.Sprintf("%s was written for %s, which could not be read", s.Release, origin)
		f.Fix = fmt.Sprintf("Run this as a user who may list %ss: some settings make %s answer a repair with an uninstall.", origin.Kind, owners.ManagerOf(origin))
		p.refuse(f)
	case s.Unseen != nil && !apierrors.IsForbidden(s.Unseen):
		f.Summary = fmt.Sprintf("Whether %s has an owner is not known", s.Release)
		p.refuse(f)
	case s.Unseen != nil:
		f.Summary, f.Evidence = "You may not list owners everywhere; the records show none, so the release is treated as plain Helm's", nil
		p.note(f)
	case origin.Name != "":
		f.Summary = fmt.Sprintf("The release was written for %s, which does not manage it from this cluster", origin)
		f.Caution = fmt.Sprintf("If %s manages it from another cluster, recover the %s there, where its remediation can be checked.", owners.ManagerOf(origin), origin.Kind)
		p.note(f)
	}
}

func (s Snapshot) suspendedByOthers() bool {
	return hold.SuspensionOf(*s.Owner).Foreign()
}

// ownerProven reports whether more than the owner's own word ties it to the records. It needs no proof for its own
// namespace, nor in a cluster to which it brings the credentials, nor under k3s, where every HelmChart acts as admin.
func (s Snapshot) ownerProven() bool {
	o := s.Owner
	return !o.Signs || o.Remote || o.Namespace == s.Release.Namespace ||
		len(s.History.Records) == 0 || slices.Contains(s.origins(), o.Ref)
}

// origins returns the owners for which the records were written, newest first.
func (s Snapshot) origins() []object.Ref {
	var origins []object.Ref
	for _, record := range slices.Backward(s.History.Records) {
		if record.Payload == nil {
			continue
		}
		// A manager that signs does so in every document.
		for _, document := range history.SplitManifest(record.Payload.Manifest) {
			if entries, _ := history.ParseManifest(document); len(entries) > 0 { // What is no object has no labels.
				if origin := owners.Origin(manager.Entry{JSON: entries[0].JSON}.Meta().Labels); origin.Name != "" {
					origins = append(origins, origin)
				}
				break
			}
		}
	}
	return origins
}
