package run

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// look lists some scopes afresh, and perhaps more. A list that fails is an error, unless the plan was made without it too.
func (r *run) look(ctx context.Context, set snapshot.Scopes) (*snapshot.Snapshot, error) {
	before := r.plan.Seen
	scopes := before.Fewest(set)
	if len(scopes) == 0 {
		return snapshot.New(before.APIs, before.Now), ctx.Err()
	}
	shared, err := r.looks.do(scopes, func(scopes []snapshot.Scope) (*snapshot.Snapshot, error) {
		now := snapshot.New(before.APIs, before.Now)
		for _, scope := range scopes {
			if r.kindGone(scope.Kind) {
				now.Record(scope, nil, nil)
			}
		}
		_, err := snapshot.Decide(ctx, r.client, now, func(s *snapshot.Snapshot) int { return len(s.List(scopes...)) })
		return now, err
	})
	own := map[schema.GroupKind]bool{}
	for _, scope := range scopes {
		if own[scope.Kind] = true; before.Blind(scope) == nil {
			err = cmp.Or(err, shared.Blind(scope))
		}
	}
	return shared.Without(func(kind schema.GroupKind) bool { return !own[kind] }), err
}

// kindGone reports whether a kind's CRD, or the APIService of its group, has been confirmed gone.
func (r *run) kindGone(kind schema.GroupKind) bool {
	crd, server := r.plan.Kinds[kind], r.plan.Servers[kind.Group]
	return crd != nil && r.isGone(crd.UID) || server != "" && r.isGone(server)
}

// justNow is the age up to which a look is as good as a new one, whose answer would be older than that too.
const justNow = 10 * time.Millisecond

// endingLook is the look by which a step found that it had ended.
type endingLook struct {
	*snapshot.Snapshot
	ended time.Time
}

// lookOrReuse is [run.look] for the beginning of a step. The step before may have just listed the same.
func (r *run) lookOrReuse(ctx context.Context, set snapshot.Scopes) (*snapshot.Snapshot, error) {
	last, kinds := r.lastLook.Swap(nil), map[schema.GroupKind]bool{}
	if last == nil || time.Since(last.ended) > justNow {
		return r.look(ctx, set)
	}
	for scope := range set {
		if kinds[scope.Kind] = true; last.Blind(scope) != nil {
			return r.look(ctx, set)
		}
	}
	return last.Without(func(kind schema.GroupKind) bool { return !kinds[kind] }), nil
}
