package needs

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// class is a kind of object that others name in order to be served.
type class struct {
	kind  schema.GroupKind
	users []schema.GroupKind
	field observe.Field
	// byDefault is the annotation by which a class also serves the users that name none.
	byDefault string
	// status is the resource that the controller of such a class writes. It is empty if the class has no controller.
	status string
	loss   string
}

const cannotStart = "Their new Pods cannot start afterwards."

var classes = []class{
	{
		object.IngressClass, []schema.GroupKind{object.Ingress}, observe.IngressClassName, "ingressclass.kubernetes.io/is-default-class",
		"ingresses/status", "They take no traffic afterwards, and a load balancer that was made for one is never removed.",
	},
	{
		object.GatewayClass, []schema.GroupKind{object.Gateway}, observe.GatewayClassName, "",
		"gateways/status", "Their routes are not updated afterwards, and a load balancer that was made for one may never be removed.",
	},
	{kind: object.RuntimeClass, users: podMakers, field: observe.RuntimeClassName, loss: cannotStart},
	{kind: object.PriorityClass, users: podMakers, field: observe.PriorityClassName, loss: cannotStart},
}

// classes finds the users of each class that is deleted, or whose controller is.
func (f *finder) classes() {
	for _, row := range classes {
		candidates := f.controllersWhere(func(w *workload) bool {
			return row.status != "" && len(w.may(true, row.kind.Group, row.status, edits...)) > 0
		})
		if len(candidates)+len(f.byKind[row.kind]) == 0 {
			continue
		}
		all, err := observe.Namings(f.s, snapshot.Scope{Kind: row.kind}, observe.ClassController)
		if f.unread(row.kind, err); err != nil {
			for _, item := range f.byKind[row.kind] {
				all = append(all, observe.Naming{Meta: item.Meta, Names: []string{""}})
			}
		}
		for _, live := range all {
			n := Need{What: live.Ref.String(), Loss: row.loss, Providers: itemsOf(f.runners(live, candidates))}
			item := f.c.Item(live.UID)
			if item != nil {
				n.Providers = append([]*cascade.Item{item}, n.Providers...)
			} else if len(n.Providers) == 0 {
				continue
			}
			isDefault := live.Annotations[row.byDefault] == "true"
			users := f.naming(n.What, row.field, func(name string) bool { return name == live.Name || name == "" && isDefault }, row.users...)
			if f.add(n, users...); len(n.Providers) == 1 && row.status != "" {
				f.add(Need{Strength: Likely, Providers: f.beside(item)}, users...)
			}
		}
		// A controller can serve a class that is only a name in its arguments.
		for _, w := range candidates {
			n := Need{Providers: []*cascade.Item{w.Item}, What: "the controller " + w.Ref.String(), Loss: row.loss}
			f.add(n, f.naming(n.What, row.field, func(name string) bool {
				given := slices.ContainsFunc(w.Texts, func(text observe.Text) bool { return strings.HasSuffix(strings.ToLower(text.Value), "class="+name) })
				return name != "" && given && !slices.ContainsFunc(all, func(class observe.Naming) bool { return class.Name == name })
			}, row.users...)...)
		}
	}
}

// runners returns those of some controllers that serve a class: they are in its unit, or name its controller.
func (f *finder) runners(class observe.Naming, candidates []*workload) []*workload {
	item, controller := f.c.Item(class.UID), class.Names[0]
	marks, marked := class.Marks()
	return slices.DeleteFunc(slices.Clone(candidates), func(w *workload) bool {
		if item != nil && item.Unit != nil && item.Unit == w.Unit {
			return false
		}
		// A second install of the same chart has a class of its own, and often the same name for its controller.
		if own, _ := w.Marks(); marked && own != marks && (f.bringsClass(w.Unit) || item == nil && w.Unit == nil) {
			return true
		}
		return !w.Mentions(controller) && !w.isOf(controller) && !w.isCalled(path.Base(controller))
	})
}

// beside returns the controllers in the unit of a class or a driver. They probably serve it, unless they mount a claim.
func (f *finder) beside(item *cascade.Item) []*cascade.Item {
	if item == nil || item.Unit == nil {
		return nil
	}
	return itemsOf(f.controllersWhere(func(w *workload) bool { return w.Unit == item.Unit && len(w.Claims)+len(w.SetClaims) == 0 }))
}

// loadBalancers finds the Services of an implementation of the type LoadBalancer. That writes the status of Services,
// and makes none itself.
func (f *finder) loadBalancers() {
	for _, w := range f.controllers {
		if !w.may(true, "", "services/status", edits...).covers("") || len(w.may(false, "", "services", "create")) > 0 {
			continue
		}
		n := Need{
			Providers: []*cascade.Item{w.Item}, What: "the load balancer controller " + w.Ref.String(),
			Loss: "They may lose their addresses, and a load balancer outside the cluster is never removed.",
		}
		f.add(n, f.naming(n.What, observe.LoadBalancerClass, func(class string) bool {
			domain, _, _ := strings.Cut(class, "/")
			sameDomain := func(group string) bool { return object.ProjectDomain(group) == object.ProjectDomain(domain) }
			inName := func(program string) bool {
				return strings.Contains(class, program) && !slices.Contains(generic, program)
			}
			return class == "" || w.Mentions(class) || w.isOf(class) || slices.ContainsFunc(w.Programs, inName) || slices.ContainsFunc(f.operated[w], sameDomain)
		}, object.Service)...)
	}
}
