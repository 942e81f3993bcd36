package wait

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

const (
	// client-go's default of 5 requests a second would make the cost of a wait
	// its own throttling. maxReads bounds the load instead.
	defaultQPS   = 200
	defaultBurst = 400

	maxReads = 16
	// Scopes beyond maxWatches poll until a watch is free.
	maxWatches = 256
)

// Clients are what a Waiter reads through. All three are required.
type Clients struct {
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// Mapper is reset when a kind is missing, if it is a
	// meta.ResettableRESTMapper. Otherwise it must find new kinds by itself.
	Mapper meta.RESTMapper
}

// Waiter waits for objects in one cluster. It is safe for concurrent use, and
// runs nothing between waits.
type Waiter struct {
	clients Clients
	options []Option
}

// New returns a Waiter for the cluster that config names. It makes no request.
func New(config *rest.Config, opts ...Option) (*Waiter, error) {
	if config == nil {
		return nil, errors.New("making a waiter: the REST config is nil")
	}
	config = rest.CopyConfig(config)
	if config.QPS == 0 && config.RateLimiter == nil {
		config.QPS, config.Burst = defaultQPS, defaultBurst
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making a waiter: %w", err)
	}
	full, fullErr := dynamic.NewForConfigAndClient(config, client)
	partial, partialErr := metadata.NewForConfigAndClient(config, client)
	kinds, kindsErr := discovery.NewDiscoveryClientForConfigAndClient(config, client)
	if err := errors.Join(fullErr, partialErr, kindsErr); err != nil {
		return nil, fmt.Errorf("making a waiter: %w", err)
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))
	return NewForClients(Clients{Dynamic: full, Metadata: partial, Mapper: mapper}, opts...), nil
}

// NewForClients returns a Waiter that shares the caller's clients.
func NewForClients(clients Clients, opts ...Option) *Waiter {
	return &Waiter{clients: clients, options: slices.Clone(opts)}
}

// For waits until every object has met the condition or failed, or until ctx
// ends. It sets no deadline of its own, and no objects is success.
//
// The error is nil only if every object met the condition. Otherwise it joins
// an [*UnmetError] for each that did not and, if ctx ended the wait, ctx's
// error. To name the Pods behind a workload that fell short, For may return up
// to two seconds after ctx's deadline; a cancellation returns at once.
func (w *Waiter) For(ctx context.Context, condition Condition, objects []Object, opts ...Option) (Result, error) {
	r := &run{
		Clients:   w.clients,
		condition: condition,
		reads:     make(chan struct{}, maxReads),
		watches:   make(chan struct{}, maxWatches),
	}
	for _, apply := range slices.Concat(w.options, opts) {
		apply(&r.options)
	}
	r.tracker = newTracker(objects, r.progress)
	if err := r.validate(objects); err != nil {
		return r.tracker.result(), err
	}

	r.follow(ctx)
	ended := ctx.Err()
	if r.tracker.finished {
		ended = nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		r.explainPods(ctx)
	}

	result := r.tracker.result()
	var errs []error
	for _, status := range result.Unmet() {
		errs = append(errs, &UnmetError{Condition: condition, Status: status})
	}
	return result, errors.Join(append(errs, ended)...)
}

// run is the state of one call of For.
type run struct {
	Clients
	options
	condition Condition
	tracker   *tracker

	// reads and watches are semaphores.
	reads, watches chan struct{}
	workers        sync.WaitGroup
}

func (r *run) validate(objects []Object) error {
	if !slices.Contains([]Condition{Ready, Jobs, Hooks, Deleted}, r.condition) {
		return fmt.Errorf("unknown condition %q: use ready, jobs, hooks or deleted", r.condition)
	}
	if r.Dynamic == nil || r.Metadata == nil || r.Mapper == nil {
		return errors.New("a waiter needs a dynamic client, a metadata client and a mapper")
	}
	for i, o := range objects {
		if o.Kind == "" || o.Name == "" {
			return fmt.Errorf("object %d (kind %q, name %q) needs both a kind and a name", i, o.Kind, o.Name)
		}
		if faults := slices.Concat(rest.IsValidPathSegmentName(o.Name), rest.IsValidPathSegmentName(o.Namespace)); len(faults) > 0 {
			return fmt.Errorf("%q cannot exist: a name or namespace %s", o.String(), faults[0])
		}
	}
	return nil
}

// follow returns once all is settled or ctx has ended, with no worker left.
func (r *run) follow(ctx context.Context) {
	// The deadline is hidden from the workers: client-go's rate limiter fails a
	// request early when it sees one, which would replace a real reason.
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer r.workers.Wait()
	defer stop()

	byKind := map[schema.GroupKind][]*entry{}
	for _, e := range r.tracker.entries {
		kind := e.status.Object.GroupKind()
		byKind[kind] = append(byKind[kind], e)
	}
	if ctx.Err() == nil {
		for name, entries := range byKind {
			r.workers.Go(func() { newKind(r, name).follow(work, entries) })
		}
	}
	r.tracker.check()
	select {
	case <-r.tracker.done:
	case <-ctx.Done():
	}
	r.tracker.freeze()
}

// read runs one request, within the bounds on concurrency and time.
func (r *run) read(ctx context.Context, request func(context.Context) error) error {
	select {
	case r.reads <- struct{}{}:
		defer func() { <-r.reads }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return request(ctx)
}
