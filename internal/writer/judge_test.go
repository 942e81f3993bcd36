package writer

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

var (
	now      = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	defaults = Limits{OlderThan: DefaultOlderThan, HelmTimeout: DefaultHelmTimeout}
)

func live(kind schema.GroupKind, age time.Duration, unready string) Object {
	at := now.Add(-age)
	return Object{Meta: object.Meta{Ref: object.NewRef(kind, "shop", "x"), UID: "uid", Created: at, Written: at}, Unready: unready}
}

func absent(kind schema.GroupKind) Object {
	return Object{Meta: object.Meta{Ref: object.NewRef(kind, "shop", "x")}}
}

func (o Object) with(change func(*Object)) Object {
	change(&o)
	return o
}

func begun(o Object, policies ...string) []Hook {
	stored := history.Hook{Events: []string{"pre-upgrade"}, DeletePolicies: policies, LastRun: history.HookRun{Phase: history.HookRunning}}
	return []Hook{{Object: o, Stored: stored}}
}

func locked(status history.Status, age time.Duration, hooks []Hook, objects ...Object) Snapshot {
	record := history.Record{Meta: live(object.Secret, age, "").Meta, Revision: 2, Payload: &history.Payload{Status: status}}
	return Snapshot{Now: now, Locks: []history.Record{record}, Hooks: hooks, Objects: objects}
}

func ids(v Verdict) []finding.ID {
	var all []finding.ID
	for _, refusal := range v.Refusals {
		all = append(all, refusal.ID)
	}
	return all
}

func TestJudge(t *testing.T) {
	const upgrade, m = history.PendingUpgrade, time.Minute
	terminating := func(o *Object) { o.Deleted = now.Add(-2 * m) }
	forbidden := func(o *Object) { o.Err = errors.New("forbidden") }
	justSettled := func(o *Object) { o.Settled = now.Add(-10 * time.Second) }
	unready, running := live(object.Deployment, 2*m, "is not ready"), live(object.Job, 2*m, "has not finished")
	for name, test := range map[string]struct {
		snapshot   Snapshot
		assumeDead bool
		want       []finding.ID
		until      time.Duration
	}{
		"not locked":             {snapshot: Snapshot{Now: now}},
		"quiet and ready":        {snapshot: locked(upgrade, 2*m, nil, live(object.Deployment, 2*m, ""))},
		"fresh record":           {snapshot: locked(upgrade, m/2, nil), want: []finding.ID{RecentlyWritten}, until: m / 2},
		"fresh object":           {snapshot: locked(upgrade, 60*m, nil, live(object.Secret, m/4, "")), want: []finding.ID{RecentlyWritten}, until: 3 * m / 4},
		"unready":                {snapshot: locked(upgrade, 2*m, nil, unready), want: []finding.ID{MayBeWaiting}, until: 14 * m},
		"unready past timeouts":  {snapshot: locked(upgrade, 16*m, nil, unready)},
		"only just ready":        {snapshot: locked(upgrade, 2*m, nil, live(object.Deployment, 2*m, "").with(justSettled)), want: []finding.ID{MayBeWaiting}, until: 50 * time.Second},
		"unreadable object":      {snapshot: locked(upgrade, 2*m, nil, absent(object.Service).with(forbidden)), want: []finding.ID{MayBeWaiting}, until: 14 * m},
		"object missing":         {snapshot: locked(upgrade, 2*m, nil, absent(object.Service)), want: []finding.ID{MayBeWaiting}, until: 14 * m},
		"died in its first hook": {snapshot: locked(upgrade, 2*m, begun(live(object.Job, 2*m, "")), absent(object.Service))},
		"hook only just done":    {snapshot: locked(upgrade, 2*m, begun(live(object.Job, 2*m, "").with(justSettled))), want: []finding.ID{RecentlyWritten}, until: 50 * time.Second},
		"hook runs for ever":     {snapshot: locked(upgrade, 600*m, begun(running)), want: []finding.ID{HookRunning}},
		"hook unreadable":        {snapshot: locked(upgrade, 600*m, begun(absent(object.Job).with(forbidden))), assumeDead: true, want: []finding.ID{HookUnknown}},
		"old hook terminating":   {snapshot: locked(upgrade, 2*m, begun(live(object.ConfigMap, 60*m, "").with(terminating))), want: []finding.ID{MayBeWaiting}, until: 14 * m},
		"hook vanished":          {snapshot: locked(upgrade, 2*m, begun(absent(object.Job))), want: []finding.ID{MayBeWaiting}, until: 14 * m},
		"hook removed by Helm":   {snapshot: locked(upgrade, 2*m, begun(absent(object.Job), "hook-succeeded"))},
		"assumed dead":           {snapshot: locked(upgrade, 0, nil, unready), assumeDead: true},
		"assumed dead, hook":     {snapshot: locked(upgrade, 0, begun(running)), assumeDead: true, want: []finding.ID{HookRunning}},
		"uninstall, not ready":   {snapshot: locked(history.Uninstalling, 2*m, nil, unready, absent(object.Service))},
		"uninstall, deleting":    {snapshot: locked(history.Uninstalling, 2*m, nil, unready.with(terminating)), want: []finding.ID{MayBeWaiting}, until: 14 * m},
	} {
		t.Run(name, func(t *testing.T) {
			limits := defaults
			limits.AssumeDead = test.assumeDead
			v := Judge(test.snapshot, limits)
			if !slices.Equal(ids(v), test.want) {
				t.Errorf("got %v, want %v", v.Refusals, test.want)
			}
			if test.until == 0 && !v.Until.IsZero() || test.until != 0 && v.Until.Sub(now) != test.until {
				t.Errorf("lapses at %s, want in %s", v.Until, test.until)
			}
		})
	}
}

