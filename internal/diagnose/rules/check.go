package rules

import (
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/recovery"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
	"github.com/unmoor-dev/unmoor/internal/upgrade"
)

const (
	// RecordTooLarge means that the next record does not fit in a Secret.
	RecordTooLarge finding.ID = "record-too-large"
	// CRDSkipped means that a chart's crds/ folder has a change, which no upgrade applies.
	CRDSkipped finding.ID = "crd-skipped"
)

// Forecast is what an upgrade would do.
type Forecast struct {
	Rejected, Destroyed, Skipped, Notes []finding.Finding
	// Deleted and Kept are the objects that the chart no longer has.
	Deleted, Kept []object.Ref
}

// CheckUpgrade says what the next upgrade of a release would do. The owner can be nil.
func CheckUpgrade(s *facts.Facts, records history.Release, owner *manager.Owner, u *upgrade.Upgrade) Forecast {
	rejected, trials := tryUpgrade(s, u, records, owner)
	if len(records.Records) > 0 {
		rejected = append(facts.Where(wedges(s, records, owner), func(f finding.Finding) bool {
			return f.ID != recovery.SeveralDeployed && f.ID != recovery.LabelDisagrees
		}), rejected...)
	}
	if u.RecordSize > upgrade.MaxRecord {
		rejected = append(rejected, finding.Finding{
			ID: RecordTooLarge, Object: records.Ref(), Summary: fmt.Sprintf("The next record takes %d KiB, and Kubernetes stores at most 1024", u.RecordSize>>10),
			Fix: "Leave large files out of the chart with .helmignore, or move its CRDs to a chart of their own.",
		})
	}
	losses := lossesOf(s, records, owner, u, trials)
	return Forecast{Rejected: rejected, Destroyed: losses.Findings, Skipped: skippedCRDs(s, u), Notes: losses.Notes, Deleted: losses.Deleted, Kept: losses.Kept}
}

// lossesOf returns all that an upgrade destroys once the server takes it.
func lossesOf(s *facts.Facts, records history.Release, owner *manager.Owner, u *upgrade.Upgrade, trials []trial) plan.Losses {
	drop := plan.Drop{Unit: release.New(s.Snapshot, records, owner), Dropped: u.Dropped(), Others: map[object.Ref]string{}}
	for _, t := range facts.Where(trials, func(t trial) bool { return t.Is(object.StatefulSet) }) {
		for _, claim := range scaledAway(s, t) {
			drop.Others[claim] = fmt.Sprintf("is that of a replica which %s loses under whenScaled: Delete", t.Ref)
		}
	}
	for _, hook := range u.DeletedHooks() {
		if m, err := s.Find(hook); err == nil && (hook.Is(object.StatefulSet) || hooks.Lasting(s.APIs, m)) {
			drop.Others[hook] = "is a hook that Helm deletes"
		}
	}
	losses := plan.LossesOf(s.Snapshot, drop)
	for _, unknown := range losses.Unknown {
		s.NoteBlind("what is destroyed is not known", unknown.Summary)
	}
	losses.Findings = append(losses.Findings, droppedOperator(s, u, losses.Deleted)...)
	return losses
}

func scaledAway(s *facts.Facts, set trial) []object.Ref {
	if set.Live != nil {
		return set.ScalesAway(set.Ref, set.Live)
	}
	return upgrade.AdoptedAway(set.Ref, set.JSON, func() []*object.Meta {
		s.See(snapshot.Scope{Kind: object.Pod, Namespace: set.Namespace})
		return s.OfKind(object.Pod)
	})
}

// skippedCRDs reports those of crds/ that have changed since the last revision, and that nobody has applied.
func skippedCRDs(s *facts.Facts, u *upgrade.Upgrade) []finding.Finding {
	var skipped []object.Ref
	for _, crd := range u.CRDs {
		unchanged := slices.ContainsFunc(u.EarlierCRDs, func(earlier history.Entry) bool { return string(earlier.JSON) == string(crd.JSON) })
		if u.Install || unchanged || !crd.Is(object.CRD) {
			continue
		}
		live, err := snapshot.Get[apiextensionsv1.CustomResourceDefinition](s.Snapshot, crd.Ref)
		if s.Unseen(crd.String(), err); cluster.Absent(err) || err == nil && !equality.Semantic.DeepEqual(live.Spec.Versions, definitionIn(crd.JSON).Spec.Versions) {
			skipped = append(skipped, crd.Ref)
		}
	}
	if len(skipped) == 0 {
		return nil
	}
	f := facts.About(CRDSkipped, skipped, "is new or changed in crds/, which an upgrade never applies", "are new or changed in crds/, which an upgrade never applies")
	f.Fix = "Apply them yourself before the upgrade, as the chart's upgrade notes say. helm show crds prints them."
	f.Caution = "Until then, the server drops or rejects the fields that are new."
	return []finding.Finding{f}
}
