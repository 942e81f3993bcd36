// Package selection turns --all, -l and --except into targets. It leaves out what a cluster cannot do without, and
// every target that would take such a thing with it. It is a function of a snapshot, and does no I/O.
//
// The type release also selects a HelmRelease or HelmChart that has no release. What is left out stays whole: pvc --all
// leaves the claims of such a release. The network plugin and DNS are known by a DaemonSet that mounts a host folder
// named cni, or by a well-known name; unmoor by the label app.kubernetes.io/name=unmoor on a workload.
package selection

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// Resolve returns a request with the targets of its selection. While the snapshot has reads pending, it has only some.
func Resolve(s *snapshot.Snapshot, request cascade.Request) (cascade.Request, error) {
	targets, err := candidates(s, request)
	if err = cmp.Or(err, checkExceptions(s, request)); err != nil || s.Pending() {
		return request, err
	}
	left := leftOut{}
	for _, ref := range targets {
		if reason := reasonForTarget(s, request.Selection, ref); reason.summary != "" {
			left[ref] = reason
		}
	}
	for {
		request.Targets = slices.DeleteFunc(slices.Clone(targets), func(ref object.Ref) bool { return left[ref].summary != "" })
		c, err := cascade.Of(s, request)
		if err != nil || s.Pending() {
			return request, err
		}
		staying, err := left.partsOfStaying(s, c)
		if err != nil || s.Pending() {
			return request, err
		}
		before := len(left)
		if err := left.addReached(s, c, staying); err != nil || len(left) == before || s.Pending() {
			request.LeftOut = left.findings()
			return request, err
		}
	}
}

func candidates(s *snapshot.Snapshot, request cascade.Request) (targets []object.Ref, failed error) {
	selection := request.Selection
	selector, err := labels.Parse(selection.Labels)
	if err != nil {
		return nil, err
	}
	for _, kind := range selection.Kinds {
		var found []object.Ref
		if kind == object.Release {
			found, err = releases(s, request, selector)
		} else {
			found, err = objects(s, selection, kind, selector)
		}
		targets, failed = append(targets, found...), cmp.Or(failed, err)
	}
	return slices.Compact(slices.SortedFunc(slices.Values(append(targets, unfinished(s, selection)...)), object.Compare)), failed
}

// list returns the objects of a kind in a namespace, or in all.
func list(s *snapshot.Snapshot, kind schema.GroupKind, namespace, selector string) ([]*object.Meta, error) {
	if served, err := s.APIs.Kind(kind); err == nil && !served.Namespaced {
		namespace = ""
	}
	if err := s.ListOne(snapshot.Scope{Kind: kind, Namespace: namespace, Labels: selector}); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(s.OfKind(kind)), func(m *object.Meta) bool { return namespace != "" && m.Namespace != namespace }), nil
}

func objects(s *snapshot.Snapshot, selection cascade.Selection, kind schema.GroupKind, selector labels.Selector) (found []object.Ref, err error) {
	all, err := list(s, kind, selection.Namespace, "")
	for _, m := range all {
		if selector.Matches(labels.Set(m.Labels)) {
			found = append(found, m.Ref)
		}
	}
	return found, err
}

func index(s *snapshot.Snapshot, driver history.Driver, namespace string) ([]history.Release, error) {
	var records []object.Meta
	var failed error
	for _, kind := range driver.Kinds() {
		all, err := list(s, kind, namespace, history.Selector)
		for _, m := range all {
			records = append(records, *m)
		}
		failed = cmp.Or(failed, err)
	}
	return history.Group(records), failed
}

