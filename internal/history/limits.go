package history

import (
	"context"
	"errors"
)

// The default limits. A stored record is at most 1 MiB, but can be built to unpack to a gigabyte.
const (
	MaxPayload = 64 << 20
	MaxHistory = 1 << 30
)

// ErrTooLarge means that records are past the [Limits]. Helm may well read them, so they do not count as unreadable,
// and nothing may be done to their release.
var ErrTooLarge = errors.New("past unmoor's limit")

// Limits are sizes in bytes.
type Limits struct {
	// Record is the most that one record may unpack to.
	Record int
	// Release is the most that [Load] keeps of all the records of one release.
	Release int
}

type limitsKey struct{}

// WithLimits returns a context under which records are read within other limits than the defaults.
func WithLimits(ctx context.Context, limits Limits) context.Context {
	return context.WithValue(ctx, limitsKey{}, limits)
}

func limitsOf(ctx context.Context) Limits {
	if limits, ok := ctx.Value(limitsKey{}).(Limits); ok {
		return limits
	}
	return Limits{Record: MaxPayload, Release: MaxHistory}
}

// size is about how much memory the record holds.
func (r Record) size() int {
	size := len(r.encoded)
	if r.Payload == nil {
		return size
	}
	size += len(r.Payload.Manifest) + len(r.Payload.Description)
	for _, hook := range r.Payload.Hooks {
		size += len(hook.Manifest)
	}
	for _, file := range r.Payload.CRDFiles {
		size += len(file)
	}
	return size
}
