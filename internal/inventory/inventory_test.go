package inventory

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/test/paper"
)

type scene struct {
	paper.Cluster
	web *paper.Release
}

func (s *scene) inventory(t *testing.T, op Operation) Inventory {
	t.Helper()
	return paper.Decide(t, &s.Cluster, func(seen *snapshot.Snapshot) (Inventory, error) {
		u, err := release.Read(seen, s.web.Ref(), history.Secrets, nil)
		if err != nil {
			return Inventory{}, err
		}
		return Of(seen, u, op), nil
	})
}

func newScene() *scene {
	s := &scene{}
	s.web = s.AddRelease("shop", "web")
	return s
}

const setSpec = `spec: {selector: {matchLabels: {app: db}}, volumeClaimTemplates: [{metadata: {name: data}}],
  template: {spec: {containers: [{envFrom: [{secretRef: {name: x}}]}]}}}`

// database adds a StatefulSet that uses the Secret x, and returns its claim.
func (s *scene) database() *paper.Object {
	s.Add(object.StatefulSet, "shop", "db").With(setSpec).In(s.web)
	return s.Add(object.Claim, "shop", "data-db-0").Labelled("app", "db")
}

func (s *scene) x(kind schema.GroupKind) *paper.Object { return s.Add(kind, "shop", "x") }

