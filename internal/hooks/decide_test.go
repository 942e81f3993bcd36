package hooks

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func hookOf(kind schema.GroupKind, phase string, policies ...string) Hook {
	return Hook{Ref: object.NewRef(kind, "shop", "hook"), Phase: phase, policies: policies, lasting: Lasting(cluster.NewAPIs(nil), &object.Meta{Ref: object.NewRef(kind, "shop", "hook")})}
}

func TestStepFor(t *testing.T) {
	absent, present, terminating := object.Meta{}, object.Meta{UID: "u"}, object.Meta{UID: "u", Deleted: time.Unix(1, 0)}
	for name, c := range map[string]struct {
		hook    Hook
		live    object.Meta
		resumed bool
		want    step
	}{
		"a first run":                        {hookOf(object.Job, ""), absent, false, makeAnew},
		"an old Job has the name":            {hookOf(object.Job, ""), present, false, makeAnew},
		"an old Job that was not reached":    {hookOf(object.Job, ""), present, true, makeAnew},
		"a Job that succeeded":               {hookOf(object.Job, history.HookSucceeded), present, true, leave},
		"a Job that succeeded and went":      {hookOf(object.Job, history.HookSucceeded), absent, true, leave},
		"a Job that still runs":              {hookOf(object.Job, history.HookRunning), present, true, await},
		"a Pod that still runs":              {hookOf(object.Pod, history.HookRunning), present, true, await},
		"a running Job that went":            {hookOf(object.Job, history.HookRunning), absent, true, makeAnew},
		"a running Job that is going":        {hookOf(object.Job, history.HookRunning), terminating, true, makeAnew},
		"a Job that failed":                  {hookOf(object.Job, history.HookFailed), present, true, makeAnew},
		"an old account, on a first run":     {hookOf(object.ServiceAccount, ""), present, false, makeAnew},
		"an account that a Job may be using": {hookOf(object.ServiceAccount, ""), present, true, leave},
		"an account that was tidied away":    {hookOf(object.ServiceAccount, history.HookSucceeded), absent, true, makeAnew},
		"a claim that exists":                {hookOf(object.Claim, ""), present, false, leave},
		"a claim that does not":              {hookOf(object.Claim, ""), absent, false, makeAnew},
	} {
		if got := stepFor(c.hook, c.live, c.resumed); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestHowFarAnEarlierAttemptGot(t *testing.T) {
	done, account := hookOf(object.Job, history.HookSucceeded), hookOf(object.ServiceAccount, history.HookSucceeded)
	for name, c := range map[string]struct {
		hooks           []Hook
		begun, finished bool
	}{
		"no hooks":            {nil, false, false},
		"nothing that runs":   {[]Hook{account}, false, false},
		"no Job reached":      {[]Hook{account, hookOf(object.Job, "")}, false, false},
		"between two Jobs":    {[]Hook{done, hookOf(object.Job, "")}, true, false},
		"a Pod still running": {[]Hook{done, hookOf(object.Pod, history.HookRunning)}, true, false},
		"a Job failed":        {[]Hook{hookOf(object.Job, history.HookFailed)}, true, false},
		"every Job succeeded": {[]Hook{hookOf(object.ServiceAccount, ""), done, done}, true, true},
	} {
		if begun(c.hooks) != c.begun || Finished(c.hooks) != c.finished {
			t.Errorf("%s: got begun %t and finished %t", name, begun(c.hooks), Finished(c.hooks))
		}
	}
}

func TestDeletePolicies(t *testing.T) {
	job := func(policies ...string) Hook { return hookOf(object.Job, "", policies...) }
	succeeded, failed := job("hook-succeeded"), job("hook-failed")
	var lasting []Hook
	for _, kind := range []schema.GroupKind{object.CRD, object.Namespace, object.Volume, object.Claim} {
		lasting = append(lasting, hookOf(kind, "", "hook-succeeded", "hook-failed"))
	}
	for name, c := range map[string]struct {
		reached    []Hook
		lastFailed bool
		want       []int
	}{
		"no policy for afterwards":            {[]Hook{job(), job("before-hook-creation")}, false, nil},
		"success, last first":                 {[]Hook{succeeded, failed, succeeded, failed}, false, []int{2, 0}},
		"a failed hook stays for its log":     {[]Hook{succeeded, succeeded}, true, []int{0}},
		"only the hook that failed counts so": {[]Hook{succeeded, failed, failed}, true, []int{2, 0}},
		"data outlasts a success":             {lasting, false, nil},
		"data outlasts a failure":             {lasting, true, nil},
	} {
		if got := toTidy(c.reached, c.lastFailed); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
