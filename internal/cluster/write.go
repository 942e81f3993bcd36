package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// DeleteOption changes how an object is deleted.
type DeleteOption func(*metav1.DeleteOptions, object.Meta)

// IfUnchanged makes the delete fail with [ErrChanged] if anything in the object changed since it was read.
func IfUnchanged(options *metav1.DeleteOptions, m object.Meta) {
	options.Preconditions.ResourceVersion = &m.ResourceVersion
}

// Propagation says what becomes of dependents. Without it they are collected in the background, a Job's Pods too.
func Propagation(policy metav1.DeletionPropagation) DeleteOption {
	return func(options *metav1.DeleteOptions, _ object.Meta) { options.PropagationPolicy = &policy }
}

// Delete asks for the deletion of the object with this UID. The error wraps [ErrAbsent] if no object has the name,
// and [ErrChanged] if another one has. Success does not mean that the object is gone.
func (c *Client) Delete(ctx context.Context, m object.Meta, with ...DeleteOption) error {
	if m.UID == "" {
		return fmt.Errorf("deleting %s: its UID is not known", m.Ref)
	}
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &m.UID},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	for _, option := range with {
		option(&options, m)
	}
	return c.on(ctx, "deleting", m.Ref, func(ctx context.Context, kind Kind) error {
		return c.Metadata.Resource(kind.GVR()).Namespace(kind.scope(m.Namespace)).Delete(ctx, m.Name, options)
	})
}

// TryDelete runs a delete through the server's admission, and changes nothing.
func (c *Client) TryDelete(ctx context.Context, m object.Meta) error {
	return c.Delete(ctx, m, func(options *metav1.DeleteOptions, _ object.Meta) { options.DryRun = []string{metav1.DryRunAll} })
}

// Op is one JSON Patch operation.
type Op struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// Set adds or replaces the value at a path whose parent exists.
func Set[T any](value T, path ...string) Op {
	return Op{Op: "add", Path: pointer(path), Value: value}
}

// Remove removes the value at a path, which must exist.
func Remove(path ...string) Op {
	return Op{Op: "remove", Path: pointer(path)}
}

func pointer(path []string) string {
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	var b strings.Builder
	for _, part := range path {
		b.WriteString("/" + escape.Replace(part))
	}
	return b.String()
}

// Patch edits the object in one write, if it is still exactly as it was read, and returns the result.
// Otherwise the error wraps [ErrChanged] or [ErrAbsent].
func (c *Client) Patch(ctx context.Context, m object.Meta, ops ...Op) (*unstructured.Unstructured, error) {
	return c.patch(ctx, m, metav1.PatchOptions{FieldManager: c.writer()}, ops)
}

// Amend is [Client.Patch] for an object that the caller has just made, and that its controller is writing too. It only
// has to have the same UID.
func (c *Client) Amend(ctx context.Context, m object.Meta, op Op, subresource ...string) (result *unstructured.Unstructured, err error) {
	body, err := json.Marshal([]Op{{Op: "test", Path: "/metadata/uid", Value: m.UID}, op})
	if err != nil {
		return nil, fmt.Errorf("editing %s: %w", m.Ref, err)
	}
	err = c.on(ctx, "editing", m.Ref, func(ctx context.Context, kind Kind) (err error) {
		result, err = c.Dynamic.Resource(kind.GVR()).Namespace(kind.scope(m.Namespace)).
			Patch(ctx, m.Name, types.JSONPatchType, body, metav1.PatchOptions{FieldManager: c.writer()}, subresource...)
		return err
	})
	return result, err
}

// TryPatch runs a patch through the server's admission, and changes nothing.
func (c *Client) TryPatch(ctx context.Context, m object.Meta, ops ...Op) error {
	_, err := c.patch(ctx, m, metav1.PatchOptions{FieldManager: FieldManager, DryRun: []string{metav1.DryRunAll}}, ops)
	return err
}

func (c *Client) patch(ctx context.Context, m object.Meta, options metav1.PatchOptions, ops []Op) (*unstructured.Unstructured, error) {
	if m.ResourceVersion == "" {
		return nil, fmt.Errorf("editing %s: its resourceVersion is not known", m.Ref)
	}
	guard := Op{Op: "test", Path: "/metadata/resourceVersion", Value: m.ResourceVersion}
	body, err := json.Marshal(append([]Op{guard}, ops...))
	if err != nil {
		return nil, fmt.Errorf("editing %s: %w", m.Ref, err)
	}
	var result *unstructured.Unstructured
	err = c.on(ctx, "editing", m.Ref, func(ctx context.Context, kind Kind) (err error) {
		result, err = c.Dynamic.Resource(kind.GVR()).Namespace(kind.scope(m.Namespace)).Patch(ctx, m.Name, types.JSONPatchType, body, options)
		return err
	})
	if code(err) != 422 {
		return result, err
	}
	// A failed test and an invalid result get the same status. Only a read tells them apart.
	live, readErr := c.GetMeta(ctx, m.Ref)
	switch {
	case errors.Is(readErr, ErrAbsent):
		err = fmt.Errorf("editing %s: %w", m.Ref, ErrAbsent)
	case readErr == nil && live.ResourceVersion != m.ResourceVersion:
		err = fmt.Errorf("editing %s: %w", m.Ref, ErrChanged)
	}
	return nil, err
}

// Create makes an object, which must have its apiVersion and kind set, and returns the result. After a lost reply
// the error can be AlreadyExists for the caller's own object.
func (c *Client) Create(ctx context.Context, o runtime.Object) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	if err != nil {
		return nil, fmt.Errorf("encoding a %s: %w", o.GetObjectKind().GroupVersionKind().Kind, err)
	}
	wanted := &unstructured.Unstructured{Object: content}
	var result *unstructured.Unstructured
	err = c.on(ctx, "creating", MetaOf(wanted).Ref, func(ctx context.Context, kind Kind) (err error) {
		resource := kind.GVR()
		resource.Version = wanted.GroupVersionKind().Version
		result, err = c.Dynamic.Resource(resource).Namespace(kind.scope(wanted.GetNamespace())).
			Create(ctx, wanted, metav1.CreateOptions{FieldManager: c.writer()})
		return err
	})
	return result, err
}

// conflictAttempts bounds how often one decision is made again.
const conflictAttempts = 8

// UntilSettled calls attempt again while it fails with [ErrChanged], a bounded number of times. Each call must read
// afresh and decide afresh.
func UntilSettled(attempt func() error) error {
	var err error
	for range conflictAttempts {
		if err = attempt(); !errors.Is(err, ErrChanged) {
			break
		}
	}
	return err
}
