package needs

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// credentials makes an owner need what its manager acts with.
func (f *finder) credentials() {
	for _, u := range f.c.Units {
		if o := u.Owner; o != nil {
			f.order(Likely, f.c.Item(o.UID), object.NewRef(object.ServiceAccount, o.Namespace, o.ServiceAccount), object.NewRef(object.Secret, o.Namespace, o.KubeConfig.Name))
			f.order(Preferred, f.c.Item(o.UID), o.Sync.Needs...)
		}
	}
}

// configuration makes a workload need its account, its rights, its Secrets and its ConfigMaps.
func (f *finder) configuration() {
	for _, w := range f.workloads {
		f.order(Preferred, w.Item, slices.Concat(w.Config, w.bindings, w.roles, []object.Ref{object.NewRef(object.ServiceAccount, w.Namespace, w.Account)})...)
	}
}

// aggregation puts a ClusterRole before those that it aggregates. Kubernetes fills it by server-side apply whenever one
// of them changes, so if they were deleted together it could make the role again, without marks.
func (f *finder) aggregation() {
	roles := f.byKind[object.ClusterRole]
	for _, item := range roles {
		if item.WrittenBy("clusterrole-aggregation-controller") || item.Entry != nil && bytes.Contains(item.Entry.JSON, []byte(`"aggregationRule":{`)) {
			role, _ := observe.One(f.s, item.Ref, facts.NewRBACObject) // One that cannot be read aggregates nothing.
			parts := slices.DeleteFunc(slices.Clone(roles), func(part *cascade.Item) bool { return !role.Aggregates(part.Labels) })
			f.add(Need{Strength: Preferred, Providers: parts}, item.Meta)
		}
	}
}

// paths makes a workload need a held object that it names as a file, or under a key of that kind. Its operator may keep
// the finalizer for as long as a Pod uses it.
func (f *finder) paths() {
	byName := map[string][]*cascade.Item{}
	for _, item := range f.c.Items {
		if held(item.Meta) && !item.IsWorkload() && !item.Is(object.Namespace, object.Volume) && !owners.Is(item.Ref) {
			byName[item.Name] = append(byName[item.Name], item)
		}
	}
	for _, w := range f.workloads {
		n := Need{Strength: Likely}
		for _, text := range w.Texts {
			file := path.Base(text.Value[strings.LastIndex(text.Value, "=")+1:])
			for _, name := range slices.Compact([]string{file, strings.TrimSuffix(file, path.Ext(file))}) {
				for _, item := range byName[name] {
					if w.names(text, item) && !f.couldServe(w, item) {
						n.Providers = append(n.Providers, item)
					}
				}
			}
		}
		f.add(n, w.Meta)
	}
}

// names is given a text that ends in an object's name. A chart gives many things one name, so that alone says nothing.
func (w *workload) names(text observe.Text, item *cascade.Item) bool {
	switch {
	case text.Key == "image" || text.Key == "mountpath" || item.Namespace != "" && item.Namespace != w.Namespace && !strings.Contains(text.Value, item.Namespace+"/"):
		return false
	case strings.Contains(text.Key, strings.ToLower(item.Kind)) || strings.Contains(text.Key, "profile") || strings.Contains(text.Value, "/"+item.Namespace+"/"+item.Name):
		return true
	case !item.IsCustom():
		return slices.Contains(w.Config, item.Ref)
	}
	return strings.Contains(text.Value, "/") && !strings.Contains(text.Value, "://") && item.Name != w.Name
}

// couldServe reports whether a workload could be the controller behind an object's finalizer.
func (f *finder) couldServe(w *workload, item *cascade.Item) bool {
	kind, _ := f.s.APIs.Kind(item.GroupKind())
	unknown := !f.rightsKnown && w.Account != "default"
	return unknown || slices.Contains(f.operated[w], item.Group) || w.may(false, kind.Group, kind.Resource, edits...).covers(item.Namespace)
}

