package teardown

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// guard looks once more at what a step's deletes will take with them, and fails if that is more than the plan showed.
func (r *run) guard(ctx context.Context, step Step) error {
	c := r.plan.cascade
	scopes := scopeSet{}
	var crds, namespaces []*Item
	for _, item := range slices.Concat(step.Items, step.Along, step.emptied) {
		switch {
		case r.isGone(item.UID):
		case item.Is(object.CRD):
			crds = append(crds, item)
			if kind, ok := c.instanceKind(item.Name); ok {
				scopes.add(object.NewRef(kind, "", ""))
			}
		case item.Is(object.Namespace):
			namespaces = append(namespaces, item)
			for _, scope := range c.world.Namespace(item.Name) {
				scopes.add(object.NewRef(scope.Kind, item.Name, ""))
			}
		case c.Options.Data != DeleteData && (item.IsCustom() || item.Is(object.StatefulSet)):
			scopes.add(object.NewRef(object.Claim, item.Namespace, ""))
		}
	}
	if len(crds) > 0 {
		r.Progress.Status(instancesCheck + ": looking for instances that remain")
	}
	now, err := r.look(ctx, scopes)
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
			if c.items[m.UID] == nil && needsDecision(m, namespace) {
				return &differsError{m.Ref, "has appeared in " + namespace.Ref.String()}
			}
		}
	}
	for _, claim := range now.OfKind(object.Claim) {
		owned := slices.ContainsFunc(claim.Owners, func(owner metav1.OwnerReference) bool { return r.due(owner.UID) })
		if owned && isData(claim) && c.items[claim.UID] == nil && c.staying[claim.UID].Meta == nil {
			return &differsError{claim.Ref, "has appeared, and would go with its owner"}
		}
	}
	return nil
}

// guardCRD keeps a CRD out of Terminating until it has no instance, since from then on nobody can make one, and
// nothing can be undone.
func (r *run) guardCRD(ctx context.Context, now *inventory.World, crd *Item, tell bool) error {
	c := r.plan.cascade
	kind, established := c.instanceKind(crd.Name)
	reason := instancesCompleted + ": no instance of %s remains"
	if !established {
		reason = neverEstablished + ": %s has no instances"
		definition, err := inventory.ReadDefinition(ctx, r.client, crd.Name)
		if err != nil && !inventory.Absent(err) {
			return err
		} else if definition.Established {
			return &differsError{crd.Ref, "has been established"}
		}
	}
	for _, m := range now.OfKind(kind) {
		if established && (c.items[m.UID] == nil || crd.parent == nil) {
			return &differsError{m.Ref, "is an instance of a CRD that is to be emptied"}
		}
	}
	if tell {
		r.Progress.Step(fmt.Sprintf(reason, crd.Name))
	}
	return nil
}

// needsDecision reports whether an object that came into a namespace after the plan could change the plan.
func needsDecision(m *object.Meta, namespace *Item) bool {
	if isData(m) || history.IsRecord(*m) || len(m.OutsideFinalizers()) > 0 && !m.IsWorkload() {
		return true
	}
	return namespace.Reason != AsTarget && len(m.Owners) == 0 && !m.MadeByKubernetes() && !m.Is(object.Lease)
}
