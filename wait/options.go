package wait

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Option adjusts every wait of a Waiter, or a single call of [Waiter.For].
type Option func(*options)

type options struct {
	progress func(Event)
	readers  []StatusReader
}

// WithProgress calls report whenever an object's status changes. Within one
// wait the calls are in order and never overlap, and none comes after the wait
// has returned. The wait stands still during a call. A later WithProgress
// replaces an earlier one.
func WithProgress(report func(Event)) Option {
	return func(o *options) { o.progress = report }
}

// WithStatusReaders puts readers ahead of the built-in rules, and of readers
// from earlier options. The first that supports a kind judges it, under every
// condition but Deleted.
func WithStatusReaders(readers ...StatusReader) Option {
	return func(o *options) {
		o.readers = append(append([]StatusReader(nil), readers...), o.readers...)
	}
}

// Verdict is a StatusReader's judgement. With neither Met nor Failed, the
// object is still on its way; with both, it has failed.
type Verdict struct {
	Met, Failed bool
	Reason      string
}

// StatusReader judges objects of the kinds that it knows. It must be safe for
// concurrent use.
type StatusReader interface {
	// Supports reports whether Read understands the kind.
	Supports(kind schema.GroupKind) bool
	// Read judges one version of an object. An error leaves the condition
	// unmet, with the error as the reason, until the object is read again.
	Read(ctx context.Context, object *unstructured.Unstructured) (Verdict, error)
}

// ReaderFor makes a StatusReader for one kind from a function.
func ReaderFor(kind schema.GroupKind, read func(*unstructured.Unstructured) (Verdict, error)) StatusReader {
	return funcReader{kind: kind, read: read}
}

type funcReader struct {
	kind schema.GroupKind
	read func(*unstructured.Unstructured) (Verdict, error)
}

func (r funcReader) Supports(kind schema.GroupKind) bool { return kind == r.kind }

func (r funcReader) Read(_ context.Context, object *unstructured.Unstructured) (Verdict, error) {
	return r.read(object)
}
