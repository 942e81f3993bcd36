// Package hooks reads a record's Helm hooks and runs them as Helm would, in a way that can be resumed. For that,
// generateName becomes a name that follows from the record, and ttlSecondsAfterFinished is left out.
package hooks

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// The events of an uninstall.
const (
	PreDelete  = "pre-delete"
	PostDelete = "post-delete"
)

// Helm's delete policies.
const (
	onSuccess = "hook-succeeded"
	onFailure = "hook-failed"
)

// Hook is one object to create at an event.
type Hook struct {
	object.Ref
	// Images and ServiceAccount are those of a hook that runs Pods.
	Images         []string `json:"images,omitempty"`
	ServiceAccount string   `json:"serviceAccount,omitempty"`
	// Phase is what an earlier attempt at this event got to, if there was one.
	Phase string `json:"phase,omitempty"`
	// Index is the hook's place in its record.
	Index int `json:"-"`

	lasting  bool
	weight   int
	policies []string
	content  []byte
	version  string
}

// Runs reports whether the hook is a Job or a Pod. Other hooks only have to exist.
func (h Hook) Runs() bool {
	return h.Is(object.Job, object.Pod)
}

// Done reports whether the hook has run to success.
func (h Hook) Done() bool {
	return h.Runs() && h.Phase == history.HookSucceeded
}

// Lasting reports whether deleting an object would take data or other objects with it. Running hooks never deletes
// such an object, whatever its policy says: that is for a plan to show.
func Lasting(apis *cluster.APIs, m *object.Meta) bool {
	return m.Is(object.CRD, object.Namespace) || data.MayBe(apis, m)
}

// NameOf returns the name of the object of a record's hook. One that has only a generateName gets a name that follows
// from the record, so that a create which is repeated, or resumed, finds the object and makes no second.
func NameOf(entry history.Entry, payload *history.Payload, index int) string {
	var recorded metav1.PartialObjectMetadata
	if entry.Name != "" || json.Unmarshal(entry.JSON, &recorded) != nil || recorded.GenerateName == "" {
		return entry.Name
	}
	const longest, suffix = 63, 8
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d/%d/%s", payload.Namespace, payload.Name, payload.Revision, index, recorded.GenerateName))
	return recorded.GenerateName[:min(len(recorded.GenerateName), longest-suffix)] + hex.EncodeToString(sum[:])[:suffix]
}

// For returns the hooks of an event, in the order in which Helm runs them. Those of a kind that the cluster no longer
// serves are returned apart.
func For(apis *cluster.APIs, payload *history.Payload, namespace, event string) (hooks []Hook, unserved []object.Ref, err error) {
	for i, stored := range payload.Hooks {
		if !stored.On(event) {
			continue
		}
		entries, err := history.ParseManifest(stored.Manifest)
		if err != nil {
			return nil, nil, fmt.Errorf("%s hook %s: %w", event, stored.Name, err)
		}
		for _, entry := range entries {
			entry.Name = NameOf(entry, payload, i)
			ref, err := entry.In(apis, namespace)
			if errors.Is(err, cluster.ErrNotServed) {
				unserved = append(unserved, ref)
				continue
			} else if err != nil {
				return nil, nil, fmt.Errorf("%s hook %s: %w", event, stored.Name, err)
			}
			hook := Hook{
				Ref: ref, Phase: stored.LastRun.Phase, Index: i,
				weight: stored.Weight, policies: stored.DeletePolicies, content: entry.JSON, version: entry.Version,
			}
			if kind, _ := apis.Kind(ref.GroupKind()); !slices.Contains(kind.Versions, hook.version) {
				hook.version = kind.Version
			}
			var recorded metav1.PartialObjectMetadata
			_ = json.Unmarshal(entry.JSON, &recorded) // What does not decode here, the server rejects by name.
			hook.lasting = Lasting(apis, &object.Meta{Ref: ref, Labels: recorded.Labels})
			hook.describePods()
			hooks = append(hooks, hook)
		}
	}
	// Helm stores hooks in order of kind, and that order breaks ties.
	slices.SortStableFunc(hooks, func(a, b Hook) int { return cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(a.Name, b.Name)) })
	return hooks, unserved, nil
}

func (h *Hook) describePods() {
	var read struct {
		Spec struct {
			corev1.PodSpec
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	if !h.IsWorkload() {
		return
	}
	_ = json.Unmarshal(h.content, &read) // What does not decode here, the server rejects by name.
	pod := read.Spec.Template.Spec
	if h.Is(object.Pod) {
		pod = read.Spec.PodSpec
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if !slices.Contains(h.Images, container.Image) {
			h.Images = append(h.Images, container.Image)
		}
	}
	h.ServiceAccount = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, "default")
}

// Finished reports whether an earlier attempt ran every Job and Pod among the hooks to success.
func Finished(hooks []Hook) bool {
	return slices.ContainsFunc(hooks, Hook.Done) && !slices.ContainsFunc(hooks, func(h Hook) bool { return h.Runs() && !h.Done() })
}

// Same reports whether two hooks make the same object.
func (h Hook) Same(other Hook) bool {
	return h.Ref == other.Ref && bytes.Equal(h.content, other.content)
}
