package restore

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/test/paper"
)

// scene is a release with a ConfigMap, a Deployment, and a claim that is bound to a volume.
type scene struct {
	paper.Cluster
	release                                 *paper.Release
	namespace, settings, app, claim, volume *paper.Object
}

func newScene() *scene {
	s := &scene{}
	s.namespace, s.release = s.Add(object.Namespace, "", "shop"), s.AddRelease("shop", "web")
	s.settings = s.Add(object.ConfigMap, "shop", "settings").With("data: {colour: red}").In(s.release)
	s.app = s.Add(object.Deployment, "shop", "app").In(s.release)
	s.claim = s.Add(object.Claim, "shop", "data").With("spec: {volumeName: disk}").In(s.release)
	s.volume = s.Add(object.Volume, "", "disk")
	s.bindTo("data", s.claim)
	return s
}

func (s *scene) bindTo(name string, claim *paper.Object) {
	s.volume.With(fmt.Sprintf("spec: {persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: shop, name: %s, uid: %s}}", name, claim.UID))
}

// backUp saves the release's objects as deleted.
func (s *scene) backUp(t *testing.T) *backup.Backup {
	t.Helper()
	b := &backup.Backup{}
	for _, member := range []*paper.Object{s.release.Record, s.settings, s.app, s.claim} {
		live, err := s.GetObject(t.Context(), member.Ref)
		if err != nil {
			t.Fatal(err)
		}
		o, err := backup.NewObject(live)
		if err != nil {
			t.Fatal(err)
		}
		o.Change, o.Units = backup.Deleted, []object.Ref{s.release.Ref()}
		b.Objects = append(b.Objects, o)
	}
	return b
}

func (s *scene) deleteRelease() { s.Remove(s.release.Record, s.settings, s.app, s.claim) }

// outline gives a plan's steps apart by " > ", and then the id of each finding with the names of its objects.
func outline(p *Plan) string {
	var steps, findings []string
	for _, step := range p.Steps {
		var items []string
		for _, item := range step.Items {
			items = append(items, string(item.Action)+" "+item.Name)
		}
		steps = append(steps, strings.Join(slices.Sorted(slices.Values(items)), ", "))
	}
	for _, f := range slices.Concat(p.Refusals, p.Blocked, p.Left, p.Notes) {
		var names []string
		for _, ref := range f.Objects {
			names = append(names, ref.Name)
		}
		findings = append(findings, fmt.Sprint(" ", f.ID, slices.Sorted(slices.Values(names))))
	}
	return strings.TrimSpace(strings.Join(steps, " > ") + strings.Join(findings, ""))
}

func TestDecide(t *testing.T) {
	madeAgain := func(colour string) func(*scene) {
		return func(s *scene) { s.settings.With("data: {colour: " + colour + "}").UID = "new" }
	}
	for name, c := range map[string]struct {
		since     func(*scene)
		overwrite bool
		want      string
	}{
		"nothing was deleted": {since: func(*scene) {}},
		"all was deleted, and the volume stayed": {
			since: (*scene).deleteRelease,
			want:  "reserve disk > create data, create settings > create app > create record-of-web > bind disk",
		},
		"the volume is gone too": {
			since: func(s *scene) { s.deleteRelease(); s.Remove(s.volume) },
			want:  "create data, create settings > create app > create record-of-web not-restorable[data]",
		},
		"the volume is another claim's now": {
			since: func(s *scene) { s.deleteRelease(); s.bindTo("other", s.Add(object.Claim, "shop", "other")) },
			want:  "create data, create settings > create app > create record-of-web not-restorable[data]",
		},
		"the namespace is gone": {
			since: func(s *scene) { s.deleteRelease(); s.Remove(s.namespace) },
			want:  "no-place[app data record-of-web settings]",
		},
		"the namespace is being deleted": {
			since: func(s *scene) { s.deleteRelease(); s.namespace.Deleted = paper.Now },
			want:  "still-terminating[app data record-of-web settings]",
		},
		"the claim is being deleted":    {since: func(s *scene) { s.claim.Deleted = paper.Now }, want: "still-terminating[]"},
		"an object is back as it was":   {since: madeAgain("red")},
		"an object is back and differs": {since: madeAgain("blue"), want: "made-again[settings]"},
		"the same, under --overwrite":   {since: madeAgain("blue"), overwrite: true, want: "overwrite settings"},
		"a claim is never overwritten": {
			since:     func(s *scene) { s.claim.With("spec: {volumeName: new}").UID = "new" },
			overwrite: true, want: "made-again[data]",
		},
		"another release has adopted an object": {
			since: func(s *scene) {
				s.Remove(s.release.Record, s.app)
				s.settings.MarkedFor(object.Marks{Name: "api", Namespace: "shop"})
			},
			want: "release-moved-on[app data record-of-web settings]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			request := Request{Backup: s.backUp(t), Overwrite: c.overwrite}
			c.since(s)

			apis, _ := s.APIs(t.Context())
			objects, err := selected(apis, request)
			if err != nil {
				t.Fatal(err)
			}
			seen, err := observe(t.Context(), s, apis, request, objects)
			if err != nil {
				t.Fatal(err)
			}

			if got := outline(decide(seen, request, objects)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}
