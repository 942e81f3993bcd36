package diagnose

import (
	"errors"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// rbacObject is a role or a binding, of either scope.
type rbacObject struct {
	ref object.Ref
	// stock is whether Kubernetes ships it.
	stock    bool
	rules    []rbacv1.PolicyRule
	subjects []rbacv1.Subject
	role     rbacv1.RoleRef
	labels   map[string]string
	// aggregates select the ClusterRoles whose rules the cluster copies into this one.
	aggregates []metav1.LabelSelector
}

func newRBACObject(u *unstructured.Unstructured) (rbacObject, error) {
	read, err := cluster.As[struct {
		Rules       []rbacv1.PolicyRule    `json:"rules"`
		Subjects    []rbacv1.Subject       `json:"subjects"`
		RoleRef     rbacv1.RoleRef         `json:"roleRef"`
		Aggregation rbacv1.AggregationRule `json:"aggregationRule"`
	}](u)
	m := cluster.MetaOf(u)
	return rbacObject{
		ref: m.Ref, stock: m.Labels["kubernetes.io/bootstrapping"] == "rbac-defaults", labels: m.Labels,
		rules: read.Rules, subjects: read.Subjects, role: read.RoleRef, aggregates: read.Aggregation.ClusterRoleSelectors,
	}, err
}

// aggregate fills in the rules of a manifest's aggregated ClusterRoles, as the cluster would.
func aggregate(objects []rbacObject) {
	for i := range objects {
		for _, part := range objects {
			selected := slices.ContainsFunc(objects[i].aggregates, func(selector metav1.LabelSelector) bool { return selects(&selector, part.labels) })
			if selected && part.ref.Is(object.ClusterRole) && part.aggregates == nil {
				objects[i].rules = append(objects[i].rules, part.rules...)
			}
		}
	}
}

// roleRef names a binding's role.
func (o rbacObject) roleRef() object.Ref {
	if o.role.Kind == object.Role.Kind {
		return object.NewRef(object.Role, o.ref.Namespace, o.role.Name)
	}
	return object.NewRef(object.ClusterRole, "", o.role.Name)
}

// policy is a set of roles and bindings.
type policy struct {
	roles    map[object.Ref]rbacObject
	bindings []rbacObject
	// err is why there may be more.
	err error
}

func newPolicy(objects []rbacObject, err error) policy {
	p := policy{roles: map[object.Ref]rbacObject{}, err: err}
	for _, o := range objects {
		if o.ref.Is(object.Role, object.ClusterRole) {
			p.roles[o.ref] = o
		} else if !o.stock { // Those bind the control plane, and system:masters, who can do anything anyway.
			p.bindings = append(p.bindings, o)
		}
	}
	return p
}

func (s *Facts) policy(fallback string) policy {
	clusterRoles, err1 := list(s, cluster.Query{Kind: object.ClusterRole}, newRBACObject)
	clusterBindings, err2 := list(s, cluster.Query{Kind: object.ClusterRoleBinding}, newRBACObject)
	roles, err3 := everywhere(s, object.Role, fallback, newRBACObject)
	bindings, err4 := everywhere(s, object.RoleBinding, fallback, newRBACObject)
	err := errors.Join(err1, err2, err3, err4)
	if err == nil {
		fallback = ""
	}
	return snapshot.Derive(s.Snapshot, fallback, func() policy { return newPolicy(slices.Concat(clusterRoles, clusterBindings, roles, bindings), err) })
}

// grant is a subject's right to edit a kind, and so to take a finalizer off it.
type grant struct {
	subject       rbacv1.Subject
	binding, role object.Ref
	// specific is whether the role was written for this kind's API, as an operator's is, and not for everything.
	specific bool
	// status is whether it also covers the kind's status, which only controllers write.
	status bool
	// groups are the API groups in which the role names anything.
	groups []string
}

// grants returns every right to edit a kind, in whichever namespace.
func (p policy) grants(kind cluster.Kind) []grant {
	var grants []grant
	for _, binding := range p.bindings {
		g := grant{binding: binding.ref, role: binding.roleRef()}
		role, edits := p.roles[g.role], false
		for _, rule := range role.rules {
			g.groups = append(g.groups, rule.APIGroups...)
			if !oneOf(rule.Verbs, "update", "patch", "*") || !oneOf(rule.APIGroups, kind.Group, "*") {
				continue
			}
			g.status = g.status || oneOf(rule.Resources, kind.Resource+"/status", "*")
			if oneOf(rule.Resources, kind.Resource, "*") {
				// Operators add their kinds to the stock admin and edit roles, which are for people.
				edits, g.specific = true, g.specific || !role.stock && slices.Contains(rule.APIGroups, kind.Group)
			}
		}
		for _, subject := range binding.subjects {
			if g.subject = subject; edits {
				grants = append(grants, g)
			}
		}
	}
	return grants
}

// reaches reports whether the grant holds for objects of a namespace, which is empty for cluster-scoped ones.
func (g grant) reaches(namespace string) bool {
	return g.binding.Namespace == "" || g.binding.Namespace == namespace
}

// account returns the one ServiceAccount that the grant is to, if it is to one.
func (g grant) account() (object.Ref, bool) {
	namespace, name := g.subject.Namespace, g.subject.Name
	if namespace == "" {
		namespace = g.binding.Namespace
	}
	ok := g.subject.Kind == rbacv1.ServiceAccountKind
	if user, isAccount := strings.CutPrefix(name, "system:serviceaccount:"); isAccount && g.subject.Kind == rbacv1.UserKind {
		namespace, name, ok = strings.Cut(user, ":")
	}
	return object.NewRef(object.ServiceAccount, namespace, name), ok
}

func (g grant) isFor(account object.Ref) bool {
	if own, ok := g.account(); ok {
		return own == account
	}
	return g.subject.Kind == rbacv1.GroupKind &&
		slices.Contains([]string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + account.Namespace}, g.subject.Name)
}
