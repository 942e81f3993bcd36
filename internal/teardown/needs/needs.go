package needs

import (
	"cmp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// Strength says how good the evidence for a need is, and so what follows from it.
type Strength int

// The strengths. Each also has the effects of those below it.
const (
	// Sure counts a user that stays as still using the target.
	Sure Strength = iota
	// Likely deletes a user before its own stage, if its provider would be deleted first.
	Likely
	// Preferred orders their units.
	Preferred
	// Possible orders two objects that are in one stage.
	Possible
)

// Need says that each of some users needs each of some providers.
type Need struct {
	Strength Strength
	// Users that are deleted too are items. Staying are the others, and only a sure need has any.
	Users     []*cascade.Item
	Staying   []*object.Meta
	Providers []*cascade.Item
	// What names the providers in a sentence. Loss says, in a whole sentence, what becomes of a user without them.
	What, Loss string
}

// Unlisted is a kind that could not be read, and that may hold users of a provider, or show what is one.
type Unlisted struct {
	What string
	Kind schema.GroupKind
	Err  error
}

// Relation is all that needs something in a cascade.
type Relation struct {
	// Needs are in order of their strength, and then of the table. Where they form a cycle, the later one gives way.
	Needs    []Need
	Unlisted []Unlisted
	// Attachments are VolumeAttachments that a driver removes once the Pods are gone. They are waited for, and are in
	// needs as if they were items.
	Attachments []*cascade.Item
}

// table has a row for each way in which one object can need another.
var table = []func(*finder){
	(*finder).mounts,
	(*finder).parameters,
	(*finder).backends,
	(*finder).operators,
	(*finder).managers,
	(*finder).finalizers,
	(*finder).classes,
	(*finder).storage,
	(*finder).loadBalancers,
	(*finder).converters,
	(*finder).aggregatedAPIs,
	(*finder).sharedResources,
	(*finder).credentials,
	(*finder).definitions,
	(*finder).heldPods,
	(*finder).paths,
	(*finder).references,
	(*finder).configuration,
	(*finder).aggregation,
}

// Of returns the relation of a cascade that is complete. While the snapshot has reads pending, it is only a part of it.
func Of(s *snapshot.Snapshot, c *cascade.Cascade) Relation {
	f := &finder{s: s, c: c, byKind: map[schema.GroupKind][]*cascade.Item{}, operated: map[*workload][]string{}}
	for _, item := range c.Items {
		f.byKind[item.GroupKind()] = append(f.byKind[item.GroupKind()], item)
	}
	f.readWorkloads()
	for _, row := range table {
		row(f)
	}
	slices.SortStableFunc(f.Needs, func(a, b Need) int { return cmp.Compare(a.Strength, b.Strength) })
	return f.Relation
}

// finder holds one call of [Of].
type finder struct {
	Relation
	s      *snapshot.Snapshot
	c      *cascade.Cascade
	byKind map[schema.GroupKind][]*cascade.Item
	// workloads are those that are deleted. Controllers are those of them that keep running, and so can provide.
	workloads, controllers []*workload
	// rightsKnown is whether all bindings and roles could be read.
	rightsKnown bool
	// operated are the API groups whose operator a workload surely is.
	operated map[*workload][]string
}

// add sorts some users into those that are deleted and those that stay.
func (f *finder) add(n Need, users ...*object.Meta) {
	// What is being deleted already is past deciding on.
	decidable := n.Strength == Sure && slices.ContainsFunc(n.Providers, func(p *cascade.Item) bool { return !p.Terminating() })
	for _, m := range users {
		if item := f.c.Item(m.UID); item != nil {
			n.Users = append(n.Users, item)
		} else if decidable {
			n.Staying = append(n.Staying, m)
		}
	}
	if len(n.Providers) > 0 && len(n.Users)+len(n.Staying) > 0 {
		f.Needs = append(f.Needs, n)
	}
}

// order is add for one item that needs some objects, of which any may be in the cascade.
func (f *finder) order(strength Strength, user *cascade.Item, providers ...object.Ref) {
	n := Need{Strength: strength}
	for _, ref := range providers {
		if item := f.c.At(ref); item != nil {
			n.Providers = append(n.Providers, item)
		}
	}
	f.add(n, user.Meta)
}

// unlisted notes that the users of a provider are not known.
func (f *finder) unlisted(what string, kind schema.GroupKind, err error) {
	if err != nil && !cluster.Absent(err) {
		f.Unlisted = append(f.Unlisted, Unlisted{what, kind, err})
	}
}

// unread is unlisted for a read that shows whether something is a provider at all. A user who may not make it is a
// tenant, who has to be able to delete a release all the same.
func (f *finder) unread(kind schema.GroupKind, err error) {
	if !apierrors.IsForbidden(err) {
		f.unlisted("the target", kind, err)
	}
}

// naming returns the objects of some kinds, in any namespace, that name something in a field.
func (f *finder) naming(what string, field observe.Field, match func(name string) bool, kinds ...schema.GroupKind) (users []*object.Meta) {
	for _, kind := range kinds {
		found, err := observe.Namings(f.s, snapshot.Scope{Kind: kind}, field)
		f.unlisted(what, kind, err)
		for _, o := range found {
			// The workload stands for the Pods that it makes.
			if slices.ContainsFunc(o.Names, match) && (!o.IsWorkload() || !observe.MadeByWorkload(o.Meta) || !f.hasListedOwner(o.Meta, field, match)) {
				users = append(users, o.Meta)
			}
		}
	}
	return users
}

// hasListedOwner reports whether the workload that made an object names the same. A webhook can add to a Pod alone.
func (f *finder) hasListedOwner(m *object.Meta, field observe.Field, match func(string) bool) bool {
	for _, owner := range snapshot.Ancestry(f.s.APIs, m, m.Owners[0]) {
		type key struct {
			schema.GroupKind
			observe.Field
		}
		byName := snapshot.Derive(f.s, key{owner.GroupKind(), field}, func() map[object.Ref][]string {
			index := map[object.Ref][]string{}
			if slices.Contains(podMakers, owner.GroupKind()) {
				found, _ := observe.Namings(f.s, snapshot.Scope{Kind: owner.GroupKind()}, field) // The caller lists it too.
				for _, o := range found {
					index[o.Ref] = o.Names
				}
			}
			return index
		})
		if slices.ContainsFunc(byName[owner], match) {
			return true
		}
	}
	return false
}

var podMakers = []schema.GroupKind{object.Deployment, object.StatefulSet, object.DaemonSet, object.CronJob, object.Job, object.Pod}

func is(name string) func(string) bool {
	return func(other string) bool { return other == name }
}

func held(m *object.Meta) bool {
	return len(m.Finalizers) > 0 && len(m.OutsideFinalizers()) > 0
}

// project returns the word in an API group or a controller's name that names its project, such as keda in keda.sh.
func project(name string) string {
	domain, _, _ := strings.Cut(name, "/")
	word, _, _ := strings.Cut(object.ProjectDomain(domain), ".")
	if len(word) < 4 {
		return ""
	}
	return word
}

func contains(text, word string) bool {
	return word != "" && strings.Contains(text, word)
}
