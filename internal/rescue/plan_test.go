package rescue

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/test/paper"
)

type scene struct {
	paper.Cluster
	claim, volume *paper.Object
}

func (s *scene) addVolume(name, policy string) *paper.Object {
	return s.Add(object.Volume, "", name).With(fmt.Sprintf(
		"spec: {persistentVolumeReclaimPolicy: %s, claimRef: {namespace: shop, name: data, uid: %s}}", policy, s.claim.UID))
}

func TestDecide(t *testing.T) {
	const sound, refused = "sound", "refused: "
	for name, c := range map[string]struct {
		policy   string
		change   func(*scene)
		byVolume bool
		// want is one of the above with the start of the refusal, or else the policy that the volume is to get back.
		want string
	}{
		"a claim that is bound":         {policy: "Delete", change: func(*scene) {}, want: sound},
		"a claim that is being deleted": {policy: "Delete", change: func(s *scene) { s.claim.Deleted = paper.Now }, want: "Delete"},
		"a claim that is gone":          {policy: "Retain", change: func(s *scene) { s.Remove(s.claim) }},
		"the same, by its volume":       {policy: "Retain", change: func(s *scene) { s.Remove(s.claim) }, byVolume: true},
		"a rescue that has begun keeps the first policy": {policy: "Retain", want: "Delete", change: func(s *scene) {
			s.Remove(s.claim)
			s.volume.Annotated(object.RescueAnnotation, `{"policy": "Delete", "claim": {"kind": "PersistentVolumeClaim", "namespace": "shop", "name": "data"}}`)
		}},
		"a note about another claim is ignored": {policy: "Retain", change: func(s *scene) {
			s.Remove(s.claim)
			s.volume.Annotated(object.RescueAnnotation, `{"policy": "Delete", "claim": {"kind": "PersistentVolumeClaim", "namespace": "bank", "name": "data"}}`)
		}},
		"a claim that was made again, and waits for its volume": {policy: "Retain", change: func(s *scene) { s.claim.UID = "new" }},
		"a claim that has another volume now": {
			policy: "Retain", change: func(s *scene) { s.claim.With("spec: {volumeName: new}").UID = "new" }, byVolume: true,
			want: refused + "PersistentVolumeClaim shop/data has been made again",
		},
		"two volumes are left": {
			policy: "Retain", change: func(s *scene) { s.addVolume("older", "Retain"); s.Remove(s.claim) },
			want: refused + "Claims of the name shop/data have left 2 volumes",
		},
		"the volume is being deleted too": {
			policy: "Retain", change: func(s *scene) { s.claim.Deleted, s.volume.Deleted = paper.Now, paper.Now },
			want: refused + "PersistentVolume disk is being deleted",
		},
		"a deleted claim that never had a volume": {
			policy: "Delete", change: func(s *scene) { s.Remove(s.volume); s.claim.Deleted = paper.Now },
			want: refused + "PersistentVolumeClaim shop/data has no volume",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := &scene{}
			s.Add(object.Namespace, "", "shop")
			s.claim = s.Add(object.Claim, "shop", "data").With("spec: {volumeName: disk}")
			s.volume = s.addVolume("disk", c.policy)
			c.change(s)
			target := s.claim.Ref
			if c.byVolume {
				target = s.volume.Ref
			}

			seen, err := observe(t.Context(), s, target)
			if err != nil {
				t.Fatal(err)
			}
			p, err := decide(seen, target)
			if err != nil {
				t.Fatal(err)
			}

			got := p.journal.Policy
			if len(p.Refusals) > 0 {
				got = refused + p.Refusals[0].Summary
			} else if len(p.Steps) == 0 {
				got = sound
			}
			if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
