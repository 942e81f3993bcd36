package run

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
)

// guard looks once more at what a step's deletes will take with them, and fails if that is more than the plan showed.
// Near is where data could be that they own.
func (r *run) guard(ctx context.Context, step plan.Step, deleted []*cascade.Item, near snapshot.Scopes) error {
	c := r.plan
	deleted = slices.Concat(deleted, step.Along)
	scopes := maps.Clone(near)
	var crds, namespaces []*cascade.Item
	for _, item := range slices.Concat(step.Items, step.Along, step.Emptied) {
		switch {
		case r.isGone(item.UID):
		case item.Is(object.CRD):
			crds = append(crds, item)
			if !item.Defines.Empty() {
				scopes.Add(object.NewRef(item.Defines, "", ""))
			}
		case item.Is(object.Namespace):
			namespaces = append(namespaces, item)
			for _, scope := range c.Seen.Namespace(item.Name) {
				scopes.Add(object.NewRef(scope.Kind, item.Name, ""))
			}
		}
	}
	if len(crds) > 0 {
		r.Progress.Status(instancesCheck + ": looking for instances that remain")
	}
	look := r.look
	if len(crds)+len(namespaces) == 0 {
		look = r.lookOrReuse
	}
	now, err := look(ctx, scopes)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if err := r.guardCRD(ctx, now, crd, len(crds) == 1); err != nil {
			return err
		}
	}
	for _, namespace := range namespaces {
		for _, m := range now.InNamespace(namespace.Name) {
			if c.Item(m.UID) == nil && r.needsDecision(m, namespace) {
				return &manager.ChangedError{Object: m.Ref, How: "has appeared in " + namespace.Ref.String()}
			}
		}
	}
	if err := r.ownsNoData(ctx, now, deleted); err != nil {
		return err
	}
	return r.guardData(ctx, slices.Concat(step.Items, step.Along))
}

// guardCRD keeps a CRD out of Terminating until it has no instance, since from then on nobody can make one, and
// nothing can be undone.
func (r *run) guardCRD(ctx context.Context, now *snapshot.Snapshot, crd *cascade.Item, tell bool) error {
	c := r.plan
	kind, established := crd.Defines, !crd.Defines.Empty()
	reason := instancesCompleted + ": no instance of %s remains"
	if !established {
		reason = neverEstablished + ": %s has no instances"
		definition, err := snapshot.ReadDefinition(ctx, r.client, crd.Name)
		if err != nil && !cluster.Absent(err) {
			return err
		} else if definition.Established {
			return &manager.ChangedError{Object: crd.Ref, How: "has been established"}
		}
	}
	for _, m := range now.OfKind(kind) {
		if established && (c.Item(m.UID) == nil || crd.Parent == nil) {
			return &manager.ChangedError{Object: m.Ref, How: "is an instance of a CRD that is to be emptied"}
		}
	}
	if tell {
		r.Progress.Step(fmt.Sprintf(reason, crd.Name))
	}
	return nil
}

// needsDecision reports whether an object that came into a namespace after the plan could change the plan.
func (r *run) needsDecision(m *object.Meta, namespace *cascade.Item) bool {
	if data.MayBe(r.plan.Seen.APIs, m) || history.IsRecord(*m) || len(m.OutsideFinalizers()) > 0 && !m.IsWorkload() {
		return true
	}
	// A yes that was given in advance covers all that a target holds.
	return (namespace.Reason != cascade.AsTarget || r.Approve != nil) && len(m.Owners) == 0 && !m.MadeByKubernetes() && !m.Is(object.Lease)
}
