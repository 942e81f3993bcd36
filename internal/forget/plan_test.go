package forget

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/test/paper"
)

// outline says what a plan deletes, in order, and what it labels; then the ids of its findings.
func outline(p *Plan) string {
	names := func(objects []object.Meta) (all []string) {
		for _, m := range objects {
			all = append(all, m.Name)
		}
		return all
	}
	var parts []string
	for _, u := range p.Units {
		parts = append(parts, fmt.Sprintf("deletes %v labels %v", names(u.Deleted()), names(u.Objects)))
	}
	for _, f := range slices.Concat(p.Refusals, p.Notes) {
		parts = append(parts, string(f.ID))
	}
	return strings.Join(parts, "; ")
}

func TestDecide(t *testing.T) {
	const plain, owned = "deletes [record-of-web] labels [settings]", "deletes [web record-of-web] labels [settings]"
	for name, c := range map[string]struct {
		owned, assumeDead bool
		change            func(*paper.Cluster, *paper.Release)
		want              string
	}{
		"a plain release":                      {want: plain},
		"the owner is deleted before a record": {owned: true, want: owned},
		"a kept object is labelled too": {want: "deletes [record-of-web] labels [settings kept]", change: func(c *paper.Cluster, r *paper.Release) {
			c.Add(object.ConfigMap, "shop", "kept").Kept().In(r)
		}},
		"what another release has adopted is not": {want: plain, change: func(c *paper.Cluster, r *paper.Release) {
			c.Add(object.ConfigMap, "shop", "shared").In(r).MarkedFor(c.AddRelease("shop", "api").Marks)
		}},
		"Helm may be at work": {want: plain + "; writer-may-live", change: func(_ *paper.Cluster, r *paper.Release) {
			r.Record.Labelled("status", "pending-upgrade").Writers[0].Time = paper.Now
		}},
		"the same, under --assume-dead": {assumeDead: true, want: plain, change: func(_ *paper.Cluster, r *paper.Release) {
			r.Record.Labelled("status", "pending-upgrade").Writers[0].Time = paper.Now
		}},
		"the owner is being deleted": {owned: true, want: owned + "; manager-may-uninstall", change: func(_ *paper.Cluster, r *paper.Release) {
			r.Owner.Held().Deleted = paper.Now
		}},
		"another owner depends on it": {owned: true, want: owned + "; owner-still-needed", change: func(c *paper.Cluster, _ *paper.Release) {
			c.AddOwned("shop", "api", "dependsOn: [{name: web}]")
		}},
		"an object cannot be read": {want: plain + "; partly-unseen", change: func(c *paper.Cluster, r *paper.Release) {
			c.Add(object.Service, "shop", "front").In(r)
			c.Fail(object.Service, paper.ErrForbidden)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := &paper.Cluster{}
			var r *paper.Release
			if c.owned {
				r = cluster.AddOwned("shop", "web", "")
			} else {
				r = cluster.AddRelease("shop", "web")
			}
			if cluster.Add(object.ConfigMap, "shop", "settings").In(r); c.change != nil {
				c.change(cluster, r)
			}

			p := paper.Decide(t, cluster, func(s *snapshot.Snapshot) (*Plan, error) {
				return Decide(s, Request{Targets: []object.Ref{r.Ref()}, AssumeDead: c.assumeDead})
			})

			if got := outline(p); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}
