package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
)

// maxRounds bounds how long a chain of reads, each leading to the next, is followed.
const maxRounds = 200

// errEndless means that a decision still lacked reads after maxRounds.
var errEndless = errors.New("each read leads to another")

// Decide calls a decision, and makes the reads that it lacks, until it has them all. A read that fails is an answer
// like any other. The error is the context's, or says that the reads did not end.
func Decide[T any](ctx context.Context, c cluster.Reader, s *Snapshot, decision func(*Snapshot) T) (T, error) {
	return loop(s, decision, func() error {
		switch outage := s.fetch(ctx, c); {
		case ctx.Err() == nil:
			return nil
		case outage != nil:
			return fmt.Errorf("reading the cluster: %w, after %s", context.Cause(ctx), outage.Error())
		}
		return fmt.Errorf("reading the cluster: %w", context.Cause(ctx))
	})
}

// DecideInTime is [Decide] for a decision that is worth having with blind spots. A request that hangs costs at most
// patience, each round leaves half of the context's time for those to come, and only a cancellation is an error.
func DecideInTime[T any](ctx context.Context, c cluster.Reader, s *Snapshot, patience time.Duration, decision func(*Snapshot) T) (T, error) {
	result, err := loop(s, decision, func() error {
		round := cluster.WithPatience(ctx, patience)
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			round, cancel = context.WithTimeout(round, time.Until(deadline)/2)
			defer cancel()
		}
		if _ = s.fetch(round, c); errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err()
		}
		return nil
	})
	if errors.Is(err, errEndless) {
		err = nil
	}
	return result, err
}

func loop[T any](s *Snapshot, decision func(*Snapshot) T, fetch func() error) (T, error) {
	for round := 0; ; round++ {
		s.pass = newPass()
		result := decision(s)
		maps.Copy(s.wantedLists, s.meanwhile)
		switch {
		case !s.Pending():
			return result, nil
		case round == maxRounds:
			return result, fmt.Errorf("reading the cluster: %w", errEndless)
		}
		if err := fetch(); err != nil {
			return result, err
		}
	}
}
