package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/test/paper"
)

func TestOrder(t *testing.T) {
	for name, test := range map[string]struct {
		build func(s *scene)
		want  string
	}{
		"the stages": {func(s *scene) {
			u := s.AddRelease("ns", "r")
			s.AddCRD(widget).In(u)
			s.Add(object.Secret, "ns", "config").In(u)
			s.Add(object.Pod, "ns", "pod").Under(s.Add(object.Deployment, "ns", "operator").In(u))
			s.Add(object.ValidatingWebhooks, "", "webhook").In(u)
			s.Add(widget, "ns", "w").In(u).Held()
		}, "w > webhook > operator (pod) > config > widgets.a.example.com > record-of-r"},

		"a referrer, what it refers to, then what has no cleanup": {func(s *scene) {
			u := s.AddRelease("ns", "r")
			s.Add(gadget, "ns", "default-settings").In(u)
			s.Add(widget, "ns", "class").In(u).Held()
			s.Add(gadget, "ns", "user").In(u).With("spec: {className: class}")
		}, "user > class > default-settings > record-of-r"},

		"a sure reference beats a coincidence": {func(s *scene) {
			u := s.AddRelease("ns", "r")
			a, b := s.Add(widget, "ns", "a").In(u).Held(), s.Add(gadget, "ns", "b").In(u).Held()
			a.With("spec: {database: b}")
			b.With("spec: {widgetRef: {name: a}}")
		}, "b > a > record-of-r"},

		"an owner goes early for a dependent that needs the operator": {func(s *scene) {
			u := s.AddRelease("ns", "r")
			s.Add(object.Deployment, "ns", "operator").In(u)
			s.Add(widget, "ns", "made").Under(s.Add(object.Service, "ns", "maker").In(u)).Held()
		}, "maker (made) > operator > record-of-r"},

		"the operator does not go early for its own dependents": {func(s *scene) {
			operator := s.Add(object.Deployment, "ns", "operator").In(s.AddRelease("ns", "r"))
			s.Add(widget, "ns", "made").Under(operator).Held()
		}, "made > operator > record-of-r"},

		"a webhook that a ClusterRole owns goes before the workloads": {func(s *scene) {
			u := s.AddRelease("ns", "r")
			s.Add(object.Deployment, "ns", "operator").In(u)
			s.Add(object.ValidatingWebhooks, "", "webhook").Under(s.Add(object.ClusterRole, "", "role").In(u))
		}, "webhook > operator > role > record-of-r"},

		"a claim is confirmed only after the Pods": {func(s *scene) {
			u := s.AddRelease("ns", "r")
			s.Add(object.Deployment, "ns", "user").In(u)
			s.Add(object.Claim, "ns", "data").Under(s.Add(widget, "ns", "w").In(u))
		}, "w > user > data > record-of-r"},

		"marks that a controller copied do not count": {func(s *scene) {
			u := s.AddRelease("ns", "r")
			s.Add(object.ReplicaSet, "ns", "copy").MarkedFor(u.Marks).By("kube-controller-manager").Under(s.Add(object.Deployment, "ns", "kept").In(u).Kept())
			s.Add(object.ConfigMap, "ns", "stray").MarkedFor(u.Marks)
		}, "stray > record-of-r"},

		"a release that uses a CRD before the one that has it": {func(s *scene) {
			operator, user := s.AddRelease("ns", "operator"), s.AddRelease("ns", "user")
			s.AddCRD(widget).In(operator)
			s.Add(widget, "ns", "w").In(user).Held()
		}, "w > record-of-user > widgets.a.example.com > record-of-operator"},

		"a release that holds credentials after the one that needs them": {func(s *scene) {
			s.Add(object.ServiceAccount, "ns", "flux").In(s.AddRelease("ns", "access"))
			s.AddOwned("ns", "app", "serviceAccountName: flux")
		}, "app > record-of-app > app > flux > record-of-access"},

		"reverse dependsOn": {func(s *scene) {
			s.AddOwned("ns", "base", "")
			s.AddOwned("ns", "top", dependsOn("base"))
		}, "top > record-of-top > top > base > record-of-base > base"},

		"a parent is stopped before its child, and goes after it": {func(s *scene) {
			parent := s.AddOwned("ns", "parent", "")
			s.Add(object.ConfigMap, "ns", "config").In(parent)
			s.AddOwned("ns", "child", "").Owner.In(parent)
		}, "parent > child > record-of-child > child > config > record-of-parent > parent"},

		"a namespace that holds the records goes last": {func(s *scene) {
			u := s.AddRelease("ns", "r")
			s.Add(object.Namespace, "", "ns").In(u)
			s.Add(object.Namespace, "", "other").In(u)
		}, "other > record-of-r > ns"},

		"a namespace's custom resources before its operator": {func(s *scene) {
			s.targets = []object.Ref{s.Add(object.Namespace, "", "ns").Ref}
			s.Add(object.Deployment, "ns", "operator").In(s.AddRelease("ns", "r"))
			s.Add(object.Secret, "ns", "login")
			s.Add(widget, "ns", "loose").Held()
		}, "loose > operator > record-of-r > ns (login)"},

		"objects that own each other": {func(s *scene) {
			s.targets = []object.Ref{s.Add(object.Namespace, "", "ns").Ref}
			a, b := s.Add(widget, "ns", "a"), s.Add(widget, "ns", "b")
			a.Under(b.Under(a))
		}, "b (a) > ns"},
	} {
		t.Run(name, func(t *testing.T) {
			var s scene
			test.build(&s)
			plan := s.decide(t, cascade.Options{Data: cascade.DeleteData})
			if got := outline(plan); got != test.want || len(plan.Refusals) > 0 {
				t.Errorf("got  %s\nwant %s\nrefusals: %v", got, test.want, plan.Refusals)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	others := object.Marks{Name: "other", Namespace: "ns"}
	for name, test := range map[string]struct {
		build   func(s *scene, u *paper.Release)
		options cascade.Options
		want    string
	}{
		"a claim":      {func(s *scene, u *paper.Release) { s.Add(object.Claim, "ns", "c").In(u) }, cascade.Options{}, "data-undecided: --delete-data or --keep-data"},
		"a kept claim": {func(s *scene, u *paper.Release) { s.Add(object.Claim, "ns", "c").In(u).Kept() }, cascade.Options{}, ""},
		"another's instance": {func(s *scene, u *paper.Release) {
			s.AddCRD(widget).In(u)
			s.Add(widget, "team", "w")
		}, cascade.Options{Foreign: []string{"gadget"}}, "foreign-objects: --delete-foreign=widget"},
		"an instance that the release's own made": {func(s *scene, u *paper.Release) {
			s.AddCRD(widget).In(u)
			s.Add(widget, "ns", "made").Under(s.Add(widget, "ns", "own").In(u))
		}, cascade.Options{}, ""},
		"a kept object in a namespace that goes": {func(s *scene, u *paper.Release) {
			s.Add(object.Namespace, "", "made").In(u)
			s.Add(object.Secret, "made", "s").In(u).Kept()
		}, cascade.Options{}, "foreign-objects: --delete-foreign=secret"},
		"what Kubernetes puts in a namespace": {func(s *scene, u *paper.Release) {
			s.Add(object.Namespace, "", "made").In(u)
			s.Add(object.ServiceAccount, "made", "default")
		}, cascade.Options{}, ""},
		"a dependent of another release": {func(s *scene, u *paper.Release) {
			s.Add(object.Secret, "ns", "s").MarkedFor(others).Under(s.Add(object.ConfigMap, "ns", "c").In(u))
		}, cascade.Options{}, "foreign-objects: --delete-foreign=secret"},
		"a system namespace": {func(s *scene, u *paper.Release) {
			s.Add(object.Namespace, "", "kube-flannel").In(u)
		}, cascade.Options{Foreign: []string{cascade.AnyKind}}, "protected-namespace: "},
		"an unlistable kind that a namespace may hold": {func(s *scene, u *paper.Release) {
			s.Add(object.Namespace, "", "made").In(u)
			s.Fail(gadget, paper.ErrForbidden)
		}, cascade.Options{}, "cascade-unknown: --ignore-api b.example.com"},
		"an unlistable kind that no decision rests on": {func(s *scene, u *paper.Release) {
			s.Add(object.ConfigMap, "ns", "c").In(u)
			s.Fail(gadget, paper.ErrForbidden)
		}, cascade.Options{}, ""},
		"unlistable instances, whatever is ignored": {func(s *scene, u *paper.Release) {
			s.AddCRD(gadget).In(u)
			s.Fail(gadget, paper.ErrForbidden)
		}, cascade.Options{IgnoreAPIs: []string{gadget.Group}}, "cascade-unknown: "},
		"unlistable claims": {func(s *scene, u *paper.Release) {
			s.Add(widget, "ns", "w").In(u)
			s.Fail(object.Claim, paper.ErrForbidden)
		}, cascade.Options{}, "cascade-unknown: --delete-data"},
		"unlistable claims that are to be kept": {func(s *scene, u *paper.Release) {
			s.Add(widget, "ns", "w").In(u)
			s.Fail(object.Claim, paper.ErrForbidden)
		}, cascade.Options{Data: cascade.KeepData}, "cascade-unknown: "},
		"a kind whose list may work later": {func(s *scene, u *paper.Release) {
			s.Add(object.ConfigMap, "ns", "c").In(u)
			s.Fail(object.StatefulSet, paper.ErrUnavailable)
		}, cascade.Options{Data: cascade.DeleteData}, "cascade-unknown: "},
		"a storage system's volume": {func(s *scene, u *paper.Release) {
			s.Add(widget, "ns", "pvc-1").In(u)
			s.Add(object.Volume, "", "pv").With("spec: {csi: {driver: d, volumeHandle: pvc-1}, claimRef: {namespace: team, name: data}}")
		}, cascade.Options{}, "data-undecided: --delete-data or --keep-data"},
		"a storage system's volume whose CRD is deleted": {func(s *scene, u *paper.Release) {
			s.AddCRD(widget).In(u)
			s.Add(widget, "ns", "pvc-1").In(u)
			s.Add(object.Volume, "", "pv").With("spec: {csi: {driver: d, volumeHandle: pvc-1}}")
		}, cascade.Options{Data: cascade.KeepData}, "data-cannot-stay: "},
		"marks of a program that may have run Helm": {func(s *scene, u *paper.Release) {
			s.Remove(u.Record)
			s.Add(object.ConfigMap, "ns", "c").In(u).By("deployer")
		}, cascade.Options{}, "foreign-objects: --delete-foreign=configmap"},
		"a platform's add-on": {func(s *scene, u *paper.Release) {
			s.Add(object.ConfigMap, "ns", "c").Labelled("kubernetes.azure.com/managedby", "aks").In(u)
		}, cascade.Options{}, "other-manager: --ignore-manager"},
		"a delete hook that would replace a neighbour's object": {func(s *scene, u *paper.Release) {
			s.Add(object.Secret, "ns", "token").HookOf(u, "pre-delete").Labelled(object.InstanceLabel, "other")
		}, cascade.Options{}, "hooks-undecided: --run-hooks or --no-hooks"},
		"unlistable Pods": {func(s *scene, u *paper.Release) {
			s.Add(object.Deployment, "ns", "d").In(u)
			s.Fail(object.Pod, paper.ErrForbidden)
		}, cascade.Options{}, "cascade-unknown: "},
	} {
		t.Run(name, func(t *testing.T) {
			var s scene
			test.build(&s, s.AddRelease("ns", "r"))
			var got []string
			for _, refusal := range s.decide(t, test.options).Refusals {
				got = append(got, string(refusal.ID)+": "+strings.Join(refusal.Flags, " or "))
			}
			if strings.Join(got, "; ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestKeepDataDetachesAClaimThatAnotherReleaseHasTaken(t *testing.T) {
	var s scene
	u := s.AddRelease("ns", "r")
	s.Add(object.Claim, "ns", "data").In(u).MarkedFor(object.Marks{Name: "other", Namespace: "ns"}).Under(s.Add(widget, "ns", "w").In(u))

	if detach := s.decide(t, cascade.Options{Data: cascade.KeepData}).Protection.Detach; len(detach) != 1 {
		t.Errorf("want the claim detached, got %v", detach)
	}
}

func TestRecordCannotClaimAnothersObjectThroughAKindThatIsGone(t *testing.T) {
	var s scene
	u := s.AddRelease("ns", "r")
	old := s.Add(schema.GroupKind{Group: "extensions", Kind: "Deployment"}, "victim", "web").In(u)
	s.Remove(old)
	s.Add(object.ReplicaSet, "victim", "web-1").Under(old)

	if got := outline(s.decide(t, cascade.Options{})); got != "record-of-r" {
		t.Errorf("got %s", got)
	}
}

func TestCycleIsNamedAndGoesTogether(t *testing.T) {
	var s scene
	s.AddOwned("ns", "a", dependsOn("b"))
	s.AddOwned("ns", "b", dependsOn("a", "base"))
	s.AddOwned("ns", "base", "")

	plan := s.decide(t, cascade.Options{})

	i := slices.IndexFunc(plan.Notes, func(f finding.Finding) bool { return f.ID == DependencyCycle })
	if i < 0 || len(plan.Notes[i].Objects) != 2 {
		t.Errorf("the notes are %v", plan.Notes)
	}
	if got, want := outline(plan), "a b > record-of-a record-of-b > a b > base > record-of-base > base"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANewPlanNeedsAnAnswerForAllButDependents(t *testing.T) {
	for name, test := range map[string]struct {
		change func(s *scene, u *paper.Release, web *paper.Object)
		want   string
	}{
		"nothing":                    {func(*scene, *paper.Release, *paper.Object) {}, ""},
		"less":                       {func(s *scene, _ *paper.Release, web *paper.Object) { s.Remove(web) }, ""},
		"a new Pod":                  {func(s *scene, _ *paper.Release, web *paper.Object) { s.Add(object.Pod, "ns", "pod").Under(web) }, ""},
		"an object that was adopted": {func(s *scene, _ *paper.Release, web *paper.Object) { s.Objects[0].Under(web) }, "bystander"},
		"a new claim":                {func(s *scene, _ *paper.Release, web *paper.Object) { s.Add(object.Claim, "ns", "data").Under(web) }, "data"},
		"a new member":               {func(s *scene, u *paper.Release, _ *paper.Object) { s.Add(object.Secret, "ns", "new").In(u) }, "new"},
		"another UID":                {func(_ *scene, _ *paper.Release, web *paper.Object) { web.UID = "again" }, "web"},
		"another record":             {func(_ *scene, u *paper.Release, _ *paper.Object) { u.Record.UID = "again" }, "record-of-r"},
		"a new delete hook": {func(s *scene, u *paper.Release, _ *paper.Object) {
			s.Remove(s.Add(object.Job, "ns", "hook").HookOf(u, "pre-delete"))
		}, "hook"},
	} {
		t.Run(name, func(t *testing.T) {
			var s scene
			s.Add(object.ConfigMap, "ns", "bystander")
			u, options := s.AddRelease("ns", "r"), cascade.Options{Data: cascade.DeleteData}
			web := s.Add(object.Deployment, "ns", "web").In(u)
			approved := s.decide(t, options)
			test.change(&s, u, web)

			var got []string
			for _, ref := range s.decide(t, options).Beyond(approved, nil) {
				got = append(got, ref.Name)
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestEveryStepButTheFirstFollowsAnotherForAReason(t *testing.T) {
	var s scene
	u := s.AddOwned("ns", "r", "")
	for i := range 50 {
		s.Add(widget, "ns", fmt.Sprint("w", i)).In(u)
		s.Add(object.Deployment, "ns", fmt.Sprint("d", i)).In(u)
	}

	for i, step := range s.decide(t, cascade.Options{}).Steps[1:] {
		if len(step.After) != 1 || step.After[0].Step != i || step.After[0].Reason == "" {
			t.Errorf("step %d, %s, comes after %v", i+1, step.Stage, step.After)
		}
	}
}
