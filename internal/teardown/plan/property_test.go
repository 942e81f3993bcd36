package plan

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/test/paper"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the planner's property test")
	seedCount = flag.Uint64("seeds", 250, "how many seeds it tries")
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// randomScene has releases, some with owners that depend on each other, and objects that are theirs, another's or
// nobody's, with owner references that may form cycles.
func randomScene(r *rand.Rand) *scene {
	s := &scene{}
	namespaces := []string{"x", "y", "z"}
	for i := range 1 + r.IntN(4) {
		if name := fmt.Sprint("r", i); r.IntN(2) == 0 {
			s.AddOwned("home", name, dependsOn(fmt.Sprint("r", r.IntN(5)), fmt.Sprint("r", r.IntN(5))))
		} else {
			s.AddRelease("home", name)
		}
	}
	things := []*paper.Object{s.AddCRD(widget), s.AddCRD(gadget)}
	if r.IntN(2) == 0 {
		things = append(things, s.runs("x", "operator", "", operatesWidgets))
	}
	for _, name := range namespaces {
		things = append(things, s.Add(object.Namespace, "", name))
	}
	kinds := []schema.GroupKind{object.ConfigMap, object.Service, object.Claim, object.Deployment, object.ClusterRole, object.ValidatingWebhooks, widget, widget, gadget}
	for i := range r.IntN(25) {
		things = append(things, s.Add(pick(r, kinds), pick(r, namespaces), fmt.Sprint("o", i)))
	}
	for _, t := range things {
		switch roll := r.IntN(10); {
		case roll < 4:
			t.In(pick(r, s.Releases))
		case roll == 4:
			t.MarkedFor(object.Marks{Name: "other", Namespace: "home"})
		case roll == 5 && !t.Is(object.Claim):
			s.targets = append(s.targets, t.Ref)
		}
		for range r.IntN(3) {
			// No claim is an owner: keeping it would disown its dependents, which then need a flag of their own.
			owner := pick(r, things)
			if owner != t && (owner.Namespace == "" || owner.Namespace == t.Namespace) && !t.Is(object.CRD, object.Namespace) && !owner.Is(object.Claim) {
				t.Under(owner)
			}
		}
		if r.IntN(4) == 0 && !t.Is(object.CRD, object.Namespace) {
			t.Held()
		}
		if r.IntN(8) == 0 {
			t.Kept()
		}
		if t.IsCustom() {
			t.With("spec: {ref: " + pick(r, things).Name + "}")
		}
	}
	return s
}

// aftermath plays Kubernetes: it returns the step at which each object ceases to exist.
func aftermath(s *scene, plan *Plan) map[types.UID]int {
	goes := map[types.UID]int{}
	detached := func(t *paper.Object) bool {
		return slices.ContainsFunc(plan.Protection.Detach, func(m *object.Meta) bool { return m.UID == t.UID })
	}
	gone := func(match func(*paper.Object) bool) bool {
		return slices.ContainsFunc(s.Objects, func(t *paper.Object) bool { _, ok := goes[t.UID]; return ok && match(t) })
	}
	for at, step := range plan.Steps {
		for _, item := range step.Items {
			if _, ok := goes[item.UID]; !ok && step.Stage != StageDeleteOwners {
				goes[item.UID] = at
			}
		}
		for changed := true; changed; {
			changed = false
			for _, t := range s.Objects {
				orphaned := len(t.Owners) > 0 && !detached(t) && !slices.ContainsFunc(t.Owners, func(o metav1.OwnerReference) bool { _, ok := goes[o.UID]; return !ok })
				contained := gone(func(c *paper.Object) bool {
					return c.Is(object.Namespace) && c.Name == t.Namespace || c.Is(object.CRD) && c.Name == paper.Plural(t.GroupKind())+"."+t.Group
				})
				if _, ok := goes[t.UID]; !ok && (orphaned || contained) {
					goes[t.UID], changed = at, true
				}
			}
		}
	}
	return goes
}

func TestPlannerProperties(t *testing.T) {
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		r := rand.New(rand.NewPCG(seed, 0))
		s, options := randomScene(r), cascade.Options{Data: cascade.DataChoice(r.IntN(3)), KeepGoing: seed%2 == 1}
		plan := s.decide(t, options)
		problems := slices.Concat(checkListing(s, plan), checkConsent(s, plan, options), checkOrder(s, plan), checkFlags(t, s, plan, options, r))
		if again := s.decide(t, options); outline(again) != outline(plan) {
			problems = append(problems, "a second decision differs: "+outline(again))
		}
		if len(problems) > 0 {
			t.Errorf("replay with -seed=%d -seeds=1\n%s\nplan: %s\n%s", seed, strings.Join(problems, "\n"), outline(plan), fmt.Sprint(s, "targets: ", s.targets))
			if failures++; failures == 3 {
				return
			}
		}
	}
}

