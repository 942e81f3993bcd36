package inventory_test

import (
	"errors"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/test/paper"
)

func TestScalingPatchNeedsTheOwnersRead(t *testing.T) {
	for _, readable := range []bool{true, false} {
		var c paper.Cluster
		set, err := c.GetMeta(t.Context(), c.Add(object.StatefulSet, "shop", "db").In(c.AddRelease("shop", "web")).Ref)
		if err != nil {
			t.Fatal(err)
		}
		if !readable {
			c.Fail(object.HelmRelease, errors.New("timed out"))
		}

		risk := paper.Decide(t, &c, func(s *snapshot.Snapshot) (finding.Finding, error) { return inventory.ScalingRisk(s, &set), nil })

		if advised := !risk.Command.IsZero(); advised != readable {
			t.Errorf("owners can be read: %t; got %+v", readable, risk)
		}
	}
}
