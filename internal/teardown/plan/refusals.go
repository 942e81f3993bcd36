package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

// Refusals that rest on what the cascade holds.
const (
	// ProtectedNamespace refuses to delete default or a kube- namespace. No flag lifts it.
	ProtectedNamespace finding.ID = "protected-namespace"
	// ForeignObjects refuses to take along what is not part of the target.
	ForeignObjects finding.ID = "foreign-objects"
	// HistoryCannotStay refuses --keep-history where something else would remove the records.
	HistoryCannotStay finding.ID = "history-cannot-stay"
)

func protectedNamespaces(c *cascade.Cascade) []finding.Finding {
	var refusals []finding.Finding
	for _, namespace := range c.OfKind(object.Namespace) {
		if !object.SystemNamespace(namespace.Name) {
			continue
		}
		refusal := finding.Finding{
			ID: ProtectedNamespace, Object: namespace.Ref,
			Summary: fmt.Sprintf("%s belongs to the cluster itself, and is never deleted", namespace.Ref),
		}
		if namespace.Reason == cascade.InManifest || namespace.Reason == cascade.ByMarks {
			refusal.Fix = "Add helm.sh/resource-policy: keep to it, then run this command again"
			refusal.Command = advice.Keep(namespace.Ref)
		}
		refusals = append(refusals, refusal)
	}
	return refusals
}

// foreignFlag returns the one flag that allows all that is foreign in the cascade, and what is allowed already.
func foreignFlag(s *snapshot.Snapshot, c *cascade.Cascade) []string {
	var kinds []string
	add := func(ref object.Ref) {
		name := strings.ToLower(ref.Kind)
		if resolved, err := s.APIs.Resolve(name); !ref.Is(object.Release) && (err != nil || resolved.GroupKind != ref.GroupKind() || name == "release") {
			name = strings.ToLower(ref.GroupKind().String())
		}
		kinds = append(kinds, name)
	}
	seen := map[object.Ref]bool{}
	for _, item := range c.Items {
		if key := object.NewRef(item.GroupKind(), "", ""); item.Foreign && !seen[key] {
			seen[key] = true
			add(key)
		}
	}
	for _, u := range c.Units {
		if u.Foreign {
			add(u.Ref())
		}
	}
	slices.Sort(kinds)
	return []string{"--delete-foreign=" + strings.Join(slices.Compact(kinds), ",")}
}

func foreignUnits(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	var refusals []finding.Finding
	for _, u := range c.Units {
		if !u.Foreign || c.Options.AllowsForeign(s.APIs, u.Ref().GroupKind()) {
			continue
		}
		summary := fmt.Sprintf("%s is not part of the target, and would be deleted with %s", u.Ref(), u.Via)
		if u.Owner != nil && slices.Contains(u.Owner.DependsOn, u.Via) {
			summary = fmt.Sprintf("%s is not part of the target, and depends on %s, so it would be deleted first", u.Ref(), u.Via)
		}
		refusals = append(refusals, finding.Finding{ID: ForeignObjects, Object: u.Ref(), Summary: summary, Flags: foreignFlag(s, c)})
	}
	return refusals
}

// foreignObjects makes one refusal for each kind of thing that would take foreign objects with it.
func foreignObjects(s *snapshot.Snapshot, c *cascade.Cascade) []finding.Finding {
	allowed := map[schema.GroupKind]bool{}
	groups := map[schema.GroupKind][]*cascade.Item{}
	for _, item := range c.Where(func(item *cascade.Item) bool { return item.Foreign }) {
		if _, known := allowed[item.GroupKind()]; !known {
			allowed[item.GroupKind()] = c.Options.AllowsForeign(s.APIs, item.GroupKind())
		}
		if cause := causeOf(item).GroupKind(); !allowed[item.GroupKind()] {
			groups[cause] = append(groups[cause], item)
		}
	}
	var refusals []finding.Finding
	for _, kind := range sortedKinds(groups) {
		refusals = append(refusals, foreignRefusal(s, c, groups[kind]))
	}
	return refusals
}

// causeOf returns what takes a foreign item along, or the release that claims it.
func causeOf(i *cascade.Item) object.Ref {
	if i.Via == (object.Ref{}) {
		return i.Unit.ID
	}
	return i.Via
}

