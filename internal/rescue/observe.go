package rescue

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// seen has nil for what does not exist.
type seen struct {
	claim, volume *unstructured.Unstructured
	// rivals are the volumes of earlier claims of the same name, if nothing says which one is meant.
	rivals []object.Ref
	// noNamespace is whether the claim's namespace is gone, or is being deleted.
	noNamespace bool
	// sets are those of that namespace, and setsErr is why they are not known.
	sets    []inventory.ScalingSet
	setsErr error
	// atRisk are that namespace's deleted claims whose volumes are not retained.
	atRisk []object.Ref
}

func observe(ctx context.Context, c cluster.Reader, target object.Ref) (s seen, err error) {
	get := func(ref object.Ref) (*unstructured.Unstructured, error) {
		u, err := c.GetObject(ctx, ref)
		if cluster.Absent(err) {
			return nil, nil //nolint:nilnil // Its absence is an answer.
		}
		return u, err
	}
	claim := target
	if target.Is(object.Volume) {
		if s.volume, err = c.GetObject(ctx, target); err != nil {
			return s, err
		}
		volume, err := data.NewVolume(s.volume)
		if claim = volume.Claim; err != nil || claim.Name == "" {
			return s, err
		}
	}
	if s.claim, err = get(claim); err != nil {
		return s, err
	}
	if s.volume == nil {
		if err := s.findVolume(ctx, c, claim); err != nil {
			return s, err
		}
	}
	sets, err := cluster.Collect(ctx, c, cluster.Query{Kind: object.StatefulSet, Namespace: claim.Namespace}, func(u *unstructured.Unstructured) (*unstructured.Unstructured, bool, error) {
		return u, true, nil
	})
	if s.setsErr = err; err == nil {
		s.sets, s.setsErr = inventory.ReadScalingSets(ctx, c, sets)
	}
	namespace, err := get(object.NewRef(object.Namespace, "", claim.Namespace))
	s.noNamespace = err == nil && (namespace == nil || namespace.GetDeletionTimestamp() != nil)
	in, err := snapshot.Open(ctx, c)
	if err == nil {
		s.atRisk, err = snapshot.Decide(ctx, c, in, func(in *snapshot.Snapshot) []object.Ref { return data.ClaimsAtRisk(in, claim.Namespace) })
	}
	return s, err
}

// findVolume takes the volume of a rescue that has begun, then that of the claim, then the only one that the name has left.
func (s *seen) findVolume(ctx context.Context, c cluster.Reader, claim object.Ref) error {
	all, err := cluster.Collect(ctx, c, cluster.Query{Kind: object.Volume}, func(u *unstructured.Unstructured) (*unstructured.Unstructured, bool, error) {
		volume, err := data.NewVolume(u)
		return u, volume.Claim == claim, err
	})
	if err != nil {
		return err
	}
	for _, matches := range []func(*unstructured.Unstructured) bool{
		func(u *unstructured.Unstructured) bool {
			return s.claim != nil && s.claim.GetDeletionTimestamp() != nil && u.GetName() == volumeName(s.claim)
		},
		func(u *unstructured.Unstructured) bool { return u.GetAnnotations()[object.RescueAnnotation] != "" },
		func(u *unstructured.Unstructured) bool { return s.claim == nil || u.GetName() == volumeName(s.claim) },
	} {
		found := slices.DeleteFunc(slices.Clone(all), func(u *unstructured.Unstructured) bool { return !matches(u) })
		for _, u := range found {
			s.volume, s.rivals = u, append(s.rivals, cluster.MetaOf(u).Ref)
		}
		if len(found) > 0 {
			return nil
		}
	}
	if s.claim == nil {
		return fmt.Errorf("reading %s: %w", claim, cluster.ErrAbsent)
	}
	return nil
}

func volumeName(claim *unstructured.Unstructured) string {
	name, _, _ := unstructured.NestedString(claim.Object, "spec", "volumeName")
	return name
}
