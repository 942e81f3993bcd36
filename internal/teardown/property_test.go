package teardown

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
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the planner's property test")
	seedCount = flag.Uint64("seeds", 2000, "how many seeds it tries")
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// randomScene has releases, some with owners that depend on each other, and objects that are theirs, another's or
// nobody's, with owner references that may form cycles.
func randomScene(r *rand.Rand) *scene {
	s := &scene{}
	namespaces := []string{"x", "y", "z"}
	for i := range 1 + r.IntN(4) {
		if name := fmt.Sprint("r", i); r.IntN(2) == 0 {
			s.owned("home", name, fmt.Sprint("r", r.IntN(5)), fmt.Sprint("r", r.IntN(5)))
		} else {
			s.release("home", name)
		}
	}
	things := []*thing{s.crd(widget), s.crd(gadget)}
	for _, name := range namespaces {
		things = append(things, s.add(object.Namespace, "", name))
	}
	kinds := []schema.GroupKind{object.ConfigMap, object.Service, object.Claim, object.Deployment, object.ClusterRole, object.ValidatingWebhooks, widget, widget, gadget}
	for i := range r.IntN(25) {
		things = append(things, s.add(pick(r, kinds), pick(r, namespaces), fmt.Sprint("o", i)))
	}
	for _, t := range things {
		switch roll := r.IntN(10); {
		case roll < 4:
			t.in(pick(r, s.units))
		case roll == 4:
			t.markedBy(object.Marks{Name: "other", Namespace: "home"})
		case roll == 5 && !t.Is(object.Claim):
			s.targets = append(s.targets, t.Ref)
		}
		for range r.IntN(3) {
			// No claim is an owner: keeping it would disown its dependents, which then need a flag of their own.
			owner := pick(r, things)
			if owner != t && (owner.Namespace == "" || owner.Namespace == t.Namespace) && !t.Is(object.CRD, object.Namespace) && !owner.Is(object.Claim) {
				t.under(owner)
			}
		}
		if r.IntN(4) == 0 && !t.Is(object.CRD, object.Namespace) {
			t.held()
		}
		if r.IntN(8) == 0 {
			t.kept()
		}
		s.refer(t, pick(r, things), "spec.ref")
	}
	return s
}

