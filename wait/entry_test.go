package wait

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

func TestStatusAfterASeriesOfReads(t *testing.T) {
	sightings := map[string]*sighting{
		"pending":   {uid: "1"},
		"ready":     {uid: "1", Verdict: Verdict{Met: true}},
		"completed": {uid: "1", Verdict: Verdict{Met: true}, finished: true},
		"failed":    {uid: "1", Verdict: Verdict{Failed: true}, finished: true},
		"namesake":  {uid: "2", Verdict: Verdict{Met: true}},
	}
	for _, c := range []struct {
		condition   Condition
		uid         types.UID
		reads, want string
	}{
		{Deleted, "", "", "unknown pending"},
		{Deleted, "", "error", "unknown pending"},
		{Deleted, "", "refused", "unknown failed"},
		{Deleted, "", "missing", "absent met"},
		{Deleted, "", "pending error", "unknown pending"},
		{Deleted, "", "pending namesake", "absent met"},
		{Deleted, "", "missing error pending", "absent met"},
		{Deleted, "1", "namesake", "absent met"},
		{Deleted, "1", "pending", "present pending"},
		{Ready, "", "missing", "absent pending"},
		{Ready, "", "missing ready", "present met"},
		{Ready, "", "ready pending", "present pending"},
		{Ready, "", "ready error", "unknown pending"},
		{Ready, "", "ready missing", "absent pending"},
		{Ready, "", "pending missing namesake", "present met"},
		{Ready, "1", "namesake", "absent failed"},
		{Ready, "1", "missing", "absent failed"},
		{Jobs, "", "completed missing missing error", "absent met"},
		{Jobs, "", "failed missing", "absent failed"},
		{Hooks, "", "missing", "absent pending"},
		{Hooks, "1", "missing", "absent failed"},
		{Hooks, "", "pending missing", "absent failed"},
		{Hooks, "", "pending namesake", "absent failed"},
		{Hooks, "", "completed missing", "present met"},
		{Hooks, "", "failed namesake", "present failed"},
	} {
		e := newTracker([]Object{{UID: c.uid}}, nil).entries[0]
		for read := range strings.FieldsSeq(c.reads) {
			switch read {
			case "missing":
				e.miss(c.condition)
			case "error", "refused":
				e.lose(read, read == "refused")
			default:
				e.see(c.condition, sightings[read])
			}
		}
		if got := e.status.Presence.String() + " " + stateOf(e.status.Met, e.status.Failed); got != c.want {
			t.Errorf("%s with UID %q after %q: got %s, want %s", c.condition, c.uid, c.reads, got, c.want)
		}
	}
}

func TestOnlyAnObjectsOwnNotFoundIsAbsence(t *testing.T) {
	namespaces := schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	for name, c := range map[string]struct {
		err      error
		resource schema.GroupVersionResource
		want     bool
	}{
		"the object":              {apierrors.NewNotFound(pods.GroupResource(), "web"), pods, true},
		"a namespace itself":      {apierrors.NewNotFound(namespaces.GroupResource(), "web"), namespaces, true},
		"its namesake namespace":  {apierrors.NewNotFound(namespaces.GroupResource(), "web"), pods, false},
		"its kind":                {apierrors.NewNotFound(schema.GroupResource{}, ""), pods, false},
		"a proxy's page":          {apierrors.NewGenericServerResponse(404, "GET", pods.GroupResource(), "web", "not here", 0, true), pods, false},
		"a refusal that names it": {apierrors.NewForbidden(pods.GroupResource(), "web", nil), pods, false},
	} {
		if got := isMissing(c.err, c.resource, "web"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
