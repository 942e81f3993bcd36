package teardown

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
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
	orphaned       finding.ID = "orphaned-as-asked"
	setAside       finding.ID = "record-copy-left"
	madeAtRunTime  finding.ID = "made-at-run-time"
)

var stayTexts = []finding.Finding{
	{ID: keptData, Summary: "Data, kept by --keep-data"},
	{ID: keptByPolicy, Summary: "Kept by helm.sh/resource-policy"},
	{ID: keptHistory, Summary: "The history, kept as asked"},
	{ID: unreachedClaim, Summary: "Claims of a StatefulSet, which Kubernetes leaves behind", Fix: "--delete-data deletes them too"},
	{ID: chartCRD, Summary: "CRDs from the chart's crds/ folder, which Helm never removes", Fix: "--delete-crds deletes them too"},
	{
		ID: possibleCRD, Summary: "CRDs that the release uses and no release owns; a subchart's crds/ may have installed them",
		Fix: "If nothing else uses one, unmoor delete crd/NAME removes it",
	},
	{ID: notOwned, Summary: "Named by the release, but their live marks do not name it"},
	{ID: outsideHook, Summary: "Left from hooks outside the release's namespace, and left alone under --no-hooks"},
	{ID: orphaned, Summary: "Dependents, left alive by spec.uninstall.deletionPropagation"},
	{ID: setAside, Summary: "Copies that unmoor recover made of unreadable records; they may hold the release's values"},
	{ID: madeAtRunTime, Summary: "Probably made at run time by the release's workloads; no record names them"},
}

// stayer is an object that was considered and stays.
type stayer struct {
	*object.Meta
	why finding.ID
}

func (c *cascade) stay(m *object.Meta, why finding.ID) {
	if _, ok := c.staying[m.UID]; !ok {
		c.staying[m.UID] = stayer{m, why}
	}
}

func (c *cascade) sortedStayers() []stayer {
	return slices.SortedFunc(maps.Values(c.staying), func(a, b stayer) int { return object.Compare(a.Ref, b.Ref) })
}

// stayers lists what stays, by reason.
func (c *cascade) stayers() []finding.Finding {
	groups := map[finding.ID][]object.Ref{keptHistory: c.keptRecords(), possibleCRD: c.possibleCRDs(), madeAtRunTime: c.madeAtRunTime()}
	var others []string
	for _, s := range c.sortedStayers() {
		groups[s.why] = append(groups[s.why], s.Ref)
		if marks, ok := s.Marks(); ok && s.why == notOwned {
			others = append(others, marks.String())
		}
	}
	var findings []finding.Finding
	for _, f := range stayTexts {
		if f.Objects = groups[f.ID]; len(f.Objects) == 0 {
			continue
		}
		if slices.Sort(others); f.ID == notOwned && len(others) > 0 {
			f.Evidence = []string{"Taken over by: " + finding.Some(slices.Compact(others))}
		}
		findings = append(findings, f)
	}
	return append(findings, c.retainedVolumes()...)
}

func (c *cascade) keptRecords() []object.Ref {
	return refs(c.where(func(item *Item) bool {
		return item.Reason == AsRecord && item.unit.keepsHistory(c.Options) && c.namespaces[item.Namespace] == nil
	}))
}

// undecided reports whether nothing has been said of an object, and nobody owns it.
func (c *cascade) undecided(m *object.Meta) bool {
	_, stays := c.staying[m.UID]
	_, marked := m.Marks()
	return c.items[m.UID] == nil && !stays && !marked
}

// possibleCRDs returns the unowned CRDs of the kinds that a manifest uses. No record holds a subchart's crds/.
func (c *cascade) possibleCRDs() []object.Ref {
	var found []object.Ref
	seen := map[string]bool{}
	for _, u := range c.units {
		for _, named := range u.named {
			kind, err := c.world.APIs.Kind(named.GroupKind())
			if err != nil || !named.IsCustom() || owners.Is(named.Ref) || seen[kind.FullName()] {
				continue
			}
			seen[kind.FullName()] = true
			if crd, err := c.world.Lookup(object.NewRef(object.CRD, "", kind.FullName())); err == nil && c.undecided(crd) && len(crd.Owners) == 0 {
				found = append(found, crd.Ref)
			}
		}
	}
	return found
}

// madeAtRunTime returns what bears a release's name, or points at its objects, without being in its inventory.
func (c *cascade) madeAtRunTime() []object.Ref {
	instances := map[object.Marks]bool{}
	for _, u := range c.units {
		if slices.ContainsFunc(u.named, func(n inventory.Named) bool { return n.IsWorkload() }) {
			instances[u.marks], instances[object.Marks{Name: u.marks.Name}] = true, true
		}
	}
	pods := map[string]bool{}
	for _, pod := range c.ofKind(object.Pod) {
		pods[pod.Name] = true
	}
	stranded := map[types.UID]bool{}
	for _, extension := range c.stranded() {
		stranded[extension.UID] = true
	}
	var found []object.Ref
	for _, m := range c.world.All() {
		if !c.undecided(m) || m.MadeByKubernetes() || stranded[m.UID] {
			continue
		}
		labelled := len(m.Owners) == 0 && instances[object.Marks{Name: cmp.Or(m.Labels[object.InstanceLabel], m.Labels["release"]), Namespace: m.Namespace}]
		// The garbage collector never follows a reference from a cluster-scoped object to a namespaced one.
		uncollectable := m.Namespace == "" && slices.ContainsFunc(c.doomedOwners(m), func(owner *Item) bool { return owner.Namespace != "" })
		if labelled || uncollectable || beginsWithAny(c.leaseHolders[m.Ref], pods) {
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