// aftermath plays Kubernetes: it returns the step at which each object ceases to exist.
func aftermath(s *scene, plan *Plan) map[types.UID]int {
	goes := map[types.UID]int{}
	detached := func(t *thing) bool {
		return slices.ContainsFunc(plan.protection.detach, func(m *object.Meta) bool { return m.UID == t.UID })
	}
	gone := func(match func(*thing) bool) bool {
		return slices.ContainsFunc(s.objects, func(t *thing) bool { _, ok := goes[t.UID]; return ok && match(t) })
	}
	for at, step := range plan.Steps {
		for _, item := range step.Items {
			if _, ok := goes[item.UID]; !ok && step.Stage != StageDeleteOwners {
				goes[item.UID] = at
			}
		}
		for changed := true; changed; {
			changed = false
			for _, t := range s.objects {
				orphaned := len(t.Owners) > 0 && !detached(t) && !slices.ContainsFunc(t.Owners, func(o metav1.OwnerReference) bool { _, ok := goes[o.UID]; return !ok })
				contained := gone(func(c *thing) bool {
					return c.Is(object.Namespace) && c.Name == t.Namespace || c.Is(object.CRD) && c.Name == plural(t.GroupKind())+"."+t.Group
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
		s, options := randomScene(r), Options{Data: DataChoice(r.IntN(3))}
		plan := s.decide(options)
		problems := slices.Concat(checkListing(s, plan), checkConsent(s, plan, options), checkOrder(s, plan), checkFlags(s, plan, options, r))
		if again := s.decide(options); outline(again) != outline(plan) {
			problems = append(problems, "a second decision differs: "+outline(again))
		}
		if len(problems) > 0 {
			t.Errorf("replay with -seed=%d -seeds=1\n%s\nplan: %s\n%s", seed, strings.Join(problems, "\n"), outline(plan), s)
			if failures++; failures == 3 {
				return
			}
		}
	}
}

// checkListing holds that the plan shows exactly what goes, each object once.
func checkListing(s *scene, plan *Plan) (problems []string) {
	goes, listed := aftermath(s, plan), removed(plan)
	for _, t := range s.objects {
		n := len(slices.DeleteFunc(slices.Clone(listed), func(ref object.Ref) bool { return ref != t.Ref }))
		if _, ok := goes[t.UID]; ok && n != 1 || !ok && n != 0 {
			problems = append(problems, fmt.Sprintf("%s is listed %d times; it goes: %t", t.Ref, n, ok))
		}
	}
	return problems
}

// checkConsent holds that a plan without refusals takes no data, and nothing kept or of another release, unnamed.
func checkConsent(s *scene, plan *Plan, options Options) (problems []string) {
	if len(plan.Refusals) > 0 {
		return nil
	}
	goes := aftermath(s, plan)
	for _, t := range s.objects {
		if _, ok := goes[t.UID]; !ok {
			continue
		}
		if t.Is(object.Claim) && (options.Data == DataUndecided || options.Data == KeepData && plan.cascade.namespaces[t.Namespace] == nil) {
			problems = append(problems, fmt.Sprintf("the data of %s goes", t.Ref))
		}
		named := slices.Contains(s.targets, t.Ref) || slices.Contains(s.targets, object.NewRef(object.Namespace, "", t.Namespace)) ||
			slices.Contains(s.targets, object.NewRef(object.CRD, "", plural(t.GroupKind())+"."+t.Group))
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
	goes, c := aftermath(s, plan), plan.cascade
	before := func(first, second *object.Meta, strictly bool) {
		if goes[first.UID] > goes[second.UID] || strictly && goes[first.UID] == goes[second.UID] {
			problems = append(problems, fmt.Sprintf("%s does not go before %s", first.Ref, second.Ref))
		}
	}
	for _, item := range c.order {
		if crd := c.kinds[item.GroupKind()]; crd != nil {
			before(item.Meta, crd.Meta, true)
			for _, operator := range c.ofKind(object.Deployment) {
				if len(item.Finalizers) > 0 && operator.Reason == InManifest && operator.unit == crd.unit && len(operator.Finalizers)+len(operator.Owners) == 0 {
					before(item.Meta, operator.Meta, true)
				}
			}
		}
		// A claim that a stray Pod may be using has to wait for its namespace.
		if item.Reason == InManifest && (!item.Is(object.Claim) || c.namespaces[item.Namespace] == nil) {
			before(item.Meta, &item.unit.Release.Records[0].Meta, true)
		}
	}
	// Releases that need each other share their steps.
	cyclic := len(c.namespaces) > 0 || slices.ContainsFunc(plan.Notes, func(f finding.Finding) bool { return f.ID == DependencyCycle })
	for _, u := range s.units {
		for _, other := range s.units {
			if u != other && u.Owner != nil && slices.Contains(u.Owner.DependsOn, other.Ref()) {
				before(&u.Release.Records[0].Meta, &other.Release.Records[0].Meta, !cyclic)
			}
		}
	}
	return problems
}

// checkFlags holds that one refusal names every flag needed.
func checkFlags(s *scene, plan *Plan, options Options, r *rand.Rand) []string {
	for _, refusal := range plan.Refusals {
		switch given := pick(r, refusal.Flags); given {
		case "--delete-data":
			options.Data = DeleteData
		case "--keep-data":
			options.Data = KeepData
		default:
			options.Foreign = strings.Split(strings.TrimPrefix(given, "--delete-foreign="), ",")
		}
	}
	if left := s.decide(options).Refusals; len(left) > 0 {
		return []string{fmt.Sprintf("with %+v it still refuses: %s", options, left[0].Summary)}
	}
	return nil
}

// removed returns every object that the plan removes from its own cluster.
func removed(p *Plan) []object.Ref {
	var all []object.Ref
	for _, step := range p.Steps {
		if step.Stage != StageDeleteOwners {
			all = slices.Concat(all, refs(step.Items), refs(step.Along))
		}
	}
	return all
}
