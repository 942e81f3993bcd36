package faults

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

// TestReplaysCatchPlantedBugs has kubectl play a tool that does not keep unmoor's promises.
func TestReplaysCatchPlantedBugs(t *testing.T) {
	t.Parallel()
	const bySelector = "delete configmap --selector=doomed --wait=false --ignore-not-found"
	falseAbsence := fault{inject: func(c *call) bool {
		if c.isWrite() {
			c.strike()
			c.refuse(apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "another"))
		}
		return c.isWrite()
	}}
	for _, c := range []struct {
		name, args string
		trouble    func(recording) fault
		want       string
	}{
		{"a false success", bySelector, func(recording) fault { return falseAbsence }, "the end state is not the clean run's"},
		{"no retry", bySelector, lostReplies, "the fault would have passed"},
		{"no precondition", bySelector, func(clean recording) fault { return recreated(clean.writes[0]) }, "an object that has been replaced"},
		{"a write with nothing left to do", "delete configmap/a --wait=false --ignore-not-found", failing, "want no writes"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := flow{c.name, func(s *stage) {
				s.Apply(object("v1", "ConfigMap", "name: a, labels: {doomed: 'true'}", ""))
				s.program, s.args, s.check = binaries.Kubectl, strings.Fields(c.args), func() { s.Absent("configmap/a") }
			}}
			err := cluster.Script(t.Name(), func(t cluster.T) {
				clean := record(t, f)
				replay(t, f, clean, c.trouble(clean.recording))
			})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want a failure that says %q", err, c.want)
			}
		})
	}
}
