package cluster

import "context"

type noRetries struct{}

// WithoutRetries returns a context under which a request is sent once, for callers to whom its failure is the answer.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, noRetries{}, true)
}
