package needs

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// workload is one that is deleted, and that no other workload has made.
type workload struct {
	*cascade.Item
	observe.Template
	// bindings and roles give it its rights.
	bindings, roles []object.Ref
	rights          []right
}

type right struct {
	rbacv1.PolicyRule
	// namespace is empty if it holds in all. Stock is whether it is from one of Kubernetes' own roles.
	namespace string
	stock     bool
}

// reach is where a workload may do something. The empty name stands for the whole cluster.
type reach []string

func (r reach) covers(namespace string) bool {
	return slices.Contains(r, "") || slices.Contains(r, namespace)
}

var edits = []string{"update", "patch"}

// may returns where a workload may do one of some things to a resource. If specifically is set, only a role counts that
// was written for that API, as a controller's is.
func (w *workload) may(specifically bool, group, resource string, verbs ...string) (where reach) {
	for _, r := range w.rights {
		inGroup := slices.Contains(r.APIGroups, group) && (!specifically || !r.stock) || !specifically && slices.Contains(r.APIGroups, "*")
		if inGroup && len(r.ResourceNames) == 0 && facts.OneOf(r.Resources, resource, "*") && (facts.OneOf(r.Verbs, verbs...) || slices.Contains(r.Verbs, "*")) {
			where = append(where, r.namespace)
		}
	}
	return where
}

// isOf reports whether a workload's image is named for the project of an API group or a controller.
func (w *workload) isOf(name string) bool {
	return slices.ContainsFunc(w.Programs, func(program string) bool { return contains(program, project(name)) })
}

// generic are names that the programs of many projects have.
var generic = []string{"manager", "controller", "operator", "controller-manager", "main", "app", "server"}

// isCalled reports whether a name, such as a field manager's, is the workload's own or its image's.
func (w *workload) isCalled(name string) bool {
	return !slices.Contains(generic, name) && (w.Name == name || slices.Contains(w.Programs, name))
}

func itemsOf(workloads []*workload) []*cascade.Item {
	items := make([]*cascade.Item, len(workloads))
	for i, w := range workloads {
		items[i] = w.Item
	}
	return items
}

func (f *finder) controllersWhere(match func(*workload) bool) (found []*workload) {
	for _, w := range f.controllers {
		if match(w) {
			found = append(found, w)
		}
	}
	return found
}

// Templates returns the template of each workload of a cascade that no other workload has made, and the lists that failed.
func Templates(s *snapshot.Snapshot, c *cascade.Cascade) (map[*cascade.Item]observe.Template, map[schema.GroupKind]error) {
	templates, scopes, failed := map[*cascade.Item]observe.Template{}, snapshot.Scopes{}, map[schema.GroupKind]error{}
	for _, item := range c.Items {
		switch {
		case !item.IsWorkload() || observe.MadeByWorkload(item.Meta):
		case item.Entry != nil && len(item.Entry.JSON) > 0:
			templates[item] = observe.RecordedTemplate(s, item.Meta, item.Entry.JSON)
		default:
			scopes.Add(item.Ref)
		}
	}
	for _, scope := range s.Fewest(scopes) {
		found, err := observe.Templates(s, scope)
		if err != nil {
			failed[scope.Kind] = err
		}
		for uid, template := range found {
			if item := c.Item(uid); item != nil {
				templates[item] = template
			}
		}
	}
	return templates, failed
}

func (f *finder) readWorkloads() {
	templates, failed := Templates(f.s, f.c)
	for kind, err := range failed {
		f.unread(kind, err)
	}
	for _, item := range f.c.Items {
		if template, ok := templates[item]; ok {
			w := &workload{Item: item, Template: template}
			if f.workloads = append(f.workloads, w); !item.Is(object.Job, object.CronJob) && !item.IsHook() {
				f.controllers = append(f.controllers, w)
			}
		}
	}
	if len(f.controllers)+len(failed) > 0 {
		f.readRights()
	}
}

// readRights reads the bindings, and then only the roles that are bound to a controller's account.
func (f *finder) readRights() {
	byAccount := map[object.Ref][]*workload{}
	for _, w := range f.controllers {
		account := object.NewRef(object.ServiceAccount, w.Namespace, w.Account)
		byAccount[account] = append(byAccount[account], w)
	}
	f.rightsKnown = true
	note := func(kind schema.GroupKind, err error) {
		f.unread(kind, err)
		f.rightsKnown = f.rightsKnown && (err == nil || cluster.Absent(err))
	}
	for _, kind := range []schema.GroupKind{object.ClusterRoleBinding, object.RoleBinding} {
		bindings, err := observe.Whole(f.s, snapshot.Scope{Kind: kind}, facts.NewRBACObject)
		if note(kind, err); apierrors.IsForbidden(err) {
			for _, item := range f.byKind[kind] {
				binding, _ := observe.One(f.s, item.Ref, facts.NewRBACObject) // The rights are unknown in any case.
				bindings = append(bindings, binding)
			}
		}
		for _, binding := range bindings {
			for _, account := range binding.Accounts() {
				for _, w := range byAccount[account] {
					role, err := observe.One(f.s, binding.RoleRef(), facts.NewRBACObject)
					note(binding.RoleRef().GroupKind(), err)
					w.bindings, w.roles = append(w.bindings, binding.Ref()), append(w.roles, binding.RoleRef())
					rules, stock := role.Rules()
					for _, rule := range rules {
						w.rights = append(w.rights, right{rule, binding.Ref().Namespace, stock})
					}
				}
			}
		}
	}
}