var seed = flag.Uint64("seed", 0, "replay the property test with this seed")

func randomSnapshot(r *rand.Rand) Snapshot {
	age := func() time.Duration { return time.Duration(r.IntN(1<<r.IntN(12))) * time.Second }
	random := func(kind schema.GroupKind) Object {
		o := live(kind, age(), "")
		o.Settled = now.Add(-age())
		switch r.IntN(8) {
		case 0:
			o.Unready = "is not ready"
		case 1:
			o.Deleted = now
		case 2:
			o = absent(kind)
		case 3:
			o = absent(kind).with(func(o *Object) { o.Err = errors.New("forbidden") })
		}
		return o
	}
	statuses := []history.Status{history.PendingInstall, history.PendingUpgrade, history.Uninstalling, history.Unknown}
	s := locked(statuses[r.IntN(len(statuses))], age(), nil)
	for range r.IntN(3) {
		s.Hooks = append(s.Hooks, begun(random([]schema.GroupKind{object.Job, object.Pod, object.Secret}[r.IntN(3)]))...)
	}
	for range r.IntN(4) {
		s.Objects = append(s.Objects, random(object.Deployment))
	}
	return s
}

func TestVerdictProperties(t *testing.T) {
	first, runs := rand.Uint64(), uint64(5000)
	if *seed != 0 {
		first, runs = *seed, 1
	}
	for i := range runs {
		r := rand.New(rand.NewPCG(first+i, 0))
		s := randomSnapshot(r)
		limits := Limits{OlderThan: time.Duration(r.IntN(120)) * time.Second, HelmTimeout: time.Duration(r.IntN(600)) * time.Second}
		v := Judge(s, limits)
		check := func(holds bool, property string) {
			if !holds {
				t.Fatalf("not so that %s; replay with -seed %d\n%+v", property, first+i, v)
			}
		}
		at := func(when time.Time) Verdict {
			later := s
			later.Now = when
			return Judge(later, limits)
		}
		hooked := slices.ContainsFunc(s.Hooks, func(h Hook) bool { return h.IsRunnable() && (h.Unready != "" || h.Err != nil) })
		check(!hooked || !at(now.Add(1000*time.Hour)).Dead(), "time never overrides a hook")
		check(Judge(s, Limits{AssumeDead: true}).Dead() != hooked, "--assume-dead overrides time, and time alone")
		check(!v.Dead() || at(now.Add(time.Duration(r.IntN(2000))*time.Second)).Dead(), "a dead writer stays dead")
		check(v.Dead() == (v.AskAgain == 0) && v.AskAgain >= 0, "every refusal says when to ask again")
		if !hooked && !v.Dead() {
			check(at(v.Until).Dead() && !at(v.Until.Add(-time.Second)).Dead(), "the refusal lapses exactly when it says")
		}
		stricter := Limits{OlderThan: limits.OlderThan + time.Minute, HelmTimeout: limits.HelmTimeout + time.Minute}
		check(v.Dead() || !Judge(s, stricter).Dead(), "longer limits never lift a refusal")
		check(!v.Dead() || !NotBefore(history.Release{Records: s.Locks}, limits).After(now), "no writer is dead before NotBefore")
		s.Unseen = []string{"blind"}
		check(v.Dead() || !Judge(s, limits).Dead(), "seeing less never lifts a refusal")
	}
}

func TestAssess(t *testing.T) {
	const job, service = "apiVersion: batch/v1\nkind: Job\n", "apiVersion: v1\nkind: Service\n"
	const deployment = "apiVersion: apps/v1\nkind: Deployment\n"
	const hookPod = "apiVersion: v1\nkind: Pod\nmetadata: {annotations: {helm.sh/hook: pre-upgrade}}\n"
	for manifest, want := range map[string]bool{
		job + "status: {startTime: '2030-01-01T00:00:00Z', active: 1}":                           false,
		job + "status: {conditions: [{type: Complete, status: 'True'}]}":                         true,
		job + "status: {conditions: [{type: Failed, status: 'True'}]}":                           true,
		job + "status: {conditions: [{type: FailureTarget, status: 'True'}]}":                    false,
		hookPod + "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}":        false,
		hookPod + "status: {phase: Failed}":                                                      true,
		service + "spec: {type: LoadBalancer, clusterIP: 127.1.0.9}":                             false,
		service + "spec: {type: LoadBalancer}\nstatus: {loadBalancer: {ingress: [{ip: '::1'}]}}": true,
		deployment + "spec: {replicas: 1}":                                                       false,
		deployment + "spec: {replicas: 1, paused: true}":                                         true,
		"apiVersion: example.com/v1\nkind: Widget\nspec: {type: [1]}\nstatus: {phase: {odd: 1}}": true,
	} {
		u := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(manifest), u); err != nil {
			t.Fatal(err)
		}
		if got := assess(u).Unready; (got == "") != want {
			t.Errorf("%s\ngot %q, want ready to be %v", manifest, got, want)
		}
	}
}

func TestATimeoutOfCenturiesIsStillLong(t *testing.T) {
	if wait := (Limits{HelmTimeout: 1_000_000 * time.Hour}).LongestWait(); wait < 365*24*time.Hour {
		t.Errorf("got %s", wait)
	}
}
