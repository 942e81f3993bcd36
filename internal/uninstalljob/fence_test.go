package uninstalljob

import (
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/test/paper"
)

func deletedOwner() manager.Owner {
	o := manager.Owner{Manager: flux.Manager{}, Signs: true, ReleaseName: "web", StorageNamespace: "shop", TargetNamespace: "shop", Driver: history.Secrets}
	o.Ref, o.UID, o.Created, o.Deleted = object.NewRef(object.HelmRelease, "shop", "web"), "owner", paper.Now.Add(-time.Hour), paper.Now
	return o
}

func TestDecideFence(t *testing.T) {
	type change = func(*Situation)
	left := func(r Remains) change { return func(s *Situation) { s.Remains = func() Remains { return r } } }
	job := func(phase Phase) change { return func(s *Situation) { s.Job = phase } }
	successor := func(active bool) change {
		return func(s *Situation) {
			s.Successor = func(manager.Owner) (manager.Owner, bool) {
				return manager.Owner{Manager: flux.Manager{}, Tracking: active}, true
			}
		}
	}
	working := func(s *Situation) { s.Owner.Finalizer = true }
	over := func(s *Situation) { s.Over = "the time is up" }
	noJobs := func(s *Situation) { s.Obstacle = func() string { return "the uninstaller is off" } }
	stranded := func(s *Situation) { s.Stranded = true }
	nextLeader := func(s *Situation) { s.NextLeader = true }
	gone, present, unverified := left(Remains{State: Gone}), left(Remains{State: Present}), left(Remains{State: Unverified})

	for name, test := range map[string]struct {
		changes []change
		want    Action
	}{
		"the manager is at work":             {[]change{working}, AwaitOthers},
		"a Job is running":                   {[]change{job(Running)}, AwaitOthers},
		"gone":                               {[]change{gone}, Confirm},
		"gone, as the time is up":            {[]change{working, over, gone}, Confirm},
		"left, as the time is up":            {[]change{working, over, present}, LetGo},
		"left":                               {[]change{present}, StartJob},
		"left, with no uninstaller":          {[]change{present, noJobs}, LetGo},
		"left, for the next leader":          {[]change{present, over, nextLeader}, HandOver},
		"left, after a Job that failed":      {[]change{present, job(Failed)}, LookAgain},
		"left, after a Job that succeeded":   {[]change{present, job(Succeeded), noJobs}, LetGo},
		"unknown, after a Job that failed":   {[]change{unverified, job(Failed)}, LetGo},
		"no account, in a deleted namespace": {[]change{left(Remains{State: Unreadable}), stranded}, LetGo},
		"an outage, in a deleted namespace":  {[]change{left(Remains{State: Unreadable, MayPass: true}), stranded}, LookAgain},
		"left, in a deleted namespace":       {[]change{present, stranded}, StartJob},
		"unknown":                            {[]change{unverified, noJobs}, LetGo},
		"unknown, after a Job has seen it":   {[]change{unverified, job(Succeeded)}, Confirm},
		"unknown for a moment":               {[]change{left(Remains{State: Unverified, MayPass: true}), noJobs}, LookAgain},
		"unreadable records":                 {[]change{left(Remains{State: Unreadable}), noJobs}, LookAgain},
		"Pods that are ending":               {[]change{left(Remains{State: Leaving, MayPass: true})}, LookAgain},
		"being deleted, with no uninstaller": {[]change{left(Remains{State: Leaving}), noJobs}, LookAgain},
		"left under an earlier name":         {[]change{left(Remains{State: Present, Former: new(deletedOwner())})}, LetGo},
		"taken by a new owner":               {[]change{successor(true), job(Running)}, Yield},
		"only named by a new owner":          {[]change{successor(false)}, LetGo},
	} {
		t.Run(name, func(t *testing.T) {
			s := Situation{
				Owner: deletedOwner(), Obstacle: func() string { return "" },
				Successor: func(manager.Owner) (manager.Owner, bool) { return manager.Owner{}, false },
				Remains:   func() Remains { t.Error("what is left was read, and did not need to be"); return Remains{} },
			}
			for _, change := range test.changes {
				change(&s)
			}
			if got := DecideFence(s); got.Action != test.want {
				t.Errorf("got action %d (%s), want %d", got.Action, got.Why, test.want)
			}
		})
	}
}

func TestWhatIsLeft(t *testing.T) {
	marks := object.Marks{Name: "web", Namespace: "shop"}
	signed := func(o *paper.Object) *paper.Object {
		return o.Labelled(object.HelmRelease.Group+"/name", "web").Labelled(object.HelmRelease.Group+"/namespace", "shop")
	}
	for name, test := range map[string]struct {
		build           func(c *paper.Cluster)
		want            State
		mayPass, former bool
	}{
		"nothing":              {build: func(*paper.Cluster) {}, want: Gone},
		"a marked object":      {build: func(c *paper.Cluster) { c.Add(object.Service, "shop", "x").MarkedFor(marks) }, want: Present},
		"a restored copy":      {build: func(c *paper.Cluster) { signed(c.Add(object.Service, "copy", "x")).MarkedFor(marks) }, want: Gone},
		"the owner, if marked": {build: func(c *paper.Cluster) { c.Add(object.HelmRelease, "shop", "web").MarkedFor(marks).UID = "owner" }, want: Gone},
		"a Pod": {build: func(c *paper.Cluster) {
			set := c.Add(object.ReplicaSet, "shop", "x")
			c.Add(object.Pod, "shop", "x").Under(set)
			c.Remove(set)
		}, want: Leaving, mayPass: true},
		"a forbidden kind":  {build: func(c *paper.Cluster) { c.Fail(paper.Widget, paper.ErrForbidden) }, want: Unverified},
		"a list that fails": {build: func(c *paper.Cluster) { c.Fail(object.Service, paper.ErrUnavailable) }, want: Unverified, mayPass: true},
		"an earlier name": {build: func(c *paper.Cluster) {
			signed(c.Add(object.Service, "shop", "x")).MarkedFor(object.Marks{Name: "old", Namespace: "shop"})
		}, want: Present, former: true},
		"a kept record that claims another namespace": {build: func(c *paper.Cluster) {
			r := c.AddRelease("shop", "web")
			r.Record.Labels["status"], r.Namespace = string(history.Uninstalled), "victim"
			c.Add(object.Service, "victim", "x").In(r)
		}, want: Gone},
	} {
		t.Run(name, func(t *testing.T) {
			var c paper.Cluster
			test.build(&c)
			got := paper.Decide(t, &c, func(s *snapshot.Snapshot) (Remains, error) { return judge(s, deletedOwner()), nil })
			if got.State != test.want || got.MayPass != test.mayPass || (got.Former != nil) != test.former {
				t.Errorf("got %+v", got)
			}
		})
	}
}