func TestVerdicts(t *testing.T) {
	teardown, policy := Operation{Hooks: AllHookObjects}, object.ResourcePolicyAnnotation
	other := object.Marks{Name: "other", Namespace: "shop"}
	for name, test := range map[string]struct {
		build func(s *scene) *paper.Object
		op    Operation
		// want is zero for an object that has nothing to do with the unit.
		want Ground
	}{
		"in the manifest":                       {func(s *scene) *paper.Object { return s.x(object.Secret).In(s.web) }, teardown, InManifest},
		"in the manifest, in another namespace": {func(s *scene) *paper.Object { return s.Add(object.Secret, "far", "x").In(s.web) }, teardown, InManifest},
		"adopted by another release":            {func(s *scene) *paper.Object { return s.x(object.Secret).In(s.web).MarkedFor(other) }, teardown, MarkedOtherwise},
		"adopted by OLM": {func(s *scene) *paper.Object {
			s.x(object.Service).In(s.web)
			return s.x(object.Secret).In(s.web).Labelled("olm.owner", "op")
		}, teardown, ManagedByOther},
		"another release's":      {func(s *scene) *paper.Object { return s.x(object.Secret).MarkedFor(other) }, teardown, 0},
		"a stray":                {func(s *scene) *paper.Object { return s.x(object.Secret).MarkedFor(s.web.Marks) }, teardown, ByMarks},
		"a cluster-scoped stray": {func(s *scene) *paper.Object { return s.x(object.ClusterRole).MarkedFor(s.web.Marks) }, teardown, ByMarks},
		"a stray of a program with Helm's SDK": {func(s *scene) *paper.Object {
			s.web.Record.By("deployer")
			return s.x(object.Secret).MarkedFor(s.web.Marks).By("deployer")
		}, teardown, ByMarks},
		"a copy beside it": {func(s *scene) *paper.Object { return s.x(object.Secret).MarkedFor(s.web.Marks).By("kubectl-create") }, teardown, CopiedMarks},
		"a copy in another namespace": {func(s *scene) *paper.Object {
			s.x(object.Secret).In(s.web)
			return s.Add(object.Secret, "restored", "x").MarkedFor(s.web.Marks)
		}, teardown, CopiedMarks},
		"marks that a twin under the other driver shares": {func(s *scene) *paper.Object {
			s.Add(object.ConfigMap, "shop", "twin").Labelled("owner", "helm").Labelled("name", "web")
			return s.x(object.Secret).MarkedFor(s.web.Marks)
		}, teardown, MarkedOtherwise},

		"any policy in the manifest":       {func(s *scene) *paper.Object { return s.x(object.Secret).Annotated(policy, "nokeep").In(s.web) }, teardown, KeptByPolicy},
		"an empty policy in the manifest":  {func(s *scene) *paper.Object { return s.x(object.Secret).Annotated(policy, "").In(s.web) }, teardown, KeptByPolicy},
		"a live keep":                      {func(s *scene) *paper.Object { return s.x(object.Secret).In(s.web).Kept() }, teardown, KeptByPolicy},
		"another live policy":              {func(s *scene) *paper.Object { return s.x(object.Secret).In(s.web).Annotated(policy, "delete") }, teardown, InManifest},
		"an upgrade, and an exact keep":    {func(s *scene) *paper.Object { return s.x(object.Secret).In(s.web).Kept() }, Operation{Upgrade: true}, KeptByPolicy},
		"an upgrade, and any other policy": {func(s *scene) *paper.Object { return s.x(object.Secret).Annotated(policy, "Keep").In(s.web) }, Operation{Upgrade: true}, InManifest},

		"a hook's object":             {func(s *scene) *paper.Object { return s.x(object.Secret).HookOf(s.web, "pre-install") }, teardown, FromHook},
		"a hook's object, under Helm": {func(s *scene) *paper.Object { return s.x(object.Secret).HookOf(s.web, "pre-install") }, Operation{}, HookLeft},
		"a hook that a neighbour names": {func(s *scene) *paper.Object {
			return s.x(object.Secret).HookOf(s.web, "pre-install").HookOf(s.AddRelease("shop", "web-staging"), "pre-upgrade")
		}, teardown, DoubtfulHook},
		"a cluster-scoped hook that a distant release names": {func(s *scene) *paper.Object {
			return s.x(object.ClusterRole).HookOf(s.web, "pre-install").HookOf(s.AddRelease("far", "web"), "pre-install")
		}, teardown, DoubtfulHook},
		"a hook that a neighbour names, which is deleted too": {func(s *scene) *paper.Object {
			return s.x(object.Secret).HookOf(s.web, "pre-install").HookOf(s.AddRelease("shop", "b"), "pre-install")
		}, Operation{Hooks: AllHookObjects, With: map[object.Ref]bool{object.NewRef(object.Release, "shop", "b"): true}}, FromHook},
		"a hook with a longer release's label": {func(s *scene) *paper.Object {
			return s.x(object.Secret).HookOf(s.web, "pre-install").Labelled(object.InstanceLabel, "web-staging")
		}, teardown, DoubtfulHook},
		"a hook's name, made later": {func(s *scene) *paper.Object {
			o := s.x(object.Secret).HookOf(s.web, "pre-install")
			o.Created = paper.Now
			return o
		}, teardown, DoubtfulHook},

		"a set's claim":            {(*scene).database, teardown, SetClaimLeft},
		"a set's claim, to delete": {(*scene).database, Operation{Data: AllData}, SetClaim},
		"a claim, to keep":         {func(s *scene) *paper.Object { return s.x(object.Claim).In(s.web) }, Operation{Data: NoData}, KeptData},
		"a claim that was kept": {func(s *scene) *paper.Object {
			s.Remove(s.web.Record)
			return s.x(object.Claim).In(s.web).Annotated(object.KeptAnnotation, "true")
		}, teardown, KeptData},
		"a claim that was kept, and installed again": {func(s *scene) *paper.Object {
			return s.x(object.Claim).In(s.web).Annotated(object.KeptAnnotation, "true")
		}, teardown, InManifest},
		"the password of data that stays": {func(s *scene) *paper.Object { s.database(); return s.x(object.Secret).HookOf(s.web, "pre-install") }, teardown, NeededByData},
		"the password of data that is deleted": {func(s *scene) *paper.Object {
			s.database()
			return s.x(object.Secret).HookOf(s.web, "pre-install")
		}, Operation{Data: AllData, Hooks: AllHookObjects}, FromHook},
		"a password that the manifest makes again": {func(s *scene) *paper.Object { s.database(); return s.x(object.Secret).In(s.web) }, teardown, InManifest},
		"a password that an operator made": {func(s *scene) *paper.Object {
			owner := s.Add(paper.Widget, "shop", "db").In(s.web)
			s.Add(object.Claim, "shop", "data").Under(owner)
			s.Add(object.Pod, "shop", "db").With("spec: {volumes: [{persistentVolumeClaim: {claimName: data}}, {secret: {secretName: x}}]}")
			return s.x(object.Secret).Under(s.Add(paper.Gadget, "shop", "user").In(s.web))
		}, Operation{Data: NoData}, NeededByData},

		"a password that an operator made, and no Pod names": {func(s *scene) *paper.Object {
			owner := s.Add(paper.Widget, "shop", "db").In(s.web)
			s.Add(object.Claim, "shop", "data").Under(owner)
			return s.x(object.Secret).Under(owner)
		}, Operation{Data: NoData}, NeededByData},

		"a dependent": {func(s *scene) *paper.Object { return s.x(object.Pod).Under(s.x(object.Job).In(s.web)) }, teardown, Dependent},
		"a dependent with a second owner": {func(s *scene) *paper.Object {
			return s.x(object.Pod).Under(s.x(object.Job).In(s.web)).Under(s.x(object.Service))
		}, teardown, 0},
		"a dependent of what is kept": {func(s *scene) *paper.Object { return s.x(object.Pod).Under(s.x(object.Job).In(s.web).Kept()) }, teardown, 0},
		"a Pod that has outlasted its owner": {func(s *scene) *paper.Object {
			job := s.x(object.Job).In(s.web)
			s.Remove(job)
			return s.x(object.Pod).Under(job)
		}, teardown, Dependent},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			uid := test.build(s).UID
			var got Object
			for _, o := range s.inventory(t, test.op).Objects {
				if o.UID == uid {
					got = o
				}
			}
			if got.Ground != test.want || test.want != 0 && (got.Verdict != test.want.Verdict() || got.Evidence == "") {
				t.Errorf("got %s on ground %d (%s), want ground %d", got.Verdict, got.Ground, got.Evidence, test.want)
			}
		})
	}
}

