package history

import (
	"context"
	"errors"
	"slices"
)

// The default limits. A stored record is at most 1 MiB, but can be built to unpack to a gigabyte.
const (
	MaxPayload = 64 << 20
	MaxHistory = 256 << 20
	// defaultPage keeps a page of the largest records within about 100 MiB.
	defaultPage = 25
)

// ErrTooLarge means that records are past the [Limits]. Helm may well read them, so they do not count as unreadable,
// and nothing may be done to their release.
var ErrTooLarge = errors.New("past unmoor's limit")

// Limits bound what records may expand to. Sizes are in bytes.
type Limits struct {
	// Record is the most that one record may unpack to. The limits on its JSON and YAML are shares of it.
	Record int
	// Release is the most that [Load] keeps of all the records of one release.
	Release int
	// Page is how many records are asked for at once.
	Page int64
	// Charge, if set, is told of memory before or as it is taken. It may block, or fail.
	Charge func(bytes int) error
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
	return Limits{Record: MaxPayload, Release: MaxHistory, Page: defaultPage}
}

// size is about how much memory the record holds.
func (r Record) size() int {
	size := len(r.encoded)
	if r.Payload == nil {
		return size
	}
	const forEachPart = 200 // The struct around a hook, an annotation or a document.
	size += len(r.Payload.Manifest) + len(r.Payload.Description) + len(r.Payload.Chart) + len(r.Payload.Name) + len(r.Payload.Namespace) +
		forEachPart*(len(r.Payload.Hooks)+len(r.Payload.ChartAnnotations)+len(r.Payload.costs))
	for name, value := range r.Payload.ChartAnnotations {
		size += len(name) + len(value)
	}
	for _, hook := range r.Payload.Hooks {
		size += len(hook.Manifest) + len(hook.Name) + len(hook.Kind) + len(hook.LastRun.Phase)
		for _, word := range slices.Concat(hook.Events, hook.DeletePolicies) {
			size += len(word) + forEachPart/10
		}
	}
	for _, file := range r.Payload.CRDFiles {
		size += len(file)
	}
	return size
}
