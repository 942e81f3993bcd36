package recovery

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manager/flux"
	"github.com/unmoor-dev/unmoor/internal/manager/k3s"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

var (
	now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	web = object.NewRef(object.Release, "shop", "web")
)

func served(down ...string) *cluster.APIs {
	kind := func(name schema.GroupKind, versions ...string) cluster.Kind {
		return cluster.Kind{GroupKind: name, Version: versions[0], Versions: versions, Namespaced: true}
	}
	return cluster.NewAPIs([]cluster.Kind{
		kind(object.ConfigMap, "v1"), kind(object.Deployment, "v1"), kind(object.Job, "v1"),
		kind(schema.GroupKind{Group: "example.com", Kind: "Widget"}, "v3", "v2"),
	}, down...)
}

// records builds a history from words: a status, "payload/label", or "junk". All are an hour old.
func records(words string) history.Release {
	release := history.Release{Name: web.Name, StorageNamespace: web.Namespace}
	for i, word := range strings.Fields(words) {
		status, label, differs := strings.Cut(word, "/")
		if !differs {
			label = status
		}
		record := history.Record{Revision: i + 1, Meta: object.Meta{
			Ref: object.NewRef(object.Secret, "shop", fmt.Sprint("v", i+1)), UID: types.UID(fmt.Sprint(i + 1)),
			Labels: map[string]string{"name": "web", "version": strconv.Itoa(i + 1), "status": label}, Created: now.Add(-time.Hour), Written: now.Add(-time.Hour),
		}}
		if record.Payload = (&history.Payload{Name: "web", Namespace: "shop", Revision: i + 1, Status: history.Status(status)}); status == "junk" {
			record.Payload, record.Unreadable = nil, errors.New("junk")
		}
		release.Records = append(release.Records, record)
	}
	return release
}

type change func(*Snapshot, *Options)

func owned(name manager.Manager, adjust func(*manager.Owner)) change {
	return func(s *Snapshot, _ *Options) {
		s.Owner = &manager.Owner{Manager: name, Signs: name == flux.Manager{}, Timeout: time.Minute, Meta: object.Meta{Ref: object.NewRef(object.HelmRelease, "shop", "web")}}
		if name == (k3s.Manager{}) {
			s.Owner.Ref, s.Owner.UID = object.NewRef(object.HelmChart, "kube-system", "web"), "chart"
			job := object.Meta{Ref: k3s.InstallJob(s.Owner.Ref), UID: "job", Annotations: map[string]string{
				"objectset.rio.cattle.io/owner-gvk": "helm.cattle.io/v1, Kind=HelmChart", "objectset.rio.cattle.io/owner-name": "web",
				"objectset.rio.cattle.io/owner-namespace": "kube-system",
			}}
			s.Owner.Admin, s.Owner.InstallJob = true, job.Ref
			s.Owner.Belongings, s.Live = []object.Ref{job.Ref}, map[object.Ref]writer.Object{job.Ref: {Meta: job}}
		}
		if s.Named = s.Owner.Ref; adjust != nil {
			adjust(s.Owner)
		}
	}
}

func held(holder hold.Holder) func(*manager.Owner) {
	return func(o *manager.Owner) {
		o.Annotations = map[string]string{hold.TermAnnotation: fmt.Sprintf(`{"holder":%q}`, holder)}
	}
}

func noted(then string) change {
	return func(s *Snapshot, _ *Options) {
		s.History.Records[len(s.History.Records)-1].Annotations = map[string]string{thenAnnotation: then}
	}
}

func hook(unready string, adjust func(*writer.Hook)) change {
	return func(s *Snapshot, _ *Options) {
		h := writer.Hook{
			Object: writer.Object{Unready: unready, Meta: object.Meta{
				Ref: object.NewRef(object.Job, "shop", "hook"), UID: "hook", Created: now, Annotations: map[string]string{object.HookAnnotation: "pre-upgrade"},
			}},
			Stored: history.Hook{Events: []string{"pre-upgrade"}, DeletePolicies: []string{"hook-succeeded"}, LastRun: history.HookRun{Phase: history.HookRunning}},
		}
		if adjust != nil {
			adjust(&h)
		}
		s.Writer.Hooks, s.HookDoubts = append(s.Writer.Hooks, h), map[types.UID]string{h.UID: ""}
	}
}

