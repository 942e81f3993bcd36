package invariants

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

var commands = []string{"scan", "why", "recover", "delete", "wait", "unblock", "controller", "sweep", "uninstall-job", "restore", "forget"}

// evidence is a Run, indexed.
type evidence struct {
	Run
	command string
	// writes are the run's attempts.
	writes audit.Requests
	// byObject has everyone's successful writes.
	byObject map[objectKey]audit.Requests
	// listed has the UIDs in each collection that has been read.
	listed map[string]map[string]bool
}

type objectKey struct{ resourceType, namespace, name string }

// stored is an object as the server returned it. Data is still in the encoding of its kind.
type stored struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Data     map[string]string
	Spec     ownerSpec
	// Details is in the Status that answers a delete.
	Details struct{ UID types.UID }
}

func gather(run Run) *evidence {
	e := &evidence{Run: run, byObject: map[objectKey]audit.Requests{}, listed: map[string]map[string]bool{}}
	if i := slices.IndexFunc(run.Args, func(arg string) bool { return slices.Contains(commands, arg) }); i >= 0 {
		e.command = run.Args[i]
	}
	for _, r := range run.History.Writes() {
		if r.Actor == run.Actor {
			e.writes = append(e.writes, r)
		}
		if r.Succeeded() {
			e.byObject[keyOf(r)] = append(e.byObject[keyOf(r)], r)
		}
	}
	return e
}

func keyOf(r *audit.Request) objectKey {
	if r.Name == "" && r.Verb == "create" { // The server chose the name.
		return objectKey{r.Type(), r.Namespace, decode(r.Response).Metadata.Name}
	}
	return objectKey{r.Type(), r.Namespace, r.Name}
}

// decode is lenient: a Status or a patch yields no UID, and a custom resource's data may be of any shape.
func decode(body json.RawMessage) stored {
	var object stored
	_ = json.Unmarshal(body, &object)
	return object
}

// flag returns the value of --name=VALUE or --name VALUE.
func (e *evidence) flag(name string) string {
	for i, arg := range e.Args {
		if value, ok := strings.CutPrefix(arg, name+"="); ok {
			return value
		}
		if arg == name && i+1 < len(e.Args) {
			return e.Args[i+1]
		}
	}
	return ""
}

// has reports whether the command line has a flag, with any value but false.
func (e *evidence) has(name string) bool {
	return slices.ContainsFunc(e.Args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") && arg != name+"=false" })
}

func (e *evidence) tearsDown() bool { return e.command == "delete" || e.command == "uninstall-job" }

// deletes returns the run's successful deletes.
func (e *evidence) deletes() audit.Requests {
	return e.writes.Where(func(r *audit.Request) bool { return r.Verb == "delete" && r.Succeeded() })
}

// before returns the object as it was just before a successful write: the newest
// version that any other write returned, of those not newer than this write's.
func (e *evidence) before(write *audit.Request) stored {
	own, known := version(decode(write.Response))
	var newest stored
	var newestVersion uint64
	for _, other := range e.byObject[keyOf(write)] {
		object := decode(other.Response)
		v, ok := version(object)
		earlier := other.Received.Before(write.Received)
		if known && v != own {
			earlier = v < own
		}
		if !ok || !earlier || v < newestVersion || object.Kind == "Scale" {
			continue
		}
		if object.Kind == "PartialObjectMetadata" {
			object.Kind, object.Data, object.Spec = newest.Kind, newest.Data, newest.Spec
		}
		newest, newestVersion = object, v
	}
	return newest
}

func version(object stored) (uint64, bool) {
	v, err := strconv.ParseUint(object.Metadata.ResourceVersion, 10, 64)
	return v, err == nil && object.Metadata.UID != ""
}

// releaseOfRecord returns the release whose record a request is for, or "".
func releaseOfRecord(r *audit.Request) string {
	rest, ok := strings.CutPrefix(r.Name, "sh.helm.release.v1.")
	i := strings.LastIndex(rest, ".v")
	if !ok || i < 0 || r.Type() != "secrets" && r.Type() != "configmaps" {
		return ""
	}
	if _, err := strconv.Atoi(rest[i+2:]); err != nil {
		return ""
	}
	return rest[:i]
}
