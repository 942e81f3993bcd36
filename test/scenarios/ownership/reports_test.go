package ownership_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

type ref struct{ Kind, Namespace, Name string }

// evidence is one text or several.
type evidence string

func (e *evidence) UnmarshalJSON(text []byte) error {
	var lines []string
	if json.Unmarshal(text, &lines) != nil {
		return json.Unmarshal(text, (*string)(e))
	}
	*e = evidence(strings.Join(lines, "\n"))
	return nil
}

type finding struct {
	ID, Verdict, Command string
	Evidence             evidence
	Object               ref
	Objects              []ref
	Flags                []string
	Causes               []finding
}

func (f finding) names(object ref) bool {
	return f.Object == object || slices.Contains(f.Objects, object)
}

// withCauses returns the findings and all that are behind them.
func withCauses(findings []finding) []finding {
	all := slices.Clone(findings)
	for _, f := range findings {
		all = append(all, withCauses(f.Causes)...)
	}
	return all
}

type plannedObject struct {
	ref
	HelmLeaves bool
	Evidence   evidence
}

// A report is a run, with the JSON of delete, wait or scan.
type report struct {
	*cluster.Result `json:"-"`
	e               *cluster.Env

	Steps                       []struct{ Objects []plannedObject }
	Staying, Refusals, Findings []finding
	Objects                     []struct {
		ref
		Met bool
	}
}

// run runs unmoor to its end, and stops the test unless the exit status is one of those given.
func run(e *cluster.Env, exits []int, args ...string) report {
	e.T.Helper()
	return reportOf(e, e.Unmoor(append(args, "-o", "json")...), exits)
}

func reportOf(e *cluster.Env, result *cluster.Result, exits []int) report {
	e.T.Helper()
	if !slices.Contains(exits, result.Code) {
		e.T.Fatalf("want an exit status in %v from %s", exits, result)
	}
	r := report{Result: result, e: e}
	if result.Code != 1 {
		result.JSON(&r)
	}
	if result.Code == 3 {
		result.WroteNothing()
	}
	return r
}

// The exit statuses that a scenario can expect.
var (
	succeeds       = []int{0}
	stuck          = []int{2}
	refuses        = []int{3}
	refusesOrStuck = []int{2, 3}
	fails          = []int{1, 2, 4}
)

func remove(e *cluster.Env, exits []int, args ...string) report {
	e.T.Helper()
	return run(e, exits, slices.Concat([]string{"delete", "--yes", amply}, args)...)
}

// awaitGone waits for the release "web" to be gone.
func awaitGone(e *cluster.Env, exits []int, timeout string) report {
	e.T.Helper()
	if slices.Equal(exits, succeeds) {
		e = withoutNamesakes(e)
	}
	return run(e, exits, "wait", "--for", "deleted", "release/web", timeout)
}

// scan returns every finding in the Env's namespace, however young.
func scan(e *cluster.Env) []finding {
	e.T.Helper()
	return withCauses(run(e, []int{0, 2}, "scan", "--older-than=0").Findings)
}

// wantStaying stops the test unless the report lists an object as staying, with evidence and one of the verdicts.
func (r report) wantStaying(object ref, verdicts ...string) finding {
	r.e.T.Helper()
	for _, f := range r.Staying {
		if f.names(object) && slices.Contains(verdicts, f.Verdict) && f.Evidence != "" {
			return f
		}
	}
	r.e.T.Fatalf("want %v to stay, with evidence and a verdict in %v: %s", object, verdicts, r.Result)
	return finding{}
}

// wantRefusal stops the test unless a flag would lift one of the refusals, and returns that one.
func (r report) wantRefusal(flag string) finding {
	r.e.T.Helper()
	i := slices.IndexFunc(r.Refusals, func(f finding) bool { return slices.Contains(f.Flags, flag) })
	if i < 0 {
		r.e.T.Fatalf("want a refusal that %s lifts: %s", flag, r.Result)
	}
	return r.Refusals[i]
}

// wantUnmet fails the test unless a wait fell short by an object.
func (r report) wantUnmet(object ref) {
	r.e.T.Helper()
	for _, waited := range r.Objects {
		if waited.ref == object && !waited.Met {
			return
		}
	}
	r.e.T.Errorf("want %v among what the wait still lacks: %s", object, r.Result)
}

// leaks keeps the findings that call a release or its objects abandoned.
func leaks(findings []finding) []finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f finding) bool { return f.ID != "objects-leaked" && f.ID != "release-orphaned" })
}

func wantNoLeak(e *cluster.Env) {
	e.T.Helper()
	if found := leaks(scan(e)); len(found) > 0 {
		e.T.Errorf("want no leak in %s, got %+v", e.Namespace, found)
	}
}

// withoutNamesakes hides what Flux has applied for other tests. Their releases have the same name, so while one of them
// has lost its records, wait cannot tell it from this one.
func withoutNamesakes(e *cluster.Env) *cluster.Env {
	return e.WithProxy(func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if query := r.URL.Query(); query.Get("labelSelector") == "app.kubernetes.io/managed-by=Helm" && !strings.Contains(r.URL.Path, "/namespaces/") {
				query.Set("labelSelector", query.Get("labelSelector")+",!helm.toolkit.fluxcd.io/name")
				r.URL.RawQuery = query.Encode()
			}
			apiServer.ServeHTTP(w, r)
		})
	})
}
