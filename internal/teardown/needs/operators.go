package needs

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
)

const neverCleanedUp = "Nothing updates them afterwards. One that has a finalizer can never be deleted, and neither can its namespace."

// operators finds the workloads that serve a custom kind. Nothing in Kubernetes says which those are, so it goes by
// their rights, by their names, and by whether their unit brought the CRD.
func (f *finder) operators() {
	brought := map[string][]*cascade.Unit{}
	for _, u := range f.c.Units {
		for _, entry := range u.Entries {
			if entry.Is(object.CRD) {
				brought[entry.Name] = append(brought[entry.Name], u)
			}
		}
	}
	candidates := f.controllersWhere(func(w *workload) bool { return len(w.rights) > 0 })
	for _, kind := range f.s.APIs.Stored() {
		if !object.NewRef(kind.GroupKind, "", "").IsCustom() {
			continue
		}
		bringers := brought[kind.FullName()]
		served := false
		for _, w := range candidates {
			// The Gateway API has many implementations. Its classes say which one serves what.
			if where := w.serves(kind, slices.Contains(bringers, w.Unit)); len(where) > 0 && kind.Group != object.Gateway.Group {
				served, f.operated[w] = true, append(f.operated[w], kind.Group)
				f.add(operator(Sure, w), f.instances(w, kind, where)...)
				f.order(Preferred, w.Item, object.NewRef(object.CRD, "", kind.FullName()))
			} else {
				f.addHeld(Likely, w, kind, w.may(true, kind.Group, kind.Resource, edits...))
			}
		}
		if !served && kind.Group != object.Gateway.Group {
			f.unevidentOperators(kind, bringers, candidates)
		}
	}
}

func operator(strength Strength, w *workload) Need {
	return Need{Strength: strength, Providers: []*cascade.Item{w.Item}, What: "the controller " + w.Ref.String(), Loss: neverCleanedUp}
}

// serves returns where a workload surely is the operator of a kind.
func (w *workload) serves(kind cluster.Kind, brought bool) reach {
	reads := w.may(true, kind.Group, kind.Resource, "watch", "update", "patch")
	if len(reads) > 0 && (brought || w.isOf(kind.Group)) {
		return reads
	}
	// Only a controller writes a status.
	return w.may(true, kind.Group, kind.Resource+"/status", edits...)
}

// unevidentOperators is for a kind whose operator has no role of its own, or is not in the cascade.
func (f *finder) unevidentOperators(kind cluster.Kind, bringers []*cascade.Unit, candidates []*workload) {
	var beside []*workload
	if len(bringers) > 0 {
		beside = f.controllersWhere(func(w *workload) bool { return slices.Contains(bringers, w.Unit) })
	}
	able := slices.DeleteFunc(slices.Clone(beside), func(w *workload) bool { return len(w.may(false, kind.Group, kind.Resource, "watch")) == 0 })
	if len(able) > 0 {
		beside = able
	}
	for _, w := range beside {
		f.operated[w] = append(f.operated[w], kind.Group)
		instances := f.instances(w, kind, reach{""})
		if len(able) == 0 && f.rightsKnown {
			// Many charts ship another project's CRD. With no right to its instances, only a finalizer speaks for a need.
			f.add(operator(Likely, w), instances...)
			instances = slices.DeleteFunc(instances, func(m *object.Meta) bool { return !held(m) })
		}
		f.add(operator(Sure, w), instances...)
	}
	for _, w := range candidates {
		switch where := w.may(false, kind.Group, kind.Resource, edits...); {
		case len(where) == 0 || len(beside) > 0:
		case w.isOf(kind.Group):
			f.add(operator(Sure, w), f.instances(w, kind, where)...)
		case !f.bringsClass(w.Unit):
			f.addHeld(Likely, w, kind, where)
		}
	}
}

// bringsClass reports whether a unit has a class or a driver, which says what its controllers are for.
func (f *finder) bringsClass(u *cascade.Unit) bool {
	classes := slices.Concat(f.byKind[object.StorageClass], f.byKind[object.CSIDriver], f.byKind[object.IngressClass])
	return u != nil && slices.ContainsFunc(classes, func(class *cascade.Item) bool { return class.Unit == u })
}

// addHeld is for a workload that could take a finalizer off the deleted objects of a kind.
func (f *finder) addHeld(strength Strength, w *workload, kind cluster.Kind, where reach) {
	if len(where) == 0 {
		return
	}
	n := operator(strength, w)
	for _, item := range f.byKind[kind.GroupKind] {
		if held(item.Meta) && where.covers(item.Namespace) {
			n.Users = append(n.Users, item)
		}
	}
	f.add(n)
}

func (f *finder) instances(w *workload, kind cluster.Kind, where reach) []*object.Meta {
	found, err := f.within(kind, where)
	if !f.emptied(kind.GroupKind) {
		f.unlisted(operator(Sure, w).What, kind.GroupKind, err)
	}
	return found
}

