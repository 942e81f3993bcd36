package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// The reasons for which an object that has to do with the target stays.
const (
	keptByPolicy   finding.ID = "kept-by-policy"
	keptData       finding.ID = "kept-data"
	keptHistory    finding.ID = "kept-history"
	unreachedClaim finding.ID = "claim-left"
	chartCRD       finding.ID = "crd-left"
	possibleCRD    finding.ID = "crd-maybe-from-subchart"
	notOwned       finding.ID = "not-owned"
	outsideHook    finding.ID = "hook-left"
	lookalike      finding.ID = "lookalike"
	neededByData   finding.ID = "needed-by-data"
	otherRecords   finding.ID = "other-records"
	orphaned       finding.ID = "orphaned-as-asked"
	setAside       finding.ID = "record-copy-left"
	leftByManager  finding.ID = "left-by-manager"
	forgotten      finding.ID = "forgotten"
	madeAtRunTime  finding.ID = "made-at-run-time"
)

// Staying is a group of objects that have to do with the target, and stay for one reason.
type Staying struct {
	finding.Finding
	// Verdict is empty for what no inventory has.
	Verdict inventory.Verdict `json:"verdict,omitempty"`
}

var stayTexts = map[inventory.Ground]finding.Finding{
	inventory.KeptByPolicy: {ID: keptByPolicy, Summary: "Kept by helm.sh/resource-policy, or by their manager's opt-out"},
	inventory.KeptData:     {ID: keptData, Summary: "Data, kept by --keep-data"},
	inventory.NeededByData: {
		ID: neededByData, Summary: "Secrets that data which stays may need, and that no manifest would make again",
		Caution: "If you install the release again, a hook may replace them. Save a copy first.",
	},
	inventory.SetClaimLeft: {
		ID: unreachedClaim, Summary: "Claims of a StatefulSet, which Kubernetes leaves behind",
		Fix: "--delete-data deletes them too. Once the release is gone, name them as targets",
	},
	inventory.CRDLeft: {
		ID: chartCRD, Summary: "CRDs that their manager never removes: those of a chart's crds/ folder, or of an Application",
		Fix: "--delete-crds deletes them too. Once the release is gone, name them as targets",
	},
	inventory.HookLeft:      {ID: outsideHook, Summary: "Left from hooks outside the release's namespace, and left alone under --no-hooks"},
	inventory.Orphaned:      {ID: orphaned, Summary: "Dependents that stay because of spec.uninstall.deletionPropagation"},
	inventory.LeftByManager: {ID: leftByManager, Summary: "Applied for an owner that is deleted, and is set to leave them", Fix: "--cascade deletes them too"},
	inventory.Forgotten:     {ID: forgotten, Summary: "Left by unmoor forget, for another manager", Fix: "To delete them, name them as targets"},
	inventory.RecordCopy:    {ID: setAside, Summary: "Copies that unmoor recover made of unreadable records; they may hold the release's values"},

	inventory.MarkedOtherwise: {ID: notOwned, Summary: "Named by the release, but their live marks do not name it"},
	inventory.ManagedByOther:  {ID: notOwned, Summary: "They have the target's marks, but another manager applies them now"},
	inventory.TwinRecord:      {ID: otherRecords, Summary: "The records of another release of the same name"},

	inventory.CopiedMarks:   {ID: lookalike, Summary: "They have the target's marks, which may have been copied"},
	inventory.DoubtfulHook:  {ID: lookalike, Summary: "They have the name of one of the release's hooks, and may be another's"},
	inventory.DoubtfulClaim: {ID: lookalike, Summary: "Claims that a StatefulSet uses by their names, and that something else has made"},
}

// staying lists what stays, by reason.
func staying(s *snapshot.Snapshot, c *cascade.Cascade, runTime []object.Ref, leaving []*object.Meta) []Staying {
	byGround := map[inventory.Ground][]inventory.Object{}
	for _, o := range c.SortedStaying() {
		if !slices.ContainsFunc(leaving, func(m *object.Meta) bool { return m.UID == o.UID }) {
			byGround[o.Ground] = append(byGround[o.Ground], o)
		}
	}
	var all []Staying
	for _, ground := range slices.Sorted(maps.Keys(byGround)) {
		if ground.Verdict() == inventory.Lookalike {
			all = append(all, lookalikes(s, c.Units, stayTexts[ground], byGround[ground])...)
		} else {
			all = append(all, group(stayTexts[ground], byGround[ground]))
		}
	}
	for _, f := range append([]finding.Finding{
		{ID: keptHistory, Objects: keptRecords(c), Summary: "The history, kept as asked"},
		{
			ID: possibleCRD, Objects: possibleCRDs(s, c), Fix: "If nothing else uses one, unmoor delete crd/NAME removes it",
			Summary: "CRDs that the release uses and no release owns; a subchart's crds/ may have installed them",
		},
		{ID: madeAtRunTime, Objects: runTime, Summary: "Probably made at run time by the release's workloads; no record names them"},
	}, slices.Concat(retainedVolumes(s, c, leaving), c.LeftOut)...) {
		if len(f.Objects) > 0 {
			all = append(all, Staying{Finding: f})
		}
	}
	return all
}