// references makes a custom resource need what it names, for its cleanup. With no finalizer anywhere, the order is moot.
func (f *finder) references() {
	referrers := f.c.Where(func(item *cascade.Item) bool {
		return (item.IsCustom() || held(item.Meta)) && !item.Is(object.Secret, object.ConfigMap, object.Namespace, object.CRD, object.Pod) &&
			!owners.Is(item.Ref) && item.Reason != cascade.AsBelonging && !data.IsVolumeOrClaim(item.Meta)
	})
	if len(f.c.Items) < 2 || !slices.ContainsFunc(f.c.Items, func(item *cascade.Item) bool { return held(item.Meta) && !owners.Is(item.Ref) }) {
		return
	}
	names, byName := f.nameable()
	scopes := snapshot.Scopes{}
	for _, item := range referrers {
		scopes.Add(item.Ref)
	}
	mentions := map[types.UID][]observe.Mention{}
	for _, scope := range f.s.Fewest(scopes) {
		// A user who may not list a kind has read its objects one by one, and does without.
		if f.s.Blind(scope) == nil {
			found, err := observe.Mentions(f.s, scope, names)
			maps.Copy(mentions, found)
			f.unread(scope.Kind, err)
		}
	}
	for _, from := range referrers {
		for _, m := range mentions[from.UID] {
			for _, to := range byName[m.Name] {
				if strength, refers := refersTo(m, from, to); refers {
					f.add(Need{Strength: strength, Providers: []*cascade.Item{to}}, from.Meta)
				}
			}
		}
	}
}

func refersTo(m observe.Mention, from, to *cascade.Item) (Strength, bool) {
	switch {
	case from == to, to.Namespace != "" && to.Namespace != cmp.Or(m.Namespace, from.Namespace, to.Namespace), m.Kind != "" && m.Kind != to.Kind:
		return Possible, false
	case m.Kind != "" || strings.Contains(m.Field, strings.ToLower(to.Kind)):
		return Likely, true
	}
	// A chart gives many objects one name, and an object often repeats its own.
	return Possible, m.Name != from.Name || strings.Contains(m.Field, "ref")
}

// nameable returns the items that another object can refer to, by their names.
func (f *finder) nameable() (names map[string]bool, byName map[string][]*cascade.Item) {
	names, byName = map[string]bool{}, map[string][]*cascade.Item{}
	for _, item := range f.c.Items {
		if !item.Derived() && item.Reason != cascade.AsOwner && !item.Is(object.Namespace, object.CRD) {
			names[item.Name], byName[item.Name] = true, append(byName[item.Name], item)
		}
	}
	return names, byName
}

// sharedResources finds the users of a cluster-scoped custom resource, such as a ClusterIssuer: the resources of its API
// group that stay, and name it with its kind.
func (f *finder) sharedResources() {
	groups := map[string]bool{}
	for _, item := range f.c.Items {
		groups[item.Group] = groups[item.Group] || item.IsCustom() && item.Namespace == "" && item.Parent == nil
	}
	var names map[string]bool
	var byName map[string][]*cascade.Item
	for _, kind := range f.s.APIs.Stored() {
		if !groups[kind.Group] || f.emptied(kind.GroupKind) {
			continue
		}
		scope := snapshot.Scope{Kind: kind.GroupKind}
		f.unread(kind.GroupKind, f.s.ListOne(scope))
		staying := slices.DeleteFunc(slices.Clone(f.s.OfKind(kind.GroupKind)), func(m *object.Meta) bool { return f.c.Item(m.UID) != nil })
		if len(staying) == 0 {
			continue
		}
		if names == nil {
			names, byName = f.nameable()
		}
		mentions, err := observe.Mentions(f.s, scope, names)
		f.unread(kind.GroupKind, err)
		for _, user := range staying {
			for _, m := range mentions[user.UID] {
				for _, to := range byName[m.Name] {
					if named := m.Kind == to.Kind || m.Kind == "" && strings.Contains(m.Field, strings.ToLower(to.Kind)); named && to.Namespace == "" && to.Group == kind.Group {
						f.add(Need{Providers: []*cascade.Item{to}, What: to.Ref.String(), Loss: "Their controller can no longer update them, and may not be able to clean up after them."}, user)
					}
				}
			}
		}
	}
}
