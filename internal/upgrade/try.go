package upgrade

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Outcome is what the server says to the write of one object. It can hold Secret data: see [Redactor].
type Outcome struct {
	// Live is the object as it is, in JSON. It is nil if there is none.
	Live []byte
	// Foreign is set if it exists, and Helm refuses to adopt it.
	Foreign *object.Meta
	// Conflicts has the fields on which each other field manager differs.
	Conflicts map[string][]string
	// Refusal has a Code of zero if the server takes the write.
	Refusal metav1.Status
	// Immutable are the fields of the refusal that would be valid in a new object.
	Immutable []string
}

var conflictWith = regexp.MustCompile(`^conflict with "([^"]*)"`)

// Try sends what Helm would send for one object of the next manifest.
func (u *Upgrade) Try(ctx context.Context, c cluster.Reader, entry history.Entry) (out Outcome, err error) {
	write := u.create(entry, true)
	if entry.Name != "" {
		if out.Live, err = c.GetJSON(ctx, entry.Ref, entry.Version); errors.Is(err, cluster.ErrAbsent) {
			out.Live = nil
		} else if err != nil {
			return Outcome{}, err
		}
	}
	original, known := u.from[entry.Ref]
	// Flux adopts what it finds.
	if out.Live != nil && (!known || original.Version != entry.Version) && u.FieldManager != fluxHelm {
		if live := Meta(history.Entry{Ref: entry.Ref, JSON: out.Live}); !live.MarkedBy(u.Marks) {
			return Outcome{Foreign: &live}, nil
		}
	}
	switch {
	case u.ServerSide && entry.Name != "":
		write.Patch, write.Force = types.ApplyPatchType, u.FieldManager == fluxHelm
	case out.Live != nil:
		if !known {
			original.JSON = write.Body
		}
		if write.Patch, write.Body = patch(entry, original.JSON, write.Body, out.Live); string(write.Body) == "{}" {
			return out, nil
		}
	}
	if out.Refusal, err = c.Try(ctx, write); out.Refusal.Code == http.StatusConflict && write.Patch == types.ApplyPatchType {
		out.Conflicts, write.Force = u.conflicts(out.Refusal), true
		out.Refusal, err = c.Try(ctx, write) // A conflict hides all other causes.
	}
	invalid := out.Refusal.Code == http.StatusUnprocessableEntity
	if err == nil && write.Patch != "" && (invalid && out.Live != nil || out.Refusal.Code == http.StatusInternalServerError) {
		asNew, _ := c.Try(ctx, u.create(entry, true)) // With no answer, the messages decide.
		// Of a patch that cannot be decoded, the server names no field.
		causes := Causes(out.Refusal)
		if asNew.Code == http.StatusBadRequest && (!invalid || len(causes) == 1 && causes[0].Field == "patch") {
			out.Refusal = asNew
		}
		out.Immutable = immutable(out.Refusal, asNew)
	}
	return out, err
}

// TryHook sends the create of a hook. One that is there already is deleted first, or is in the way for another reason.
func (u *Upgrade) TryHook(ctx context.Context, c cluster.Reader, entry history.Entry) (Outcome, error) {
	refusal, err := c.Try(ctx, u.create(entry, false))
	if refusal.Reason == metav1.StatusReasonAlreadyExists {
		return Outcome{}, nil
	}
	return Outcome{Refusal: refusal}, err
}

func (u *Upgrade) create(entry history.Entry, marked bool) cluster.Trial {
	trial := cluster.Trial{Ref: entry.Ref, Version: entry.Version, Body: entry.JSON, FieldManager: u.FieldManager}
	var o unstructured.Unstructured
	if o.UnmarshalJSON(entry.JSON) != nil {
		return trial // The server says what is wrong with it.
	}
	if o.SetNamespace(entry.Namespace); marked {
		mark(o.Object, "labels", object.ManagedByLabel, "Helm")
		mark(o.Object, "annotations", object.ReleaseNameAnnotation, u.Marks.Name)
		mark(o.Object, "annotations", object.ReleaseNamespaceAnnotation, u.Marks.Namespace)
	}
	trial.Body, _ = o.MarshalJSON() // What was decoded encodes.
	return trial
}

// mark also takes the empty "labels:" that templates leave.
func mark(o map[string]any, field, key, value string) {
	if unstructured.SetNestedField(o, value, "metadata", field, key) != nil {
		_ = unstructured.SetNestedStringMap(o, map[string]string{key: value}, "metadata", field) // The metadata has a name.
	}
}

// patch is Helm's client-side one: three-way for a built-in kind, and between the two manifests for any other.
func patch(entry history.Entry, original, wanted, live []byte) (types.PatchType, []byte) {
	if typed, err := scheme.Scheme.New(entry.GroupKind().WithVersion(entry.Version)); err == nil {
		fields, _ := strategicpatch.NewPatchMetaFromStruct(typed) // Every built-in kind is a struct.
		if body, err := strategicpatch.CreateThreeWayMergePatch(original, wanted, live, fields, true); err == nil {
			return types.StrategicMergePatchType, body
		}
		return types.StrategicMergePatchType, wanted // The server says what is wrong with it.
	}
	body, _ := jsonpatch.CreateMergePatch(original, wanted) // Both are objects in JSON.
	return types.MergePatchType, body
}

// conflicts leaves out Helm's own client-side writes, which it takes over first.
func (u *Upgrade) conflicts(refusal metav1.Status) map[string][]string {
	found := map[string][]string{}
	for _, cause := range Causes(refusal) {
		if match := conflictWith.FindStringSubmatch(cause.Message); match != nil && match[1] != u.FieldManager {
			found[match[1]] = append(found[match[1]], cause.Field)
		}
	}
	return found
}

// Causes returns the causes of a refusal that name a field.
func Causes(refusal metav1.Status) []metav1.StatusCause {
	if refusal.Details == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(refusal.Details.Causes), func(cause metav1.StatusCause) bool { return cause.Field == "" })
}

// immutable compares the answers to an update and to a create. The server has no type of cause for it.
func immutable(update, create metav1.Status) (fields []string) {
	validated := create.Reason == metav1.StatusReasonAlreadyExists || create.Code == http.StatusUnprocessableEntity
	for _, cause := range Causes(update) {
		invalidAnyway := slices.ContainsFunc(Causes(create), func(other metav1.StatusCause) bool { return other.Field == cause.Field })
		says := strings.Contains(cause.Message, "immutable") || strings.Contains(cause.Message, "updates to ")
		if !invalidAnyway && (validated || says) && !slices.Contains(fields, cause.Field) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}