// checkListing holds that the plan shows exactly what goes, each object once.
func checkListing(s *scene, plan *Plan) (problems []string) {
	goes, listed := aftermath(s, plan), removed(plan)
	for _, t := range s.Objects {
		n := len(slices.DeleteFunc(slices.Clone(listed), func(ref object.Ref) bool { return ref != t.Ref }))
		if _, ok := goes[t.UID]; ok && n != 1 || !ok && n != 0 {
			problems = append(problems, fmt.Sprintf("%s is listed %d times; it goes: %t", t.Ref, n, ok))
		}
	}
	return problems
}

// checkConsent holds that a plan without refusals takes no data, and nothing kept or of another release, unnamed.
func checkConsent(s *scene, plan *Plan, options cascade.Options) (problems []string) {
	if len(plan.Refusals) > 0 {
		return nil
	}
	goes := aftermath(s, plan)
	for _, t := range s.Objects {
		if _, ok := goes[t.UID]; !ok {
			continue
		}
		if t.Is(object.Claim) && (options.Data == cascade.DataUndecided || options.Data == cascade.KeepData && plan.Namespaces[t.Namespace] == nil) {
			problems = append(problems, fmt.Sprintf("the data of %s goes", t.Ref))
		}
		named := slices.Contains(s.targets, t.Ref) || slices.Contains(s.targets, object.NewRef(object.Namespace, "", t.Namespace)) ||
			slices.Contains(s.targets, object.NewRef(object.CRD, "", paper.Plural(t.GroupKind())+"."+t.Group))
		_, marked := t.Marks()
		others := t.MarkedBy(object.Marks{Name: "other", Namespace: "home"})
		if !named && len(t.Owners) == 0 && (object.Keep(t.Annotations) || others || !marked && t.Namespace != "home") {
			problems = append(problems, fmt.Sprintf("%s goes, and nobody named it", t.Ref))
		}
	}
	return problems
}

// checkOrder holds that cleanups keep their operator and their CRD, that history goes last, and that dependsOn is reversed.
func checkOrder(s *scene, plan *Plan) (problems []string) {
	goes, c := aftermath(s, plan), plan.Cascade
	before := func(first, second *object.Meta, strictly bool) {
		// Side by side, the garbage collector may be first. The step that deletes the object itself still ends in time.
		own := slices.IndexFunc(plan.Steps, func(step Step) bool {
			return slices.Contains(slices.Concat(step.Items, step.Along), c.Item(first.UID))
		})
		ordered := follows(plan, goes[second.UID], goes[first.UID]) || own >= 0 && follows(plan, goes[second.UID], own)
		if goes[first.UID] > goes[second.UID] || !ordered || strictly && goes[first.UID] == goes[second.UID] {
			problems = append(problems, fmt.Sprintf("%s does not go before %s", first.Ref, second.Ref))
		}
	}
	for _, item := range c.Items {
		if crd := c.Kinds[item.GroupKind()]; crd != nil {
			before(item.Meta, crd.Meta, true)
			for _, operator := range c.OfKind(object.Deployment) {
				if len(item.Finalizers) > 0 && operator.Reason == cascade.InManifest && operator.Unit == crd.Unit && len(operator.Finalizers)+len(operator.Owners) == 0 {
					before(item.Meta, operator.Meta, true)
				}
			}
		}
		operator := c.At(object.NewRef(object.Deployment, "x", "operator"))
		if operator != nil && item.Is(widget) && item.Parent == nil && len(operator.Owners) == 0 && !operator.HasDependents && !item.HasDependents {
			before(item.Meta, operator.Meta, true)
		}
		// A claim that a stray Pod may be using has to wait for its namespace.
		if item.Reason == cascade.InManifest && (!item.Is(object.Claim) || c.Namespaces[item.Namespace] == nil) {
			before(item.Meta, &item.Unit.Records[0], true)
		}
	}
	// Releases that need each other share their steps.
	cyclic := len(c.Namespaces) > 0 || slices.ContainsFunc(plan.Notes, func(f finding.Finding) bool { return f.ID == DependencyCycle })
	for _, u := range plan.Units {
		for _, other := range plan.Units {
			if u != other && u.Owner != nil && slices.Contains(u.Owner.DependsOn, other.Ref()) {
				before(&u.Records[0], &other.Records[0], !cyclic)
			}
		}
	}
	return problems
}