func TestState(t *testing.T) {
	purged := func(s *scene) { s.Remove(s.web.Record) }
	ended := func(s *scene) { s.web.Record.Labels["status"] = string(history.Uninstalled) }
	orphan := func(s *scene) *paper.Object {
		set := s.x(object.ReplicaSet)
		s.Remove(set)
		return s.x(object.Pod).Under(set)
	}
	for name, test := range map[string]struct {
		build func(s *scene)
		want  State
	}{
		"nothing is left":          {purged, Gone},
		"a history that has ended": {ended, Gone},
		"only a failed record":     {func(s *scene) { s.web.Record.Labels["status"] = string(history.Failed) }, Present},
		"only a record under the other driver": {func(s *scene) {
			purged(s)
			s.x(object.ConfigMap).Labelled("owner", "helm").Labelled("name", "web")
		}, Present},
		"a stray":       {func(s *scene) { ended(s); s.x(object.Service).MarkedFor(s.web.Marks) }, Present},
		"a kept object": {func(s *scene) { purged(s); s.x(object.Service).In(s.web).Kept() }, Gone},
		"marks of a program that may have run Helm": {func(s *scene) { purged(s); s.x(object.Service).MarkedFor(s.web.Marks).By("deployer") }, Present},
		"marks of a program that cannot have":       {func(s *scene) { purged(s); s.x(object.Service).MarkedFor(s.web.Marks).By("velero-server") }, Gone},
		"a workload that was restored":              {func(s *scene) { purged(s); s.x(object.Deployment).MarkedFor(s.web.Marks).By("kubectl") }, Present},
		"a lookalike":                               {func(s *scene) { purged(s); s.Add(object.Service, "restored", "x").MarkedFor(s.web.Marks) }, Gone},
		"a terminating member":                      {func(s *scene) { purged(s); s.x(object.Service).In(s.web).Deleted = paper.Now }, Leaving},
		"its Pod":                                   {func(s *scene) { purged(s); orphan(s).Labelled(object.InstanceLabel, "web") }, Leaving},
		"a Pod that may be its":                     {func(s *scene) { purged(s); orphan(s) }, Leaving},
		"another release's Pod":                     {func(s *scene) { purged(s); orphan(s).Labelled(object.InstanceLabel, "other") }, Gone},
		"no record, and a forbidden kind":           {func(s *scene) { purged(s); s.Fail(paper.Gadget, paper.ErrForbidden) }, StateUnknown},
		"a record, and a forbidden kind":            {func(s *scene) { ended(s); s.Fail(paper.Gadget, paper.ErrForbidden) }, Gone},
		"a record, and a failure that may pass":     {func(s *scene) { ended(s); s.Fail(object.StatefulSet, paper.ErrUnavailable) }, StateUnknown},
		"a record, and a kind that it names is forbidden": {func(s *scene) {
			ended(s)
			s.x(paper.Gadget).In(s.web)
			s.Fail(paper.Gadget, paper.ErrForbidden)
		}, StateUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			test.build(s)
			if got := s.inventory(t, Operation{}); got.State() != test.want {
				t.Errorf("got state %d, want %d; objects %v, blind %v", got.State(), test.want, got.Objects, got.Blind)
			}
		})
	}
}

func TestOtherManager(t *testing.T) {
	const aks = "kubernetes.azure.com/managedby"
	for name, test := range map[string]struct {
		build func(s *scene)
		want  string
	}{
		"none":                  {func(s *scene) { s.x(object.Secret).In(s.web) }, ""},
		"a label in the chart":  {func(s *scene) { s.x(object.Service).In(s.web); s.x(object.Secret).Labelled(aks, "aks").In(s.web) }, "AKS"},
		"on every live object":  {func(s *scene) { s.x(object.Secret).In(s.web).Labelled(aks, "aks") }, "AKS"},
		"on one of the objects": {func(s *scene) { s.x(object.Service).In(s.web); s.x(object.Secret).In(s.web).Labelled(aks, "aks") }, ""},
		"on one, with no record": {func(s *scene) {
			s.Remove(s.web.Record)
			s.x(object.Service).In(s.web)
			s.x(object.Secret).In(s.web).Labelled(aks, "aks")
		}, "AKS"},
		"the writer of the record":                  {func(s *scene) { s.web.Record.By("fleetagent") }, "Fleet"},
		"the writer of objects that have no record": {func(s *scene) { s.Remove(s.web.Record); s.x(object.Secret).In(s.web).By("fleetagent") }, "Fleet"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			test.build(s)
			if got := s.inventory(t, Operation{}).OtherManager; got.Manager != test.want {
				t.Errorf("got %+v, want %q", got, test.want)
			}
		})
	}
}

func TestAnOwnerAboveAClaimHasToBeRead(t *testing.T) {
	s := newScene()
	s.x(object.Claim).Under(s.x(object.StatefulSet).Under(s.x(paper.Widget).In(s.web)))
	s.Fail(object.StatefulSet, paper.ErrForbidden)
	s.Fail(paper.Gadget, paper.ErrForbidden)

	got := s.inventory(t, Operation{})

	if len(got.Blind) != 1 || got.Blind[object.StatefulSet] == nil || got.Unseen[paper.Gadget] == nil {
		t.Errorf("blind to %v, and unseen %v", got.Blind, got.Unseen)
	}
}
