package restore

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
)

// Findings about a restore.
const (
	// MadeAgain lists objects that exist with another UID and other content.
	MadeAgain finding.ID = "made-again"
	// ReleaseMovedOn lists what belongs to a release that has been installed, upgraded or taken over since.
	ReleaseMovedOn finding.ID = "release-moved-on"
	// DeletedSince lists objects that unmoor only edited, and that something else has deleted.
	DeletedSince finding.ID = "deleted-since"
	// StillTerminating lists objects whose deletion has to end first. For a claim or an owner it is a refusal.
	StillTerminating finding.ID = "still-terminating"
	// ClaimUsedSince refuses to start a workload on a claim that something else has begun to use.
	ClaimUsedSince finding.ID = "claim-used-since"
	// NoPlace lists objects whose namespace or kind neither exists nor is in the backup.
	NoPlace finding.ID = "no-place"
	// WouldUninstall is for an owner whose manager could answer with an uninstall.
	WouldUninstall finding.ID = "restore-would-uninstall"
	// NotRestorable notes what no backup holds.
	NotRestorable finding.ID = "not-restorable"
	// KeptFromRunning notes Jobs and Pods that are made, and do not run.
	KeptFromRunning finding.ID = "kept-from-running"
	// StaysRetained notes volumes, and objects like them, that do not get their old policy back.
	StaysRetained finding.ID = "stays-retained"
	// ManagerUpgrades notes an owner whose manager runs Helm as soon as it exists.
	ManagerUpgrades finding.ID = "manager-upgrades"
	// PolicyChanged notes an owner that is made without the setting by which a failed upgrade ends in an uninstall.
	PolicyChanged finding.ID = "failure-policy-changed"
	// BackupUnchecked notes a backup of format 1, or one whose earlier part is missing.
	BackupUnchecked finding.ID = "backup-unchecked"
	// RightsMissing refuses a plan that the user could only carry out in part.
	RightsMissing finding.ID = "rights-missing"
	// Failed means that a step did not end.
	Failed finding.ID = "restore-failed"
)

const madeAgainSummary = "These exist again, differ from the backup, and stay as they are"

// tell adds an object to the finding that says the same, or adds the finding.
func tell(findings *[]finding.Finding, f finding.Finding, ref object.Ref) {
	i := slices.IndexFunc(*findings, func(other finding.Finding) bool { return other.Summary == f.Summary })
	if i < 0 {
		i, *findings = len(*findings), append(*findings, f)
	}
	(*findings)[i].Objects = append((*findings)[i].Objects, ref)
}

// noteOn says in what an object that is made again is not as it was.
func (d *decision) noteOn(o *saved) {
	u := o.Whole()
	suspended, _, _ := unstructured.NestedBool(u.Object, "spec", "suspend")
	gates, _, _ := unstructured.NestedSlice(u.Object, "spec", "schedulingGates")
	row, isData := data.RowOf(d.apis, &o.meta)
	f := finding.Finding{ID: NotRestorable}
	keepsHistory := func(unit object.Ref) bool {
		return len(d.records[unit]) > 0 && (d.newest[unit].Name == "" || d.moved[unit] != "" && d.moved[unit] != installedAgain)
	}
	if o.IsWorkload() && len(d.Only) > 0 && slices.ContainsFunc(o.units(), keepsHistory) {
		tell(&d.Notes, finding.Finding{
			ID: ReleaseMovedOn, Summary: "These are added to a release whose history stays as it is. If it has changed, they run beside its own workloads",
			Caution: "One Service can then send requests to both, and no upgrade deletes these.",
		}, o.Ref)
	}
	switch {
	case d.changed[o.Ref].ID != "":
		f = d.changed[o.Ref]
	case o.Is(object.Job) && suspended && o.Finished == nil, o.Is(object.Pod) && len(gates) > 0:
		f = finding.Finding{ID: KeptFromRunning, Summary: "These are made suspended, or with a scheduling gate, so that they do not run again"}
	case o.Policy != "" && !o.Is(object.Volume):
		f = finding.Finding{ID: StaysRetained, Summary: "These get the policy Retain, since their new claims are not bound to them"}
	case o.Is(object.Service) && text(u, "spec", "type") == string(corev1.ServiceTypeLoadBalancer):
		f.Summary = "These get new load balancers, which may have other addresses"
	case o.Outlived || data.IsVolumeOrClaim(&o.meta) || owners.Is(o.Ref):
		return
	case isData:
		f.Summary = "These are created again, empty. No backup holds " + row.Holds
	case o.IsCustom() && len(o.meta.OutsideFinalizers()) > 0:
		f.Summary = "These are created again, but what their operators removed outside the cluster does not come back"
	default:
		return
	}
	tell(&d.Notes, f, o.Ref)
}

func notesOnFiles(b *backup.Backup) (notes []finding.Finding) {
	if len(b.Files) > 0 && b.Files[0].Format == 1 {
		notes = append(notes, finding.Finding{
			ID: BackupUnchecked, Summary: "This backup is from an older unmoor. It has no checksum, no owner references, and does not name its cluster",
			Caution: "Check that the context is the right one.",
		})
	}
	if b.Missing != "" {
		notes = append(notes, finding.Finding{
			ID: BackupUnchecked, Summary: "An earlier attempt saved more in " + b.Missing + ", which does not exist",
			Fix: "Put that file into this folder. Without it, only what was left after that attempt is put back",
		})
	}
	return notes
}
