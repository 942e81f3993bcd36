package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// Notes on what a teardown will break without deleting it.
const (
	// BackendDeleted notes a webhook or an APIService that stays while its Service is deleted.
	BackendDeleted finding.ID = "backend-goes"
	// ConverterDeleted notes a CRD that stays while its conversion webhook is deleted.
	ConverterDeleted finding.ID = "converter-goes"
	// OperatorDeleted notes instances that stay while the release that brought their CRD, and likely serves them, is deleted.
	OperatorDeleted finding.ID = "operator-goes"
	// ReleaseLosesObjects notes a release that stays while some of its objects are deleted.
	ReleaseLosesObjects finding.ID = "release-loses-objects"
	// MayComeBack notes a target that a controller is likely to make again.
	MayComeBack finding.ID = "may-come-back"
	// BegunWithFlags notes a teardown that would do what an earlier run of it was told to leave out.
	BegunWithFlags finding.ID = "begun-with-flags"
)

func warnings(s *snapshot.Snapshot, c *cascade.Cascade, e extensions) []finding.Finding {
	var notes []finding.Finding
	for _, extension := range e.stranded(c) {
		note := finding.Finding{
			ID: BackendDeleted, Object: extension.Ref, Fix: "Delete it too, by adding it as a target: " + extension.Args()[0],
			Summary: fmt.Sprintf("%s is not part of the target and stays, but the Service that it calls is deleted", extension.Ref),
		}
		if len(extension.Required) > 0 {
			note.Caution = "The requests that it covers will fail from then on, and that can stall this teardown."
		}
		notes = append(notes, note)
	}
	return slices.Concat(notes, lostOperators(s, c), lostConverters(s, c), damagedReleases(s, c), comingBack(s, c), droppedFlags(c))
}

func droppedFlags(c *cascade.Cascade) (notes []finding.Finding) {
	for _, u := range c.Units {
		dropped := u.Progress.Omits
		dropped.Hooks = dropped.Hooks && u.HookChoice(c.Options) == cascade.HooksUndecided && len(u.Hooks.Before)+len(u.Hooks.After) > 0
		dropped.History = dropped.History && !u.KeepsHistory(c.Options)
		if flags := strings.Join(dropped.Flags(), " "); flags != "" {
			notes = append(notes, finding.Finding{
				ID: BegunWithFlags, Object: u.ID, Summary: fmt.Sprintf("The teardown of %s was begun with %s, which this command lacks", u.ID, flags),
				Fix: "To finish it as it was begun, add " + flags,
			})
		}
	}
	return notes
}

func lostOperators(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	var instances []object.Ref
	var crds []object.Ref
	held := 0
	for _, kind := range s.APIs.Kinds() {
		crd, err := s.Lookup(object.NewRef(object.CRD, "", kind.FullName()))
		if err != nil || c.Staying[crd.UID].Verdict != inventory.Kept {
			continue
		}
		before := len(instances)
		for _, m := range s.OfKind(kind.GroupKind) {
			if c.Item(m.UID) == nil {
				instances, held = append(instances, m.Ref), held+min(len(m.OutsideFinalizers()), 1)
			}
		}
		if len(instances) > before {
			crds = append(crds, crd.Ref)
		}
	}
	if len(instances) == 0 || !slices.ContainsFunc(c.Items, func(item *cascade.Item) bool { return item.Reason == cascade.InManifest && item.IsWorkload() }) {
		return nil
	}
	note := finding.Finding{
		ID: OperatorDeleted, Objects: instances, Summary: "Instances of the chart's CRDs stay, and will probably have no operator",
		Fix: "If they are not wanted, delete them first", Command: advice.DeleteInstances(crds),
	}
	if held > 0 {
		note.Caution = fmt.Sprintf("With no operator, deleting them or their namespaces will hang: finalizers are on %d of them.", held)
	}
	return []finding.Finding{note}
}

func lostConverters(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	if len(c.OfKind(object.Service)) == 0 {
		return nil
	}
	var crds []object.Ref
	for _, o := range c.SortedStaying() {
		if !o.Is(object.CRD) {
			continue
		}
		if definition, _ := s.Definition(o.Name); c.At(definition.Converter) != nil {
			crds = append(crds, o.Ref)
		}
	}
	if len(crds) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: ConverterDeleted, Objects: crds, Summary: "CRDs stay, but their conversion webhook is deleted",
		Caution: "Their instances may become unreadable, and a namespace that holds one may never finish deleting.",
		Fix:     "Delete these CRDs too, or their instances first, or install the converter again",
	}}
}

func damagedReleases(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	going := map[object.Marks]bool{}
	for _, u := range c.Units {
		going[u.Marks] = true
	}
	lost := map[string][]object.Ref{}
	for _, item := range c.Items {
		if marks, ok := item.Marks(); ok && !going[marks] && item.Parent == nil && !item.Foreign && installed(s, marks) {
			lost[marks.String()] = append(lost[marks.String()], item.Ref)
		}
	}
	var notes []finding.Finding
	for _, release := range slices.Sorted(maps.Keys(lost)) {
		notes = append(notes, finding.Finding{
			ID: ReleaseLosesObjects, Objects: lost[release],
			Summary: fmt.Sprintf("Release %s stays and loses %s; its next upgrade makes them again", release, finding.Count(len(lost[release]), "object")),
		})
	}
	return notes
}

// installed reports whether a release may have records.
func installed(s *snapshot.Snapshot, marks object.Marks) bool {
	return snapshot.Derive(s, marks, func() bool {
		if !history.ValidName(marks.Name) {
			return false
		}
		_, found, err := release.StoredElsewhere(s, marks)
		return found || err != nil
	})
}

func comingBack(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	var notes []finding.Finding
	for _, item := range c.Where(func(item *cascade.Item) bool { return item.Reason == cascade.AsTarget }) {
		var maker string
		for _, owner := range item.Owners {
			if owner.Controller == nil || !*owner.Controller || c.Item(owner.UID) != nil {
				continue
			}
			if _, err := s.Owner(item.Meta, owner); !errors.Is(err, cluster.ErrAbsent) {
				maker = owner.Kind + " " + owner.Name
			}
		}
		if maker != "" {
			notes = append(notes, finding.Finding{
				ID: MayComeBack, Object: item.Ref, Summary: fmt.Sprintf("%s is managed by %s, which may make it again", item.Ref, maker),
			})
		}
	}
	return notes
}
