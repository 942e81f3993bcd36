package rules

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// FieldConflict means that another field manager owns a field to which a chart gives a different value, so that
// Helm's server-side apply fails.
const FieldConflict finding.ID = "field-conflict"

// conflicts has, for each other field manager, the paths on which it differs from a manifest. It has no values.
type conflicts map[string][]string

// fieldConflicts compares a failed revision with the live objects. Helm's own message would name the manager too,
// but it can quote values.
func fieldConflicts(s *facts.Facts, release history.Release, record history.Record) []finding.Finding {
	if record.Payload.ApplyMethod != "ssa" {
		return nil
	}
	type compared struct {
		record, live object.Ref
	}
	var findings []finding.Finding
	for _, entry := range entriesOf(s, record.Payload.Manifest) {
		ref, err := entry.In(s.APIs, release.Marks().Namespace)
		if err != nil || ref.Name == "" {
			continue
		}
		// An object that cannot be read is already a blind spot of the release's.
		found, _ := snapshot.Ask(s.Snapshot, compared{record.Ref, ref}, func(ctx context.Context, c cluster.Reader) (conflicts, error) {
			live, err := c.GetObject(ctx, ref)
			if err != nil {
				return nil, err
			}
			return findConflicts(entry.JSON, live), nil
		})
		for _, manager := range slices.Sorted(maps.Keys(found)) {
			findings = append(findings, finding.Finding{
				ID: FieldConflict, Object: ref,
				Summary: fmt.Sprintf("Field manager %s has set %s of %s, and the chart wants another value", manager, finding.Some(found[manager]), ref),
				Fix:     "Leave the field out of the chart, or give it the live value. To overrule the other, upgrade with --force-conflicts.",
				Caution: "Forcing undoes that change, and an autoscaler or operator will make it again.",
			})
		}
	}
	return findings
}

func findConflicts(manifest []byte, live *unstructured.Unstructured) conflicts {
	var wanted map[string]any
	if utiljson.Unmarshal(manifest, &wanted) != nil {
		return nil
	}
	found := conflicts{}
	for _, entry := range live.GetManagedFields() {
		var owned map[string]any
		if entry.Manager == "helm" || entry.Manager == "helm-controller" || entry.Subresource == "status" ||
			entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
			continue
		}
		if paths := differences("", owned, wanted, live.Object); paths != nil {
			found[entry.Manager] = append(found[entry.Manager], paths...)
		}
	}
	return found
}

// differences walks a set of owned fields, and returns the paths of those to which wanted gives a new value.
func differences(path string, owned map[string]any, wanted, live any) []string {
	if wanted == nil || live == nil {
		return nil
	}
	if len(owned) == 0 {
		if equivalent(wanted, live) {
			return nil
		}
		return []string{path}
	}
	var paths []string
	for _, key := range slices.Sorted(maps.Keys(owned)) {
		inner, _ := owned[key].(map[string]any)
		if name, ok := strings.CutPrefix(key, "f:"); ok {
			paths = append(paths, differences(path+"."+name, inner, field(wanted, name), field(live, name))...)
		} else if identity, ok := strings.CutPrefix(key, "k:"); ok {
			paths = append(paths, differences(path+"["+identity+"]", inner, item(wanted, identity), item(live, identity))...)
		}
	}
	return paths
}

func field(parent any, name string) any {
	fields, _ := parent.(map[string]any)
	return fields[name]
}

// item finds a list's item by its key fields. One that the manifest leaves to its default still matches.
func item(list any, identity string) any {
	var keys map[string]any
	if utiljson.Unmarshal([]byte(identity), &keys) != nil {
		return nil
	}
	items, _ := list.([]any)
next:
	for _, candidate := range items {
		for name, value := range keys {
			if own := field(candidate, name); own != nil && !equivalent(own, value) {
				continue next
			}
		}
		return candidate
	}
	return nil
}

// equivalent allows for the server's rewriting of quantities, as of 1000m to 1.
func equivalent(a, b any) bool {
	x, errX := resource.ParseQuantity(fmt.Sprint(a))
	y, errY := resource.ParseQuantity(fmt.Sprint(b))
	return reflect.DeepEqual(a, b) || errX == nil && errY == nil && x.Cmp(y) == 0
}
