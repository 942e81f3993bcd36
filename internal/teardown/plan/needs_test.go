package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/test/paper"
)

// runs adds a Deployment with an account of its own, which has some rules in the whole cluster. The role and its
// binding are nobody's, so that they are in no outline.
func (s *scene) runs(namespace, name, pod string, rules ...string) *paper.Object {
	if len(rules) > 0 {
		s.Add(object.ClusterRole, "", name).With("rules: [" + strings.Join(rules, ", ") + "]")
		s.Add(object.ClusterRoleBinding, "", name).With(fmt.Sprintf(
			"{roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %s}]}", name, namespace))
	}
	return s.Add(object.Deployment, namespace, name).With(fmt.Sprintf("spec: {template: {metadata: {labels: {app: %s}}, spec: {serviceAccountName: %[1]s, %s}}}", name, pod))
}

func rule(group, resources, verbs string) string {
	return fmt.Sprintf("{apiGroups: [%q], resources: [%s], verbs: [%s]}", group, resources, verbs)
}

var operatesWidgets = rule(widget.Group, "widgets, widgets/status", "watch, update")

// stores adds a claim that is bound to a volume of the driver disks.test.
func (s *scene) stores(namespace, name string) *paper.Object {
	claim := s.Add(object.Claim, namespace, name).With("spec: {storageClassName: disks, volumeName: pv-" + name + "}")
	s.Add(object.Volume, "", "pv-"+name).With(fmt.Sprintf(
		"spec: {persistentVolumeReclaimPolicy: Delete, storageClassName: disks, csi: {driver: disks.test, volumeHandle: h}, claimRef: {namespace: %s, name: %s, uid: %s}}",
		namespace, name, claim.UID))
	return claim
}

func mounts(claim string) string {
	return "volumes: [{name: v, persistentVolumeClaim: {claimName: " + claim + "}}]"
}

func (s *scene) binds(param string) *paper.Object {
	s.Add(paper.Policy, "", "policy").With("spec: {paramKind: {apiVersion: v1, kind: ConfigMap}}")
	return s.Add(object.ValidatingBinding, "", "binding").With("spec: {policyName: policy, paramRef: {" + param + "}}")
}

