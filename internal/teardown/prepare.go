package teardown

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/plan"
	"github.com/unmoor-dev/unmoor/internal/teardown/run"
	"github.com/unmoor-dev/unmoor/internal/teardown/selection"
)

// remoteContact bounds the wait for a remote cluster's first answer.
const remoteContact = 10 * time.Second

// Prepare reads the cluster, decides, and checks that the user may do all that the plan does. It writes nothing.
func Prepare(ctx context.Context, c *cluster.Client, request cascade.Request) (*run.Prepared, error) {
	s, err := snapshot.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	return prepare(ctx, c, s, request, nil)
}

// prepareSelection is [Prepare] for a request that has no targets yet. All later plans have the targets of this one.
func prepareSelection(ctx context.Context, c *cluster.Client, request cascade.Request) (*run.Prepared, error) {
	s, err := snapshot.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	var failed error
	request, err = snapshot.Decide(ctx, c, s, func(s *snapshot.Snapshot) (resolved cascade.Request) {
		resolved, failed = selection.Resolve(s, request)
		return resolved
	})
	if err = cmp.Or(err, failed); err != nil {
		return nil, err
	}
	return prepare(ctx, c, s, request, nil)
}

// prepareAgain makes a plan again, from new reads of the records, the owners and the kinds that the plan has. After a
// question, which can wait for days, it reads everything again.
func prepareAgain(ctx context.Context, old *run.Prepared, waited bool) (*run.Prepared, error) {
	if waited {
		if _, err := old.Client.Rediscover(ctx); err != nil {
			return nil, err
		}
		return Prepare(ctx, old.Client, old.Request)
	}
	watched := old.Watched()
	return prepare(ctx, old.Client, old.Seen.Without(func(kind schema.GroupKind) bool { return watched[kind] }), old.Request, old.Needs())
}

// prepare does not ask again about the rights that the user is known to have.
func prepare(ctx context.Context, c *cluster.Client, s *snapshot.Snapshot, request cascade.Request, allowed []cluster.Need) (*run.Prepared, error) {
	admin := make(chan bool, 1)
	go func() {
		is, _ := c.IsAdmin(ctx) // An error comes again with the narrower questions.
		admin <- is
	}()
	var failed error
	p, err := snapshot.Decide(ctx, c, s, func(s *snapshot.Snapshot) (p *plan.Plan) {
		p, failed = plan.Decide(s, request)
		return p
	})
	if err = cmp.Or(err, failed); err != nil {
		return nil, err
	}
	prepared := &run.Prepared{Plan: p, Client: c, Seen: s, Remotes: map[*plan.Plan]*run.Prepared{}}
	for i, step := range p.Steps {
		if step.Stage != plan.StageRemote {
			continue
		}
		remote, err := prepareRemote(ctx, c, step.Units[0].Owner, request.Options)
		if err != nil {
			p.SetRemote(i, nil, err)
			continue
		}
		p.SetRemote(i, remote.Plan, nil)
		prepared.Remotes[remote.Plan] = remote
	}
	if <-admin {
		return prepared, nil
	}
	known := make(map[cluster.Need]bool, len(allowed))
	for _, need := range allowed {
		known[need] = true
	}
	denied, err := c.Denied(ctx, slices.DeleteFunc(p.Needs(), func(need cluster.Need) bool { return known[need] }))
	p.RefuseDenied(denied)
	return prepared, err
}

func prepareRemote(ctx context.Context, c *cluster.Client, o *manager.Owner, options cascade.Options) (*run.Prepared, error) {
	contact, cancel := context.WithTimeout(ctx, remoteContact)
	defer cancel()
	client, err := owners.Client(contact, c, *o)
	if err != nil {
		return nil, err
	}
	if _, err := client.APIs(contact); err != nil {
		return nil, err
	}
	return Prepare(ctx, client, cascade.Request{UnitOf: o, Options: options})
}