func foreignRefusal(s *snapshot.Snapshot, c *cascade.Cascade, items []*cascade.Item) finding.Finding {
	var causes []object.Ref
	for _, item := range items {
		causes = append(causes, causeOf(item))
	}
	causes = slices.Compact(slices.SortedFunc(slices.Values(causes), object.Compare))
	refusal := finding.Finding{ID: ForeignObjects, Objects: cascade.Refs(items), Flags: foreignFlag(s, c)}
	cause := finding.Count(len(causes), causes[0].Kind)
	if len(causes) == 1 {
		refusal.Object, cause = causes[0], causes[0].String()
	}
	refusal.Summary = fmt.Sprintf("Deleting %s would also delete %s outside the target", cause, finding.Count(len(items), "object"))
	if items[0].Via == (object.Ref{}) {
		refusal.Summary = fmt.Sprintf("%s claims %s, but nothing shows that it made them", cause, finding.Count(len(items), "object"))
		refusal.Evidence = []string{
			"Marks alone count only within one namespace, and the manager's labels on the objects do not lead back to this release's owner.",
		}
		if u := items[0].Unit; u.GitOps() != nil {
			refusal.Evidence = []string{fmt.Sprintf("They have its label, which other programs set too, and %s has not written them.", u.Origin.Manager)}
		} else if !u.Recorded && u.Origin == nil {
			refusal.Evidence = []string{items[0].BeyondManager}
			return refusal
		}
		refusal.Caution = "Someone who can write only in one namespace can set this up, to have you delete another's release."
		return refusal
	}
	var releases []string
	kept := 0
	for _, item := range items {
		if marks, ok := item.Marks(); ok && (item.Unit == nil || marks != item.Unit.Marks) {
			releases = append(releases, marks.String())
		}
		if object.Keep(item.Annotations) {
			kept++
		}
	}
	if slices.Sort(releases); len(releases) > 0 {
		refusal.Evidence = append(refusal.Evidence, "Other releases that would lose objects: "+strings.Join(slices.Compact(releases), ", "))
	}
	if kept > 0 {
		refusal.Evidence = append(refusal.Evidence, fmt.Sprintf("The keep policy is on %d of them, and cannot protect against this", kept))
	}
	keepable := func(ref object.Ref) bool {
		holder := c.At(ref)
		return holder != nil && holder.Reason == cascade.InManifest && ref.Namespace == ""
	}
	if !slices.ContainsFunc(causes, func(ref object.Ref) bool { return !keepable(ref) }) {
		refusal.Fix, refusal.Command = "Or keep them, by keeping what holds them", advice.Keep(causes...)
		if slices.ContainsFunc(causes, func(ref object.Ref) bool { return ref.Is(object.CRD) }) {
			refusal.Fix = "Or keep them, by keeping their CRD. If this deletes their operator, you then need --even-if-in-use, and nothing manages them:"
		}
	}
	return refusal
}

func historyRefusals(c *cascade.Cascade) []finding.Finding {
	var refusals []finding.Finding
	for _, u := range c.Units {
		if !c.Options.KeepHistory || len(u.Records) == 0 {
			continue
		}
		refusal := finding.Finding{ID: HistoryCannotStay, Object: u.ID}
		switch {
		case c.Namespaces[u.ID.Namespace] != nil:
			refusal.Summary = fmt.Sprintf("The history of %s cannot be kept, because the namespace that stores it is deleted", u.ID)
			refusal.Fix = "Leave out --keep-history; the backup holds the records"
		case u.Owner != nil && !u.Owner.Uninstall.KeepHistory:
			refusal.Summary = fmt.Sprintf("The history of %s cannot be kept, because the manager of %s would purge it", u.ID, u.Owner.Ref)
			refusal.Fix = "Leave out --keep-history; the backup holds the records"
			if command := u.Owner.Helm().KeepHistoryCommand(*u.Owner); !command.IsZero() {
				refusal.Fix, refusal.Command = "Tell the manager to keep it", command
			}
		default:
			continue
		}
		refusals = append(refusals, refusal)
	}
	return refusals
}