// outline gives a plan's steps, then "!" and each refusal, then "+" and each note.
func outline(p Plan) string {
	var words []string
	for _, step := range p.Steps {
		word := string(step.Action)
		switch step.Action {
		case EditRecord, SetAside:
			word = strings.TrimSuffix(fmt.Sprintf("%s:%s:%s", word, step.Object.Name, step.change.Status), ":")
		case RollBack:
			word += ":" + step.rollback.to.Name
		case manager.ReleaseHold:
			word += map[[2]bool]string{{}: ":0", {true}: ":1", {true, true}: ":2"}[[2]bool{step.requests, step.forces}]
		}
		words = append(words, word)
	}
	for i, findings := range [][]finding.Finding{p.Refusals, p.Notes} {
		for _, f := range findings {
			words = append(words, "!+"[i:i+1]+string(f.ID))
		}
	}
	return strings.Join(words, " ")
}

func TestDecide(t *testing.T) {
	const wedged, unlock, fenced = "deployed pending-upgrade", "edit-record:v2:failed", "fence edit-record:v2:failed release-hold:1"
	unnamed := func(s *Snapshot, _ *Options) { s.Named = object.Ref{} }
	rollback := func(_ *Snapshot, o *Options) { o.Rollback = true }
	stop := func(_ *Snapshot, o *Options) { o.StopHooks = true }
	stalled := func(o *manager.Owner) { o.Stalled = manager.Condition{True: true, Reason: "RetriesExceeded"} }
	risky := func(o *manager.Owner) { o.UninstallRisk, o.InstallRisk = "risk", "risk" }
	elsewhere := func(o *manager.Owner) { o.Namespace = "tenant" }
	targeted := func(o *manager.Owner) { o.TargetNamespace = "target" }
	inTarget := func(labels map[string]string) func(*writer.Hook) {
		return func(h *writer.Hook) { h.Namespace, h.Labels = "target", labels }
	}
	unseen := func(err error) change { return func(s *Snapshot, _ *Options) { s.Unseen = err } }
	for name, test := range map[string]struct {
		records string
		changes []change
		want    string
	}{
		"no record":              {},
		"failed":                 {records: "deployed failed"},
		"uninstalled":            {records: "superseded uninstalled"},
		"old lock and old junk":  {records: "junk pending-upgrade deployed"},
		"unknown":                {records: "deployed unknown", want: unlock},
		"odd status":             {records: "deployed bogus", want: unlock},
		"three deployed":         {records: "deployed deployed deployed", want: "edit-record:v1:superseded edit-record:v2:superseded"},
		"label alone is pending": {records: "deployed/pending-upgrade", want: "edit-record:v1"},
		"junk over a lock":       {records: wedged + " junk junk", want: unlock + " set-aside:v3 set-aside:v4 +inventory-lost"},
		"unnamed lock":           {wedged, []change{unnamed}, unlock},
		"unnamed uninstall":      {"uninstalling", []change{unnamed}, "+left-alone"},
		"owners forbidden":       {wedged, []change{unseen(apierrors.NewForbidden(schema.GroupResource{}, "", nil))}, unlock + " +owner-unknown"},
		"owners unreadable":      {wedged, []change{unseen(errors.New("converter down"))}, unlock + " !owner-unknown"},

		"finished hook":         {wedged, []change{hook("", nil)}, "remove-hook " + unlock},
		"hook Helm replaces":    {wedged, []change{hook("", func(h *writer.Hook) { h.Stored.DeletePolicies = nil })}, unlock},
		"hook of another run":   {wedged, []change{hook("", func(h *writer.Hook) { h.Stored.LastRun.Phase = "" })}, unlock},
		"hook is no Job":        {wedged, []change{hook("", func(h *writer.Hook) { h.Ref = object.NewRef(object.Claim, "shop", "x") })}, unlock + " +hook-left"},
		"hook may be another's": {wedged, []change{hook("", nil), func(s *Snapshot, _ *Options) { s.HookDoubts["hook"] = "a doubt" }}, unlock + " +hook-left"},
		"running hook":          {wedged, []change{hook("runs", nil)}, unlock + " !hook-running"},
		"stopped hook, twice":   {wedged, []change{hook("runs", nil), hook("runs", nil), stop}, "stop-hook " + unlock},
		"hook was not judged": {wedged, []change{hook("runs", nil), stop, func(s *Snapshot, _ *Options) { s.HookDoubts = nil }},
			unlock + " !hook-running"},

		"rollback":                  {wedged, []change{rollback}, unlock + " roll-back:v1"},
		"rollback of an install":    {"pending-install", []change{rollback}, "edit-record:v1:failed !no-rollback"},
		"rollback past junk":        {"superseded junk", []change{rollback}, "edit-record:v1 set-aside:v2 roll-back:v1 +inventory-lost"},
		"rollback, failed":          {"deployed failed", []change{rollback}, "roll-back:v1"},
		"rollback, failed, unnamed": {"deployed failed", []change{rollback, unnamed}, ""},
		"rollback, sound":           {"superseded deployed", []change{rollback}, ""},
		"rollback, resumed":         {"deployed failed", []change{rollback, unnamed, noted(thenRollBack)}, "roll-back:v1"},
		"rollback, not asked":       {"deployed failed", []change{noted(thenRollBack)}, ""},

		"flux":                 {wedged, []change{owned(flux.Manager{}, nil)}, fenced},
		"flux, uninstalling":   {"superseded uninstalling", []change{owned(flux.Manager{}, nil), unnamed}, fenced},
		"flux, two writes":     {"deployed/failed pending-upgrade", []change{owned(flux.Manager{}, nil)}, "hold edit-record:v1 " + unlock + " release-hold:1"},
		"flux, risky":          {wedged, []change{owned(flux.Manager{}, risky)}, fenced + " !manager-could-uninstall"},
		"flux, risky and fine": {"deployed", []change{owned(flux.Manager{}, risky)}, ""},
		"flux, stalled":        {"failed", []change{owned(flux.Manager{}, stalled)}, "force-reconcile"},
		"flux, stalled, label": {"failed/deployed", []change{owned(flux.Manager{}, stalled)}, "fence edit-record:v1 release-hold:2"},
		"flux, stall opted out": {"failed", []change{owned(flux.Manager{}, stalled), func(_ *Snapshot, o *Options) { o.LeaveStalled = true }},
			""},
		"flux, other stall": {"failed", []change{owned(flux.Manager{}, func(o *manager.Owner) { o.Stalled = manager.Condition{True: true, Reason: "AccessDenied"} })},
			"!flux-not-retryable"},
		"flux, repair's hold":   {"failed", []change{owned(flux.Manager{}, held(hold.Command(Verb)))}, "release-hold:1"},
		"flux, teardown's hold": {"failed", []change{owned(flux.Manager{}, held(hold.Command("delete")))}, ""},
		"flux, unproven":        {wedged, []change{owned(flux.Manager{}, elsewhere)}, fenced + " !owner-unproven"},
		"flux, proven": {wedged, []change{owned(flux.Manager{}, elsewhere), func(s *Snapshot, _ *Options) {
			s.History.Records[0].Payload.Manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {labels: {helm.toolkit.fluxcd.io/name: web, helm.toolkit.fluxcd.io/namespace: tenant}}}"
		}}, fenced},

		"flux, hook in a target it only claims": {wedged, []change{owned(flux.Manager{}, targeted), hook("", inTarget(nil))}, fenced + " +hook-left"},
		"flux, hook in its target": {wedged, []change{owned(flux.Manager{}, targeted), hook("", inTarget(map[string]string{"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": "shop"}))},
			"fence remove-hook " + unlock + " release-hold:1"},

		"k3s, retry":           {wedged, []change{owned(k3s.Manager{}, nil)}, unlock + " rerun-job"},
		"k3s, reinstall":       {wedged, []change{owned(k3s.Manager{}, risky)}, unlock + " !manager-could-uninstall"},
		"k3s, still deployed":  {"deployed deployed", []change{owned(k3s.Manager{}, risky)}, "edit-record:v1:superseded +k3s-will-not-retry"},
		"k3s, abort":           {wedged, []change{owned(k3s.Manager{}, func(o *manager.Owner) { o.FailurePolicy = k3s.Abort })}, unlock + " +k3s-will-not-retry"},
		"k3s, resumed":         {"failed", []change{owned(k3s.Manager{}, nil), noted("rerun Job job")}, "rerun-job"},
		"k3s, Job is new":      {"failed", []change{owned(k3s.Manager{}, nil), noted("rerun Job old")}, ""},
		"k3s, policy reverted": {"failed", []change{owned(k3s.Manager{}, risky), noted("rerun Job job")}, "!manager-could-uninstall"},
	} {
		t.Run(name, func(t *testing.T) {
			s := Snapshot{Target: Target{Release: web, Named: web}, History: records(test.records), APIs: served()}
			s.Writer = writer.Snapshot{Now: now, Release: web, Locks: writer.Locks(s.History)}
			options := Options{Limits: writer.Limits{HelmTimeout: time.Minute}}
			for _, change := range test.changes {
				change(&s, &options)
			}
			if got := outline(Decide(s, options)); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestOvertakes(t *testing.T) {
	plan := func(words string, owner change) Plan {
		s := Snapshot{Target: Target{Release: web, Named: web}, History: records(words), APIs: served()}
		s.Writer = writer.Snapshot{Now: now, Release: web, Locks: writer.Locks(s.History)}
		owner(&s, nil)
		return Decide(s, Options{})
	}
	byFlux := owned(flux.Manager{}, nil)
	earlier := plan("deployed uninstalling", byFlux)
	for name, test := range map[string]struct {
		records string
		owner   change
		want    bool
	}{
		"Flux is upgrading":   {"deployed failed pending-upgrade", byFlux, true},
		"Flux has upgraded":   {"superseded failed deployed", byFlux, true},
		"no new revision":     {"deployed failed", byFlux, false},
		"wedged again":        {"deployed failed uninstalling", byFlux, false},
		"another fault stays": {"deployed deployed pending-upgrade", byFlux, false},
		"the hold is left":    {"deployed failed pending-upgrade", owned(flux.Manager{}, held(hold.Controller)), false},
		"no manager":          {"deployed failed pending-upgrade", func(*Snapshot, *Options) {}, false},
	} {
		if got := plan(test.records, test.owner).Overtakes(earlier); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAskAgainOnlyWhereTimeHelps(t *testing.T) {
	s := Snapshot{Target: Target{Release: web, Named: web}, History: records("pending-install"), APIs: served()}
	s.Writer = writer.Snapshot{Now: now, Locks: writer.Locks(s.History)}
	options := Options{Limits: writer.Limits{OlderThan: 90 * time.Minute}}
	if got := Decide(s, options).AskAgain; got != 30*time.Minute {
		t.Errorf("got %s, want 30m", got)
	}
	options.Rollback = true
	if got := Decide(s, options).AskAgain; got != 0 {
		t.Errorf("got %s for a refusal that does not lapse", got)
	}
}

func TestAnUnprovenOwnerCannotShortenTheTimeout(t *testing.T) {
	options := Options{Limits: writer.Limits{HelmTimeout: time.Hour}}
	for namespace, want := range map[string]time.Duration{"shop": time.Minute, "tenant": time.Hour} {
		s := Snapshot{Target: Target{Release: web}, History: records("pending-install")}
		owned(flux.Manager{}, func(o *manager.Owner) { o.Namespace = namespace })(&s, nil)
		if got := s.limits(options).HelmTimeout; got != want {
			t.Errorf("an owner in %s: got %s, want %s", namespace, got, want)
		}
	}
}

func TestMayBeWedged(t *testing.T) {
	for words, want := range map[string]bool{
		"": false, "superseded deployed": false, "deployed failed": false, "pending-upgrade deployed": false, "uninstalled": false,
		"deployed deployed": true, "deployed pending-rollback": true, "uninstalling": true, "unknown": true,
	} {
		if got := MayBeWedged(records(words)); got != want {
			t.Errorf("%q: got %v", words, got)
		}
	}
}