// emptied reports whether all instances of a kind are deleted, so that none can stay.
func (f *finder) emptied(kind schema.GroupKind) bool {
	return f.c.Kinds[kind] != nil
}

func (f *finder) within(kind cluster.Kind, where reach) (found []*object.Meta, err error) {
	if where.covers("") {
		where = reach{""}
	}
	for _, namespace := range where {
		if kind.Namespaced || namespace == "" {
			err = cmp.Or(err, f.s.ListOne(snapshot.Scope{Kind: kind.GroupKind, Namespace: namespace}))
		}
	}
	return slices.DeleteFunc(slices.Clone(f.s.OfKind(kind.GroupKind)), func(m *object.Meta) bool { return !where.covers(m.Namespace) }), err
}

// managers finds the owners of a manager that is deleted. Its rights say nothing, since it acts as an admin.
func (f *finder) managers() {
	for _, by := range owners.Managers() {
		kind, err := f.s.APIs.Kind(by.Kind())
		if helm, ok := by.(manager.Helm); err != nil || ok && helm.Jobs() != nil {
			continue // That one is part of the server.
		}
		for _, w := range f.controllersWhere(func(w *workload) bool {
			return w.isCalled(by.Controller()) || strings.HasSuffix(w.Name, "-"+by.Controller())
		}) {
			f.add(operator(Sure, w), f.instances(w, kind, w.may(false, kind.Group, kind.Resource, edits...))...)
		}
	}
}

// finalizers finds the objects of any kind whose finalizer a workload serves: it wrote the finalizer, or that is under
// an API group that it operates.
func (f *finder) finalizers() {
	for _, w := range f.controllersWhere(func(w *workload) bool { return len(w.rights) > 0 }) {
		for _, kind := range f.s.APIs.Stored() {
			where := w.may(false, kind.Group, kind.Resource, edits...)
			if len(where) == 0 || slices.Contains(f.operated[w], kind.Group) {
				continue
			}
			specific := w.may(true, kind.Group, kind.Resource, edits...)
			_, _ = f.within(kind, specific) // It is not known to be a provider, so a failure refuses nothing.
			var users []*object.Meta
			for _, m := range f.heldOfKind(kind.GroupKind) {
				if where.covers(m.Namespace) && f.servesFinalizer(w, m, specific.covers(m.Namespace)) {
					users = append(users, m)
				}
			}
			f.add(operator(Sure, w), users...)
		}
	}
}

func (f *finder) heldOfKind(kind schema.GroupKind) []*object.Meta {
	type heldKind schema.GroupKind
	return snapshot.Derive(f.s, heldKind(kind), func() []*object.Meta {
		return slices.DeleteFunc(slices.Clone(f.s.OfKind(kind)), func(m *object.Meta) bool { return !held(m) })
	})
}

func (f *finder) servesFinalizer(w *workload, m *object.Meta, specifically bool) bool {
	wrote := slices.ContainsFunc(m.Writers, func(writer object.Writer) bool { return writer.Finalizers && w.isCalled(writer.Name) })
	return slices.ContainsFunc(m.OutsideFinalizers(), func(finalizer string) bool {
		domain, _, _ := strings.Cut(finalizer, "/")
		ofGroup := func(group string) bool {
			return strings.HasSuffix("."+domain, "."+group) || specifically && object.ProjectDomain(domain) == object.ProjectDomain(group)
		}
		named := specifically && (w.isOf(domain) || w.isCalled(path.Base(finalizer)))
		// unmoor's own finalizer has a way off without its controller.
		return finalizer != hold.Fence && (wrote || named || slices.ContainsFunc(f.operated[w], ofGroup))
	})
}

// definitions makes an instance need its CRD.
func (f *finder) definitions() {
	for _, crd := range f.byKind[object.CRD] {
		f.add(Need{Strength: Likely, Users: f.byKind[crd.Defines], Providers: []*cascade.Item{crd}})
	}
}

// heldPods makes a Pod with a finalizer need the workloads that could serve it.
func (f *finder) heldPods() {
	byRoot := map[*cascade.Item][]*cascade.Item{}
	var roots []*cascade.Item
	for _, pod := range f.byKind[object.Pod] {
		if held(pod.Meta) {
			if byRoot[pod.Root()] == nil {
				roots = append(roots, pod.Root())
			}
			byRoot[pod.Root()] = append(byRoot[pod.Root()], pod)
		}
	}
	for _, root := range roots {
		able := f.controllersWhere(func(w *workload) bool {
			near := w.Namespace == root.Namespace || w.Unit != nil && w.Unit == root.Unit
			return w.may(!near, "", "pods", edits...).covers(byRoot[root][0].Namespace)
		})
		n := Need{Strength: Likely, Users: byRoot[root], Providers: itemsOf(able)}
		if len(able) == 0 {
			n.Strength, n.Providers = Possible, itemsOf(f.controllersWhere(func(w *workload) bool { return byRoot[w.Root()] == nil }))
		}
		f.add(n)
	}
}