// checkFlags holds that one refusal names every flag needed.
func checkFlags(t *testing.T, s *scene, plan *Plan, options cascade.Options, r *rand.Rand) []string {
	t.Helper()
	for _, refusal := range plan.Refusals {
		switch given := pick(r, refusal.Flags); given {
		case "--delete-data":
			options.Data = cascade.DeleteData
		case "--keep-data":
			options.Data = cascade.KeepData
		case inUseFlag:
			options.EvenIfInUse = true
		default:
			options.Foreign = strings.Split(strings.TrimPrefix(given, "--delete-foreign="), ",")
		}
	}
	if left := s.decide(t, options).Refusals; len(left) > 0 {
		return []string{fmt.Sprintf("with %+v it still refuses: %s", options, left[0].Summary)}
	}
	return nil
}

// removed returns every object that the plan removes from its own cluster.
func removed(p *Plan) []object.Ref {
	var all []object.Ref
	for _, step := range p.Steps {
		if step.Stage != StageDeleteOwners {
			all = slices.Concat(all, cascade.Refs(step.Items), cascade.Refs(step.Along))
		}
	}
	return all
}

// plant adds an object that is not the release's to delete, in one of the ways in which such objects come about.
func plant(r *rand.Rand, s *scene, u, neighbour *paper.Release, name string) *paper.Object {
	o := s.Add(pick(r, []schema.GroupKind{object.ConfigMap, object.Secret, object.Claim, object.Deployment, widget, object.ClusterRole}), "home", name)
	return pick(r, []func() *paper.Object{
		func() *paper.Object { return o.Labelled(object.InstanceLabel, u.Name) },
		func() *paper.Object { return o.In(neighbour) },
		func() *paper.Object { return o.In(u).MarkedFor(neighbour.Marks) },
		func() *paper.Object { clear(o.In(u).Labels); return o },
		func() *paper.Object { return o.In(u).Labelled("olm.owner", "operator") },
		func() *paper.Object { return o.In(u).Kept() },
		func() *paper.Object {
			return o.Annotated(object.ResourcePolicyAnnotation, pick(r, []string{"keep", "retain", " Keep ", ""})).In(u)
		},
		func() *paper.Object {
			return o.MarkedFor(u.Marks).By(pick(r, []string{"velero", "kubectl-create", "reflector"}))
		},
		func() *paper.Object { return s.Add(object.Secret, "restored", name).MarkedFor(u.Marks) },
		func() *paper.Object { return o.HookOf(u, "pre-install").HookOf(neighbour, "pre-install") },
		func() *paper.Object { o.Created = paper.Now; return o.HookOf(u, "pre-install") },
		func() *paper.Object {
			return o.Under(s.Add(object.Service, "home", name+"-a").In(u)).Under(s.Add(object.Service, "home", name+"-b"))
		},
	})()
}

func TestNoPlanHasWhatWasPlanted(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		r, s := rand.New(rand.NewPCG(seed, 1)), &scene{}
		u, neighbour := s.AddRelease("home", "web"), s.AddRelease("home", "web-staging")
		s.Releases = s.Releases[:1]
		own := []*paper.Object{u.Record, s.Add(object.Deployment, "home", "web").In(u), s.Add(object.Secret, "home", "stray").MarkedFor(u.Marks)}
		own = append(own, s.Add(object.Pod, "home", "pod").Under(own[1]), s.Add(object.Secret, "home", "hook").HookOf(u, "pre-install"))
		var planted []*paper.Object
		for i := range 1 + r.IntN(12) {
			planted = append(planted, plant(r, s, u, neighbour, fmt.Sprint("o", i)))
		}
		r.Shuffle(len(s.Objects), func(i, j int) { s.Objects[i], s.Objects[j] = s.Objects[j], s.Objects[i] })

		plan := s.decide(t, cascade.Options{Data: cascade.DataChoice(r.IntN(3)), Foreign: pick(r, [][]string{nil, {cascade.AnyKind}})})

		deleted := removed(plan)
		for _, o := range slices.Concat(own, planted) {
			if want := slices.Contains(own, o); slices.Contains(deleted, o.Ref) != want || len(plan.Refusals) > 0 {
				t.Fatalf("replay with -seed=%d -seeds=1\n%s is to be deleted: %t\nplan: %s\nrefusals: %v\n%s", seed, o.Ref, want, outline(plan), plan.Refusals, s)
			}
		}
	}
}
