package teardown

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestOrder(t *testing.T) {
	for name, test := range map[string]struct {
		build func(s *scene)
		want  string
	}{
		"the stages": {func(s *scene) {
			u := s.release("ns", "r")
			s.crd(widget).in(u)
			s.add(object.Secret, "ns", "config").in(u)
			s.add(object.Pod, "ns", "pod").under(s.add(object.Deployment, "ns", "operator").in(u))
			s.add(object.ValidatingWebhooks, "", "webhook").in(u)
			s.add(widget, "ns", "w").in(u).held()
		}, "w > webhook > operator (pod) > config > widgets.a.example.com > record-of-r"},

		"a referrer, what it refers to, then what has no cleanup": {func(s *scene) {
			u := s.release("ns", "r")
			s.add(gadget, "ns", "default-settings").in(u)
			class := s.add(widget, "ns", "class").in(u).held()
			s.refer(s.add(gadget, "ns", "user").in(u), class, "spec.classname")
		}, "user > class > default-settings > record-of-r"},

		"a sure reference beats a coincidence": {func(s *scene) {
			u := s.release("ns", "r")
			a, b := s.add(widget, "ns", "a").in(u).held(), s.add(gadget, "ns", "b").in(u).held()
			s.refer(a, b, "spec.database")
			s.refer(b, a, "widgetref.name")
		}, "b > a > record-of-r"},

		"an owner goes early for a dependent that needs the operator": {func(s *scene) {
			u := s.release("ns", "r")
			s.add(object.Deployment, "ns", "operator").in(u)
			s.add(widget, "ns", "made").under(s.add(object.Service, "ns", "maker").in(u)).held()
		}, "maker (made) > operator > record-of-r"},

		"the operator does not go early for its own dependents": {func(s *scene) {
			operator := s.add(object.Deployment, "ns", "operator").in(s.release("ns", "r"))
			s.add(widget, "ns", "made").under(operator).held()
		}, "made > operator > record-of-r"},

		"a webhook that a ClusterRole owns goes before the workloads": {func(s *scene) {
			u := s.release("ns", "r")
			s.add(object.Deployment, "ns", "operator").in(u)
			s.add(object.ValidatingWebhooks, "", "webhook").under(s.add(object.ClusterRole, "", "role").in(u))
		}, "webhook > operator > role > record-of-r"},

		"a claim is confirmed only after the Pods": {func(s *scene) {
			u := s.release("ns", "r")
			s.add(object.Deployment, "ns", "user").in(u)
			s.add(object.Claim, "ns", "data").under(s.add(widget, "ns", "w").in(u))
		}, "w > user > data > record-of-r"},

		"marks that a controller copied do not count": {func(s *scene) {
			u := s.release("ns", "r")
			s.add(object.ReplicaSet, "ns", "copy").markedBy(u.marks).under(s.add(object.Deployment, "ns", "kept").in(u).kept())
			s.add(object.ConfigMap, "ns", "stray").markedBy(u.marks)
		}, "stray > record-of-r"},

		"a release that uses a CRD before the one that has it": {func(s *scene) {
			operator, user := s.release("ns", "operator"), s.release("ns", "user")
			s.crd(widget).in(operator)
			s.add(widget, "ns", "w").in(user).held()
		}, "w > record-of-user > widgets.a.example.com > record-of-operator"},

		"a release that holds credentials after the one that needs them": {func(s *scene) {
			s.add(object.ServiceAccount, "ns", "flux").in(s.release("ns", "access"))
			s.owned("ns", "app").Owner.ServiceAccount = "flux"
		}, "app > record-of-app > app > flux > record-of-access"},

		"reverse dependsOn": {func(s *scene) {
			s.owned("ns", "base")
			s.owned("ns", "top", "base")
		}, "top > record-of-top > top > base > record-of-base > base"},

		"a parent is stopped before its child, and goes after it": {func(s *scene) {
			parent := s.owned("ns", "parent")
			s.add(object.ConfigMap, "ns", "config").in(parent)
			s.owned("ns", "child").parent = parent
		}, "parent > child > record-of-child > child > config > record-of-parent > parent"},

		"a namespace that holds the records goes last": {func(s *scene) {
			u := s.release("ns", "r")
			s.add(object.Namespace, "", "ns").in(u)
			s.add(object.Namespace, "", "other").in(u)
		}, "other > record-of-r > ns"},

		"a namespace's custom resources before its operator": {func(s *scene) {
			s.targets = []object.Ref{s.add(object.Namespace, "", "ns").Ref}
			s.add(object.Deployment, "ns", "operator").in(s.release("ns", "r"))
			s.add(object.Secret, "ns", "login")
			s.add(widget, "ns", "loose").held()
		}, "loose > operator > record-of-r > ns (login)"},

		"objects that own each other": {func(s *scene) {
			s.targets = []object.Ref{s.add(object.Namespace, "", "ns").Ref}
			a, b := s.add(widget, "ns", "a"), s.add(widget, "ns", "b")
			a.under(b.under(a))
		}, "b (a) > ns"},
	} {
		t.Run(name, func(t *testing.T) {
			var s scene
			test.build(&s)
			plan := s.decide(Options{Data: DeleteData})
			if got := outline(plan); got != test.want || len(plan.Refusals) > 0 {
				t.Errorf("got  %s\nwant %s\nrefusals: %v", got, test.want, plan.Refusals)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	others := object.Marks{Name: "other", Namespace: "ns"}
	for name, test := range map[string]struct {
		build   func(s *scene, u *Unit)
		options Options
		want    string
	}{
		"a claim":      {func(s *scene, u *Unit) { s.add(object.Claim, "ns", "c").in(u) }, Options{}, "data-undecided: --delete-data or --keep-data"},
		"a kept claim": {func(s *scene, u *Unit) { s.add(object.Claim, "ns", "c").in(u).kept() }, Options{}, ""},
		"another's instance": {func(s *scene, u *Unit) {
			s.crd(widget).in(u)
			s.add(widget, "team", "w")
		}, Options{Foreign: []string{"gadget"}}, "foreign-objects: --delete-foreign=widget"},
		"an instance that the release's own made": {func(s *scene, u *Unit) {
			s.crd(widget).in(u)
			s.add(widget, "ns", "made").under(s.add(widget, "ns", "own").in(u))
		}, Options{}, ""},
		"a kept object in a namespace that goes": {func(s *scene, u *Unit) {
			s.add(object.Namespace, "", "made").in(u)
			s.add(object.Secret, "made", "s").in(u).kept()
		}, Options{}, "foreign-objects: --delete-foreign=secret"},
		"what Kubernetes puts in a namespace": {func(s *scene, u *Unit) {
			s.add(object.Namespace, "", "made").in(u)
			s.add(object.ServiceAccount, "made", "default")
		}, Options{}, ""},
		"a dependent of another release": {func(s *scene, u *Unit) {
			s.add(object.Secret, "ns", "s").markedBy(others).under(s.add(object.ConfigMap, "ns", "c").in(u))
		}, Options{}, "foreign-objects: --delete-foreign=secret"},
		"a system namespace": {func(s *scene, u *Unit) {
			s.add(object.Namespace, "", "kube-flannel").in(u)
		}, Options{Foreign: []string{AnyKind}}, "protected-namespace: "},
		"an unlistable kind that a namespace may hold": {func(s *scene, u *Unit) {
			s.add(object.Namespace, "", "made").in(u)
			s.blind = []schema.GroupKind{gadget}
		}, Options{}, "cascade-unknown: --ignore-api b.example.com"},
		"an unlistable kind that no decision rests on": {func(s *scene, u *Unit) {
			s.add(object.ConfigMap, "ns", "c").in(u)
			s.blind = []schema.GroupKind{gadget}
		}, Options{}, ""},
		"unlistable instances, whatever is ignored": {func(s *scene, u *Unit) {
			s.crd(gadget).in(u)
			s.blind = []schema.GroupKind{gadget}
		}, Options{IgnoreAPIs: []string{gadget.Group}}, "cascade-unknown: "},
		"unlistable claims": {func(s *scene, u *Unit) {
			s.add(widget, "ns", "w").in(u)
			s.blind = []schema.GroupKind{object.Claim}
		}, Options{Data: KeepData}, "cascade-unknown: --delete-data"},
		"unlistable Pods": {func(s *scene, u *Unit) {
			s.add(object.Deployment, "ns", "d").in(u)
			s.blind = []schema.GroupKind{object.Pod}
		}, Options{}, "cascade-unknown: "},
	} {
		t.Run(name, func(t *testing.T) {
			var s scene
			test.build(&s, s.release("ns", "r"))
			var got []string
			for _, refusal := range s.decide(test.options).Refusals {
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
	u := s.release("ns", "r")
	s.add(object.Claim, "ns", "data").in(u).markedBy(object.Marks{Name: "other", Namespace: "ns"}).under(s.add(widget, "ns", "w").in(u))

	if detach := s.decide(Options{Data: KeepData}).protection.detach; len(detach) != 1 {
		t.Errorf("want the claim detached, got %v", detach)
	}
}

func TestRecordCannotClaimAnothersObjectThroughAKindThatIsGone(t *testing.T) {
	var s scene
	u := s.release("ns", "r")
	old := &thing{object.Meta{Ref: object.NewRef(schema.GroupKind{Group: "extensions", Kind: "Deployment"}, "victim", "web"), UID: "old"}}
	u.named = []inventory.Named{{Entry: history.Entry{Ref: old.Ref}}}
	s.add(object.ReplicaSet, "victim", "web-1").under(old)

	if got := outline(s.decide(Options{})); got != "record-of-r" {
		t.Errorf("got %s", got)
	}
}

func TestCycleIsNamedAndGoesTogether(t *testing.T) {
	var s scene
	s.owned("ns", "a", "b")
	s.owned("ns", "b", "a", "base")
	s.owned("ns", "base")

	plan := s.decide(Options{})

	i := slices.IndexFunc(plan.Notes, func(f finding.Finding) bool { return f.ID == DependencyCycle })
	if i < 0 || len(plan.Notes[i].Objects) != 2 {
		t.Errorf("the notes are %v", plan.Notes)
	}
	if got, want := outline(plan), "a b > record-of-a record-of-b > a b > base > record-of-base > base"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMentions(t *testing.T) {
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(`
metadata: {name: db}
status: {primary: db}
spec:
  issuerRef: {name: ca, kind: Issuer, namespace: certs}
  sources: [other/db, unknown]`), &u.Object); err != nil {
		t.Fatal(err)
	}

	got := mentionsIn(u, map[string]bool{"db": true, "ca": true})

	want := []mention{{name: "ca", kind: "Issuer", namespace: "certs", field: "issuerref.name"}, {name: "db", namespace: "other", field: "spec.sources"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
