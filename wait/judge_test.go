package wait

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	body := &unstructured.Unstructured{}
	if err := body.UnmarshalJSON(data); err != nil {
		t.Fatal(err)
	}
	return body
}

func stateOf(met, failed bool) string {
	switch {
	case failed:
		return "failed"
	case met:
		return "met"
	}
	return "pending"
}

func TestVerdicts(t *testing.T) {
	const (
		widget     = `apiVersion: example.com/v1, kind: Widget, metadata: {generation: 2}, `
		job        = `apiVersion: batch/v1, kind: Job, `
		pod        = `apiVersion: v1, kind: Pod, `
		deployment = `apiVersion: apps/v1, kind: Deployment, `
		crd        = `apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, `
		going      = `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [example.com/hold]}, `
		started    = `status: {startTime: "2026-01-01T00:00:00Z", active: 1}`
		complete   = `status: {conditions: [{type: Complete, status: "True"}]}`
	)
	for _, c := range []struct {
		name                 string
		condition            Condition
		object, want, reason string
	}{
		{"no status", Ready, widget, "met", ""},
		{"current generation", Ready, widget + `status: {observedGeneration: 2}`, "met", ""},
		{"stale generation", Ready, widget + `status: {observedGeneration: 1}`, "pending", "observed generation is 1"},
		{"current string generation", Ready, widget + `status: {observedGeneration: "2"}`, "met", ""},
		{"stale string generation", Ready, widget + `status: {observedGeneration: "1"}`, "pending", "observed generation is 1"},
		{"hash for a generation", Ready, widget + `status: {observedGeneration: 5d8f7c}`, "met", ""},
		{"hash of digits", Ready, widget + `status: {observedGeneration: "7798465"}`, "met", ""},
		{"null generation", Ready, widget + `status: {observedGeneration: null}`, "met", ""},
		{"hash, not ready", Ready, widget + `status: {observedGeneration: 5d8f7c, conditions: [{type: Ready, status: "False", reason: NoDisk, message: full}]}`, "pending", "condition Ready=False (NoDisk): full"},
		{"stale Ready condition", Ready, widget + `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, "pending", "generation 1, not 2"},
		{"stalled", Ready, widget + `status: {conditions: [{type: Stalled, status: "True", message: bad spec}]}`, "failed", "bad spec"},
		{"conditions as a map", Ready, widget + `status: {conditions: {ready: true}}`, "failed", "conventions"},
		{"terminating", Ready, deployment + going, "pending", "finalizer example.com/hold"},
		{"paused Deployment", Ready, deployment + `spec: {paused: true}`, "met", "paused"},
		{"paused custom resource", Ready, widget + `spec: {paused: true}, status: {observedGeneration: 1}`, "pending", ""},
		{"quota", Ready, deployment + `status: {conditions: [{type: ReplicaFailure, status: "True", message: exceeded quota}]}`, "pending", "Replicas: 0/1; condition ReplicaFailure=True: exceeded quota"},
		{"failed Pod", Ready, pod + `status: {phase: Failed, reason: Evicted}`, "failed", "Failed"},
		{"new CRD", Ready, crd, "pending", ""},
		{"established CRD", Ready, crd + `status: {conditions: [{type: Established, status: "True"}]}`, "met", ""},
		{"started Job is ready", Ready, job + started, "met", ""},
		{"started Job is not complete", Jobs, job + started, "pending", "1 active"},
		{"complete Job", Jobs, job + complete, "met", ""},
		{"complete Job past its TTL", Hooks, job + going + complete, "met", ""},
		{"suspended Job", Jobs, job + `status: {conditions: [{type: Suspended, status: "True"}]}`, "pending", "suspended"},
		{"failed Job", Hooks, job + `status: {conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded}]}`, "failed", "BackoffLimitExceeded"},
		{"ready Pod", Jobs, pod + `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`, "met", ""},
		{"ready hook Pod", Hooks, pod + `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`, "pending", "still running"},
		{"succeeded hook Pod", Hooks, pod + `status: {phase: Succeeded}`, "met", ""},
		{"failed hook Pod", Hooks, pod + `status: {phase: Failed, containerStatuses: [{name: a, state: {terminated: {exitCode: 3}}}]}`, "failed", "container a exited with status 3"},
		{"missing image", Ready, pod + `status: {phase: Pending, containerStatuses: [{name: a, state: {waiting: {reason: ErrImagePull}}}]}`, "pending", "container a is waiting: ErrImagePull"},
		{"lost Pod", Ready, pod + `status: {phase: Unknown}`, "pending", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			body := parse(t, c.object)
			got := newJudge(c.condition, body.GroupVersionKind().GroupKind(), nil).sight(t.Context(), body)
			if stateOf(got.Met, got.Failed) != c.want || got.Reason == "" || !strings.Contains(got.Reason, c.reason) {
				t.Errorf("got %+v, want %s with %q", got.Verdict, c.want, c.reason)
			}
		})
	}
}

func TestBodiesAreReadOnlyWhereNeeded(t *testing.T) {
	custom := []StatusReader{ReaderFor(secretKind, nil)}
	for _, c := range []struct {
		condition Condition
		kind      schema.GroupKind
		readers   []StatusReader
		want      bool
	}{
		{Ready, secretKind, nil, false},
		{Ready, secretKind, custom, true},
		{Deleted, secretKind, custom, false},
		{Deleted, jobKind, nil, false},
		{Hooks, deploymentKind, nil, false},
		{Hooks, schema.GroupKind{Group: "batch", Kind: "job"}, nil, true},
		{Ready, deploymentKind, nil, true},
	} {
		if got := newJudge(c.condition, c.kind, c.readers).whole; got != c.want {
			t.Errorf("%s for %s with %d readers: whole is %t", c.kind, c.condition, len(c.readers), got)
		}
	}
}

func TestLaterReadersComeFirstAndTheirErrorsAreNotSuccess(t *testing.T) {
	var o options
	WithStatusReaders(ReaderFor(podKind, func(*unstructured.Unstructured) (Verdict, error) {
		return Verdict{Met: true}, nil
	}))(&o)
	WithStatusReaders(ReaderFor(podKind, func(*unstructured.Unstructured) (Verdict, error) {
		return Verdict{Met: true}, errors.New("no luck")
	}))(&o)
	got := newJudge(Ready, podKind, o.readers).sight(t.Context(), parse(t, `apiVersion: v1, kind: Pod, status: {phase: Succeeded}`))
	if got.Met || got.Failed || !strings.Contains(got.Reason, "no luck") {
		t.Errorf("got %+v", got.Verdict)
	}
}

func TestATerminationMessageIsNeverQuoted(t *testing.T) {
	pod := parse(t, `apiVersion: v1, kind: Pod, status: {phase: Failed, containerStatuses: [{name: a, state: {terminated: {exitCode: 1, message: hunter2}}}]}`)
	if got := podTrouble(pod); got != "container a exited with status 1" {
		t.Errorf("got %q", got)
	}
}
