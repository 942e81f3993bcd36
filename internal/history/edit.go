package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Change is an edit to one record. A zero field leaves that part as it is.
type Change struct {
	Status      Status
	Description string
	Manifest    *string
	// HookManifests and HookPhases are by index in [Payload.Hooks]. An empty manifest drops the hook.
	HookManifests map[int]string
	HookPhases    map[int]string
	// Annotations are set on the Secret or ConfigMap. Helm drops them when it next writes the record.
	Annotations map[string]string
}

// Edit changes a readable record's payload and labels in one write, and returns the record as it then is. Fields
// that unmoor does not know are kept. The error wraps [cluster.ErrChanged] if someone else wrote the record first.
func Edit(ctx context.Context, c cluster.ReadWriter, record Record, change Change) (Record, error) {
	w, err := prepare(record, change, c.Now())
	if err != nil {
		return Record{}, err
	}
	result, err := c.Patch(ctx, record.Meta, w.ops...)
	if errors.Is(err, cluster.ErrChanged) {
		// The write may have landed and lost its reply, so that the retry conflicted with it.
		live, _ := Read(ctx, c, record.Ref)
		if live.UID == record.UID && live.encoded == w.encoded && live.LabelStatus() == w.status && maps.Equal(live.Annotations, w.annotations) {
			return live, nil
		}
	}
	if err != nil {
		return Record{}, err
	}
	return FromObject(ctx, result)
}

// Ops returns the patch that [Edit] would send.
func Ops(record Record, change Change, now time.Time) ([]cluster.Op, error) {
	w, err := prepare(record, change, now)
	return w.ops, err
}

// write is a patch, and what it makes of a record.
type write struct {
	ops         []cluster.Op
	encoded     string
	status      Status
	annotations map[string]string
}

func prepare(record Record, change Change, now time.Time) (write, error) {
	if record.Payload == nil {
		return write{}, fmt.Errorf("editing %s: it is not readable", record.Ref)
	}
	encoded, err := Rewrite(record.encoded, change, now)
	if err != nil {
		return write{}, fmt.Errorf("editing %s: %w", record.Ref, err)
	}
	w, data := write{encoded: encoded, status: cmp.Or(change.Status, record.Status()), annotations: map[string]string{}}, encoded
	if record.Is(object.Secret) {
		data = base64.StdEncoding.EncodeToString([]byte(encoded))
	}
	w.ops = []cluster.Op{
		cluster.Set(data, "data", "release"),
		cluster.Set(w.status, "metadata", "labels", "status"),
		cluster.Set(strconv.FormatInt(now.Unix(), 10), "metadata", "labels", "modifiedAt"),
	}
	maps.Copy(w.annotations, record.Annotations)
	if maps.Copy(w.annotations, change.Annotations); len(change.Annotations) > 0 {
		w.ops = append(w.ops, cluster.Set(w.annotations, "metadata", "annotations"))
	}
	return w, nil
}

// Rewrite applies a change to a stored payload.
func Rewrite(encoded string, change Change, now time.Time) (string, error) {
	raw, err := unpack(encoded, Limits{Record: MaxPayload})
	if err != nil {
		return "", err
	}
	var release, info fields
	if ambiguous(raw) {
		return "", errAmbiguous
	}
	if json.Unmarshal(raw, &release) != nil || json.Unmarshal(release["info"], &info) != nil || info == nil {
		return "", errors.New("its payload is not a Helm release in JSON")
	}
	if ambiguous(release["info"]) {
		return "", errAmbiguous
	}
	if change.Status != "" {
		set(info, "status", change.Status)
	}
	if change.Status == Uninstalling || change.Status == Uninstalled {
		set(info, "deleted", now.UTC())
	}
	if change.Description != "" {
		set(info, "description", change.Description)
	}
	set(release, "info", info)
	if change.Manifest != nil {
		set(release, "manifest", *change.Manifest)
	}
	if len(change.HookManifests)+len(change.HookPhases) > 0 {
		var hooks []fields
		if err := json.Unmarshal(release["hooks"], &hooks); err != nil {
			return "", errors.New("its payload has no list of hooks")
		}
		set(release, "hooks", rewriteHooks(hooks, change, now))
	}
	if raw, err = json.Marshal(release); err != nil {
		return "", err
	}
	return Pack(raw), nil
}

func rewriteHooks(hooks []fields, change Change, now time.Time) []fields {
	kept := make([]fields, 0, len(hooks))
	for i, hook := range hooks {
		manifest, replaced := change.HookManifests[i]
		if hook == nil || replaced && manifest == "" {
			continue
		}
		if replaced {
			set(hook, "manifest", manifest)
		}
		if phase, ok := change.HookPhases[i]; ok {
			var run fields
			if json.Unmarshal(hook["last_run"], &run) != nil || run == nil || phase == HookRunning {
				run = fields{}
				set(run, "started_at", now.UTC())
			}
			if phase != HookRunning {
				set(run, "completed_at", now.UTC())
			}
			set(run, "phase", phase)
			set(hook, "last_run", run)
		}
		kept = append(kept, hook)
	}
	return kept
}

var errAmbiguous = errors.New("its payload was not written by Helm: a field is repeated, or is not in lower case")

// ambiguous reports whether an object has keys that Go's decoder, which ignores case and merges repeats, reads
// otherwise than an edit by exact key would. Such an edit could leave the field that Helm goes by as it was.
func ambiguous(raw []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return false
	}
	seen := map[string]bool{}
	for decoder.More() {
		token, _ := decoder.Token()
		key, _ := token.(string)
		if decoder.Decode(new(json.RawMessage)) != nil {
			return false
		}
		aliased := slices.ContainsFunc([]string{"info", "status", "description", "manifest", "hooks"}, func(edited string) bool {
			return key != edited && strings.EqualFold(key, edited)
		})
		folded := strings.ToLower(strings.ToUpper(key))
		if aliased || seen[folded] {
			return true
		}
		seen[folded] = true
	}
	return false
}

// fields is a JSON object whose values are kept as they were written.
type fields map[string]json.RawMessage

func set[T string | Status | time.Time | fields | []fields](f fields, key string, value T) {
	f[key], _ = json.Marshal(value) //nolint:errchkjson // None of these types can fail to encode.
}