// releases matches the labels of a release's newest record, as helm list does, and those of its owner. An owner that
// has no release is a target itself, since it could install one.
func releases(s *snapshot.Snapshot, request cascade.Request, selector labels.Selector) (found []object.Ref, err error) {
	selection := request.Selection
	all, err := index(s, request.Options.Driver, selection.Namespace)
	listing, _ := observe.Owners(s, []string{selection.Namespace}) // The plan says what follows from owners that cannot be listed.
	recorded := map[object.Ref]bool{}
	for _, stored := range all {
		recorded[stored.Ref()] = true
		// Both sets count as one, or a selector such as tier!=base would match the one that lacks the label.
		newest := stored.Newest()
		owner, _, _ := listing.Of(stored.Ref())
		begun := newest.LabelStatus() == history.Uninstalling && newest.Annotations[cascade.SelectedAnnotation] == selection.Key()
		if history.ValidName(stored.Name) && (begun || selector.Matches(labels.Merge(owner.Labels, newest.Labels))) {
			found = append(found, stored.Ref())
		}
	}
	for _, o := range listing.Owners {
		if o.Remote || recorded[o.Release()] || selection.Namespace != "" && o.StorageNamespace != selection.Namespace {
			continue
		}
		term, _ := hold.TermOn(o.Meta)
		if begun := o.Terminating() && term.Holder.Verb() == "delete"; begun || selector.Matches(labels.Set(o.Labels)) {
			found = append(found, o.Ref)
		}
	}
	return found, err
}

// unfinished returns the targets of an earlier attempt that are gone, and have left a namespace or a claim behind.
func unfinished(s *snapshot.Snapshot, selection cascade.Selection) (found []object.Ref) {
	// A user who may not list these could not have deleted them.
	namespaces, _ := list(s, object.Namespace, "", "")
	claims, _ := list(s, object.Claim, "", "")
	volumes, _ := list(s, object.Volume, "", "")
	for _, m := range namespaces {
		if m.Annotations[cascade.SelectedAnnotation] != selection.Key() {
			continue
		}
		for _, by := range owners.Those[manager.GitOps]() {
			if owner := by.MarkedFor(s, m); owner.Name != "" && owner.Namespace != "" {
				if _, err := s.Find(owner); cluster.Absent(err) {
					found = append(found, owner)
				}
			}
		}
		if marks, marked := m.Marks(); marked {
			if _, stored, err := release.StoredElsewhere(s, marks); !stored && err == nil {
				found = append(found, object.NewRef(object.Release, marks.Namespace, marks.Name))
			}
		}
	}
	for _, m := range slices.Concat(claims, volumes) {
		parts := strings.Split(m.Annotations[object.ClaimedAnnotation], "/")
		if len(parts) != 3 || selection.Labels != "" && m.Annotations[cascade.SelectedAnnotation] != selection.Key() {
			continue
		}
		target := object.NewRef(schema.ParseGroupKind(parts[0]), parts[1], parts[2])
		if slices.Contains(selection.Kinds, target.GroupKind()) && cmp.Or(selection.Namespace, target.Namespace) == target.Namespace {
			if _, err := s.Find(target); cluster.Absent(err) {
				found = append(found, target)
			}
		}
	}
	return found
}

// checkExceptions fails for one that names nothing, since a misspelt name would let the real one be deleted.
func checkExceptions(s *snapshot.Snapshot, request cascade.Request) error {
	for _, except := range request.Selection.Except {
		var names, seen []string
		for _, namespace := range slices.Compact([]string{cmp.Or(except.Namespace, request.Selection.Namespace), except.Namespace}) {
			if slices.Contains(names, except.Name) || s.Pending() {
				break
			}
			var err error
			if seen, err = namesOf(s, request.Options.Driver, except.GroupKind(), namespace); err != nil && !apierrors.IsForbidden(err) {
				return err
			}
			names = append(names, seen...)
		}
		if !slices.Contains(names, except.Name) && !s.Pending() {
			hint := ""
			if nearest, ok := object.Nearest(except.Name, names); ok {
				hint = fmt.Sprintf("; did you mean %q?", nearest)
			}
			return fmt.Errorf("--except names %s, which was not found%s", except, hint)
		}
	}
	return nil
}

func namesOf(s *snapshot.Snapshot, driver history.Driver, kind schema.GroupKind, namespace string) (names []string, err error) {
	if kind == object.Release {
		all, err := index(s, driver, namespace)
		for _, stored := range all {
			names = append(names, stored.Name)
		}
		return names, err
	}
	all, err := list(s, kind, namespace, "")
	for _, m := range all {
		names = append(names, m.Name)
	}
	return names, err
}