func TestWhoStillUsesIt(t *testing.T) {
	ingress := func(s *scene, name, class string) *paper.Object {
		return s.Add(object.Ingress, "team", name).With("spec: {ingressClassName: '" + class + "'}")
	}
	for name, test := range map[string]struct {
		build func(s *scene, u *paper.Release)
		// want are the users, or the id of another refusal.
		want string
	}{
		"Ingresses of its class": {func(s *scene, u *paper.Release) {
			s.Add(object.IngressClass, "", "edge").In(u)
			ingress(s, "by-field", "edge")
			ingress(s, "by-annotation", "").Annotated("kubernetes.io/ingress.class", "edge")
			ingress(s, "classless", "")
			ingress(s, "other", "inner")
			ingress(s, "own", "edge").In(u)
		}, "by-annotation by-field"},
		"an Ingress of the default class": {func(s *scene, u *paper.Release) {
			s.Add(object.IngressClass, "", "edge").Annotated("ingressclass.kubernetes.io/is-default-class", "true").In(u)
			ingress(s, "classless", "")
		}, "classless"},
		"a class that stays without its controller": {func(s *scene, u *paper.Release) {
			s.runs("ns", "proxy", "containers: [{args: [--class=edge.test/proxy]}]", rule("networking.k8s.io", "ingresses/status", "update")).In(u)
			s.Add(object.IngressClass, "", "edge").With("spec: {controller: edge.test/proxy}")
			s.Add(object.IngressClass, "", "inner").With("spec: {controller: inner.test/other}")
			ingress(s, "served", "edge")
			ingress(s, "other", "inner")
		}, "served"},
		"Ingresses of a class that is only an argument": {func(s *scene, u *paper.Release) {
			s.runs("ns", "proxy", "containers: [{args: [--ingress-class=legacy]}]", rule("networking.k8s.io", "ingresses/status", "update")).In(u)
			ingress(s, "served", "").Annotated("kubernetes.io/ingress.class", "legacy")
			ingress(s, "other", "inner")
		}, "served"},
		"owners of a manager that acts as an admin": {func(s *scene, u *paper.Release) {
			s.runs("ns", "helm-controller", "", rule("*", `"*"`, `"*"`)).In(u)
			s.Add(object.HelmRelease, "team", "theirs")
		}, "theirs"},
		"Gateways of its class only": {func(s *scene, u *paper.Release) {
			s.runs("ns", "proxy", "", rule(object.Gateway.Group, "gateways/status", "update")).In(u)
			s.Add(object.GatewayClass, "", "edge").In(u)
			s.Add(object.Gateway, "team", "served").With("spec: {gatewayClassName: edge}")
			s.Add(object.Gateway, "team", "other").With("spec: {gatewayClassName: inner}")
		}, "served"},
		"workloads of its classes, unless they have finished": {func(s *scene, u *paper.Release) {
			s.Add(object.PriorityClass, "", "high").In(u)
			s.Add(object.RuntimeClass, "", "sandbox").In(u)
			s.runs("team", "urgent", "priorityClassName: high")
			s.Add(object.Pod, "team", "boxed").With("spec: {runtimeClassName: sandbox}")
			s.Add(object.Pod, "team", "done").With("{spec: {runtimeClassName: sandbox}, status: {phase: Succeeded}}")
		}, "boxed urgent"},
		"claims and inline volumes of its driver": {func(s *scene, u *paper.Release) {
			s.Add(object.CSIDriver, "", "disks.test").In(u)
			s.stores("team", "data")
			s.Add(object.Pod, "team", "inline").With("spec: {volumes: [{csi: {driver: disks.test}}]}")
			s.Add(object.Claim, "team", "other").With("spec: {storageClassName: files}")
		}, "data inline"},
		"claims of a provisioner that has no CSIDriver": {func(s *scene, u *paper.Release) {
			s.runs("ns", "provisioner", "containers: [{env: [{value: disks.test}]}]", rule("", "persistentvolumes", "delete")).In(u)
			s.Add(object.StorageClass, "", "disks").With("provisioner: disks.test")
			s.Add(object.Claim, "team", "pending").With("spec: {storageClassName: disks}")
		}, "pending"},
		"instances of an operator whose CRD is elsewhere": {func(s *scene, u *paper.Release) {
			s.runs("ns", "operator", "", operatesWidgets).In(u)
			s.Add(widget, "team", "w")
			s.Add(gadget, "team", "g")
		}, "w"},
		"not those of a program that only makes instances": {func(s *scene, u *paper.Release) {
			s.runs("ns", "client", "", rule(widget.Group, "widgets", "create, update, watch")).In(u)
			s.Add(widget, "team", "w").Held()
		}, ""},
		"not those of a program that may do anything": {func(s *scene, u *paper.Release) {
			s.runs("ns", "dashboard", "", rule("*", "'*'", "'*'")).In(u)
			s.Add(widget, "team", "w").Held()
		}, ""},
		"instances of its CRD, under a role for anything": {func(s *scene, u *paper.Release) {
			s.runs("ns", "operator", "", rule("*", "'*'", "'*'")).In(u)
			s.AddCRD(widget).Kept().In(u)
			s.Add(widget, "team", "w")
		}, "w"},
		"not instances of a CRD that it only ships": {func(s *scene, u *paper.Release) {
			s.runs("ns", "app", "").In(u)
			s.AddCRD(widget).Kept().In(u)
			s.Add(widget, "team", "w")
		}, ""},
		"objects with its finalizer": {func(s *scene, u *paper.Release) {
			s.runs("ns", "copier", "", rule("", "secrets", "update")).In(u)
			s.Add(object.Secret, "team", "copied").Held().By("copier").Writers[0].Finalizers = true
			s.Add(object.Secret, "team", "other").Held()
		}, "copied"},
		"Services of a load balancer controller": {func(s *scene, u *paper.Release) {
			s.runs("ns", "balancer", "", rule("", "services/status", "update")).In(u)
			s.Add(object.Service, "team", "public").With("spec: {type: LoadBalancer}")
			s.Add(object.Service, "team", "others").With("spec: {type: LoadBalancer, loadBalancerClass: other.test/lb}")
			s.Add(object.Service, "team", "inner")
		}, "public"},
		"a binding that denies without its parameter": {func(s *scene, u *paper.Release) {
			s.Add(object.ConfigMap, "ns", "limits").In(u)
			s.binds("name: limits, namespace: ns, parameterNotFoundAction: Deny")
		}, "binding"},
		"not one that allows": {func(s *scene, u *paper.Release) {
			s.Add(object.ConfigMap, "ns", "limits").In(u)
			s.binds("name: limits, namespace: ns, parameterNotFoundAction: Allow")
		}, ""},
		"users that cannot be listed": {func(s *scene, u *paper.Release) {
			s.Add(object.IngressClass, "", "edge").In(u)
			s.Fail(object.Ingress, paper.ErrForbidden)
		}, "users-unknown"},
		"a tenant's release needs no right to read bindings": {func(s *scene, u *paper.Release) {
			s.runs("ns", "app", "").In(u)
			s.Fail(object.ClusterRoleBinding, paper.ErrForbidden)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var s scene
			test.build(&s, s.AddRelease("ns", "r"))
			var got []string
			for _, refusal := range s.decide(t, cascade.Options{}).Refusals {
				if refusal.ID != InUse {
					got = append(got, string(refusal.ID))
				}
				for _, user := range refusal.Objects {
					got = append(got, user.Name)
				}
			}
			if slices.Sort(got); strings.Join(got, " ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
			if p := s.decide(t, cascade.Options{EvenIfInUse: true}); len(p.Refusals) > 0 || len(p.InUse) > 0 != (test.want != "") {
				t.Errorf("with the flag it refuses %v, and notes %v", p.Refusals, p.InUse)
			}
		})
	}
}

func TestUsersAreDeletedFirst(t *testing.T) {
	for name, test := range map[string]struct {
		build func(s *scene, u *paper.Release)
		want  string
	}{
		"resources, and then the resource that owns their operator": {func(s *scene, u *paper.Release) {
			s.runs("ns", "operator", "", operatesWidgets).Under(s.Add(gadget, "ns", "csv").In(u).Held())
			s.Add(widget, "ns", "w").In(u).Held()
		}, "w > csv (operator) > record-of-r"},
		"a resource that has the same owner as its operator": {func(s *scene, u *paper.Release) {
			bundle := s.Add(gadget, "ns", "bundle").In(u)
			s.runs("ns", "operator", "", operatesWidgets).Under(bundle)
			s.Add(widget, "ns", "w").Under(bundle).Held()
		}, "w > bundle (operator) > record-of-r"},
		"a binding, and then its parameter": {func(s *scene, u *paper.Release) {
			s.Add(object.ConfigMap, "ns", "limits").In(u).Held()
			s.binds("name: limits, namespace: ns").In(u)
		}, "binding > limits > record-of-r"},
		"a workload, and then the held object that it names in a path": {func(s *scene, u *paper.Release) {
			s.Add(widget, "ns", "strict").In(u).Held()
			s.runs("ns", "web", "securityContext: {seccompProfile: {localhostProfile: operator/ns/strict.json}}").In(u)
		}, "web > strict > record-of-r"},
		"but not the operator of that object": {func(s *scene, u *paper.Release) {
			s.Add(widget, "ns", "strict").In(u).Held()
			s.runs("ns", "operator", "containers: [{args: [--default=/ns/strict.json]}]", operatesWidgets).In(u)
		}, "strict > operator > record-of-r"},
		"nor a workload that only has its name": {func(s *scene, u *paper.Release) {
			s.Add(widget, "ns", "db").In(u).Held()
			s.runs("ns", "db", "containers: [{name: db, image: example.test/db, args: [/etc/db.conf]}]").In(u)
		}, "db > db > record-of-r"},
		"a cleanup, and then the owner of its Secret": {func(s *scene, u *paper.Release) {
			s.Add(object.Secret, "ns", "login").Under(s.Add(gadget, "ns", "generator").In(u).Held())
			s.Add(widget, "ns", "w").With("spec: {secretRef: {name: login}}").In(u).Held()
		}, "w > generator (login) > record-of-r"},
		"a Pod, its claim, the volume and its attachment, and then the plugin": {func(s *scene, u *paper.Release) {
			s.Add(object.CSIDriver, "", "disks.test").In(u)
			s.runs("ns", "plugin", "").In(u)
			s.runs("ns", "db", mounts("data")).In(u)
			s.stores("ns", "data").In(u)
			s.Add(object.VolumeAttachment, "", "attached").With("spec: {source: {persistentVolumeName: pv-data}}")
		}, "db > data >  (pv-data attached) > plugin > disks.test > record-of-r"},
		"Pods with a finalizer, and then what serves it": {func(s *scene, u *paper.Release) {
			s.runs("ns", "operator", "", rule("", "pods", "patch")).In(u)
			s.Add(object.Pod, "ns", "pod").Under(s.runs("ns", "web", "").In(u)).Held()
		}, "web (pod) > operator > record-of-r"},
		"the loose users in a namespace, and then the driver's release": {func(s *scene, u *paper.Release) {
			s.targets = []object.Ref{s.Add(object.Namespace, "", "team").Ref}
			s.Add(object.CSIDriver, "", "disks.test").In(u)
			s.runs("ns", "plugin", "").In(u)
			s.runs("team", "db", mounts("data"))
			s.stores("team", "data")
		}, "db > data >  (pv-data) > plugin > disks.test > record-of-r > team"},
		"the user's release, and then the class's": {func(s *scene, u *paper.Release) {
			s.Add(object.IngressClass, "", "edge").In(u)
			s.Add(object.Ingress, "ns", "shop").With("spec: {ingressClassName: edge}").In(s.AddRelease("ns", "user"))
		}, "shop > record-of-user > edge > record-of-r"},
	} {
		t.Run(name, func(t *testing.T) {
			var s scene
			test.build(&s, s.AddRelease("ns", "r"))
			plan := s.decide(t, cascade.Options{Data: cascade.DeleteData})
			if got := outline(plan); got != test.want || len(plan.Refusals) > 0 {
				t.Errorf("got  %s\nwant %s\nrefusals: %v", got, test.want, plan.Refusals)
			}
		})
	}
}

func TestReleasesThatNeedEachOther(t *testing.T) {
	var s scene
	a, b := s.AddRelease("ns", "a"), s.AddRelease("ns", "b")
	s.runs("ns", "widgets", "", operatesWidgets).In(a)
	s.Add(gadget, "ns", "g").In(a).Held()
	s.runs("ns", "gadgets", "", rule(gadget.Group, "gadgets/status", "update")).In(b)
	s.Add(widget, "ns", "w").In(b).Held()

	plan := s.decide(t, cascade.Options{})

	if got, want := outline(plan), "g w > gadgets > record-of-b > widgets > record-of-a"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !slices.ContainsFunc(plan.Notes, func(f finding.Finding) bool { return f.ID == DependencyCycle && len(f.Objects) == 2 }) {
		t.Errorf("the notes are %v", plan.Notes)
	}
}

// follows reports whether a step waits, at any remove, for an earlier one.
func follows(p *Plan, step, earlier int) bool {
	reached := map[int]bool{earlier: true}
	for i := earlier + 1; i <= step; i++ {
		reached[i] = slices.ContainsFunc(p.Steps[i].After, func(edge Edge) bool { return reached[edge.Step] })
	}
	return reached[step]
}

func TestUnderKeepGoingAUnitWaitsOnlyForItsUsers(t *testing.T) {
	var s scene
	operator := s.runs("ns", "operator", "", operatesWidgets).In(s.AddRelease("ns", "operator"))
	held := s.Add(widget, "ns", "w").In(s.AddRelease("ns", "user")).Held()
	other := s.runs("ns", "other", "").In(s.AddRelease("ns", "other"))

	plan := s.decide(t, cascade.Options{KeepGoing: true})

	at := aftermath(&s, plan)
	if !follows(plan, at[operator.UID], at[held.UID]) || follows(plan, at[other.UID], at[held.UID]) || follows(plan, at[held.UID], at[other.UID]) {
		t.Errorf("the steps are %+v", plan.Steps)
	}
}
