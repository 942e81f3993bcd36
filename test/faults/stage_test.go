package faults

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

// A flow is a job for unmoor. Its setUp makes the cluster need that job, and fills the stage in.
type flow struct {
	name  string
	setUp func(*stage)
}

// A stage is one fresh set-up of a flow, in a namespace of its own.
type stage struct {
	*cluster.Env

	program binaries.Binary
	args    []string
	// view stands before the API server in every run, with or without a fault. It is called once for each.
	view func(apiServer http.Handler) http.Handler
	// done is set if the command is a controller, which gets SIGTERM once this holds.
	done func() bool
	// window is how long the command goes on trying, if that and not a count is its bound.
	window time.Duration
	// namespaces, and the cluster-scoped objects in outside, make up the end state.
	namespaces, outside []string
	// owner is the TYPE/NAME of a HelmRelease whose suspension is part of the end state.
	owner string
	// idle waits until no manager is acting, and settle until it has done what a finished run asked of it.
	idle, settle func()
	// check asserts what the flow is for, so that a clean run which does the wrong thing is no model.
	check func()
	// anyRevisions is for flows in which Helm runs, and adds a revision for each time that it does.
	anyRevisions bool
	// takesAll is for flows that delete whatever is in a namespace, with or without marks.
	takesAll bool
	// restores is for flows that put an object back only where no other has its name.
	restores bool
	// helmWrites is for flows in which Helm's SDK writes. It does not retry, so a passing fault may need a second run.
	helmWrites bool

	// last is the state as it was last read.
	last     state
	replaced atomic.Pointer[replacement]
	// terminated is whether the current run has been sent SIGTERM.
	terminated atomic.Bool
}

func newStage(t cluster.T, f flow) *stage {
	t.Helper()
	e := cluster.Shared(t)
	s := &stage{Env: e, program: binaries.Unmoor, namespaces: []string{e.Namespace}, idle: func() {}, settle: func() {}}
	s.view = func(apiServer http.Handler) http.Handler { return apiServer }
	f.setUp(s)
	return s
}

// portable takes what is particular to this stage out of a name.
func (s *stage) portable(name string) string {
	return uid.ReplaceAllString(strings.ReplaceAll(name, s.Namespace, "NS"), "UID")
}

var uid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// A state has a line for each object, sorted, and free of all that differs between two stages by chance.
type state []string

func (s *stage) state() state {
	s.T.Helper()
	var lines state
	for key, object := range s.Snapshot(s.namespaces...) {
		resource, _, _ := strings.Cut(key, " ")
		name := object.Name
		if object.GenerateName != "" {
			name = object.GenerateName
		}
		// A Lease comes and goes by the clock.
		if record := object.Labels["owner"] == "helm"; resource != "leases.coordination.k8s.io" && (!record || !s.anyRevisions) {
			lines = append(lines, fmt.Sprintf("%s %s/%s %s", resource, object.Namespace, name, describe(&object)))
		}
	}
	for i, ref := range s.outside {
		if object := s.Find(ref); object != nil {
			resource, _, _ := strings.Cut(ref, "/")
			lines = append(lines, fmt.Sprintf("%s number %d %s", resource, i, describe(object)))
		}
	}
	if s.anyRevisions {
		statuses := strings.Fields(s.Statuses(release))
		lines = append(lines, fmt.Sprintf("newest record %v, deployed %d", statuses[max(0, len(statuses)-1):], strings.Count(fmt.Sprint(statuses), "deployed")))
	}
	if s.owner != "" && s.Exists(s.owner) {
		suspended, _, _ := unstructured.NestedBool(s.Get(s.owner).Object, "spec", "suspend")
		lines = append(lines, fmt.Sprintf("%s suspended %t", s.owner, suspended))
	}
	for i := range lines {
		lines[i] = s.portable(lines[i])
	}
	slices.Sort(lines)
	s.last = lines
	return lines
}

func describe(object metav1.Object) string {
	notes := slices.DeleteFunc(slices.Sorted(maps.Keys(object.GetAnnotations())), func(name string) bool { return !strings.HasPrefix(name, "unmoor.dev/") })
	return fmt.Sprintf("status=%q terminating=%t owners=%d finalizers=%v notes=%v",
		object.GetLabels()["status"], object.GetDeletionTimestamp() != nil, len(object.GetOwnerReferences()), object.GetFinalizers(), notes)
}

// diff lists what a state has in excess of the wanted one ("+"), and what it lacks ("-").
func (got state) diff(want state) []string {
	var lines []string
	lacking := slices.Clone(want)
	for _, line := range got {
		if i := slices.Index(lacking, line); i >= 0 {
			lacking = slices.Delete(lacking, i, i+1)
		} else {
			lines = append(lines, "+ "+line)
		}
	}
	for _, line := range lacking {
		lines = append(lines, "- "+line)
	}
	return lines
}