func group(f finding.Finding, objects []inventory.Object) Staying {
	const mostEvidence = 4
	for _, o := range objects {
		if f.Objects = append(f.Objects, o.Ref); len(f.Evidence) < mostEvidence && !slices.Contains(f.Evidence, o.Evidence) {
			f.Evidence = append(f.Evidence, o.Evidence)
		}
	}
	return Staying{f, objects[0].Verdict}
}

// lookalikes makes a group for each namespace, which one command can name. That command is unmoor's own, so that it
// shows a plan, and refuses data and foreign objects.
func lookalikes(s *snapshot.Snapshot, units []*cascade.Unit, f finding.Finding, objects []inventory.Object) []Staying {
	byNamespace := map[string][]inventory.Object{}
	for _, o := range objects {
		byNamespace[o.Namespace] = append(byNamespace[o.Namespace], o)
	}
	var groups []Staying
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		g := group(f, byNamespace[namespace])
		g.Fix, g.Command = "Only if you know that nobody needs them, delete them", advice.Delete(g.Objects...)
		for _, o := range byNamespace[namespace] {
			if data.Is(s, o.Meta) {
				g.Caution = "Some of them hold data, which no backup saves."
			}
			// A label of Argo CD's can be Helm's instance label too.
			if marks, marked := o.Marks(); marked && !slices.ContainsFunc(units, func(u *cascade.Unit) bool { return u.Marks == marks }) {
				g.Fix, g.Command = fmt.Sprintf("Leave them: Helm installed %s for the release %s/%s", o.Ref, marks.Namespace, marks.Name), advice.Command{}
			}
		}
		groups = append(groups, g)
	}
	return groups
}

func keptRecords(c *cascade.Cascade) []object.Ref {
	return cascade.Refs(c.Where(func(item *cascade.Item) bool {
		return item.Reason == cascade.AsRecord && item.Unit.KeepsHistory(c.Options) && c.Namespaces[item.Namespace] == nil
	}))
}

// undecided reports whether nothing has been said of an object, and nobody owns it.
func undecided(c *cascade.Cascade, m *object.Meta) bool {
	_, stays := c.Staying[m.UID]
	_, marked := m.Marks()
	return c.Item(m.UID) == nil && !stays && !marked
}

// possibleCRDs returns the unowned CRDs of the kinds that a manifest uses. No record holds a subchart's crds/.
func possibleCRDs(s *snapshot.Snapshot, c *cascade.Cascade) []object.Ref {
	var found []object.Ref
	seen := map[string]bool{}
	for _, u := range c.Units {
		if record, ok := release.Records(u.Unit).NewestReadable(); !ok || !record.Payload.Subcharts {
			continue
		}
		for _, entry := range u.Entries {
			kind, err := s.APIs.Kind(entry.GroupKind())
			if err != nil || !entry.IsCustom() || owners.Is(entry.Ref) || seen[kind.FullName()] {
				continue
			}
			seen[kind.FullName()] = true
			if crd, err := s.Find(object.NewRef(object.CRD, "", kind.FullName())); err == nil && undecided(c, crd) && len(crd.Owners) == 0 {
				found = append(found, crd.Ref)
			}
		}
	}
	return found
}

// probablyMadeAtRunTime returns what bears a release's name, or points at its objects, without being in its inventory.
func probablyMadeAtRunTime(s *snapshot.Snapshot, c *cascade.Cascade, e extensions) []object.Ref {
	instances := map[object.Marks]bool{}
	for _, u := range c.Units {
		if slices.ContainsFunc(u.Entries, func(n manager.Entry) bool { return n.IsWorkload() }) {
			instances[u.Marks], instances[object.Marks{Name: u.Marks.Name}] = true, true
		}
	}
	pods := map[string]bool{}
	for _, pod := range c.OfKind(object.Pod) {
		pods[pod.Name] = true
	}
	var holders map[object.Ref]string
	if len(pods) > 0 && len(s.OfKind(object.Lease)) > 0 {
		namespace := ""
		if s.Blind(snapshot.Scope{Kind: object.Lease}) != nil {
			namespace = c.OfKind(object.Pod)[0].Namespace
		}
		holders, _ = observe.LeaseHolders(s, namespace) // They are only listed, so a failure costs nothing.
	}
	stranded := map[types.UID]bool{}
	for _, extension := range e.stranded(c) {
		stranded[extension.UID] = true
	}
	var found []object.Ref
	for _, m := range s.All() {
		if !undecided(c, m) || m.MadeByKubernetes() || stranded[m.UID] {
			continue
		}
		labelled := len(m.Owners) == 0 && instances[object.Marks{Name: m.Instance(), Namespace: m.Namespace}]
		// The garbage collector never follows a reference from a cluster-scoped object to a namespaced one.
		uncollectable := m.Namespace == "" && slices.ContainsFunc(c.OwnersOf(m), func(owner *cascade.Item) bool { return owner.Namespace != "" })
		if labelled || uncollectable || beginsWithAny(holders[m.Ref], pods) {
			found = append(found, m.Ref)
		}
	}
	return found
}

// beginsWithAny reports whether a Lease's holder is one of the names, with or without a suffix.
func beginsWithAny(holder string, names map[string]bool) bool {
	for end := len(holder); end > 0; end = strings.LastIndexAny(holder[:end], "_-") {
		if names[holder[:end]] {
			return true
		}
	}
	return false
}

// IsData reports whether the objects stay because they are data.
func (s Staying) IsData() bool {
	return s.ID == keptData || s.ID == unreachedClaim
}
