package facts

import (
	"errors"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// RBACObject is a role or a binding, of either scope.
type RBACObject struct {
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

// NewRBACObject keeps what the rules use of a role or a binding.
func NewRBACObject(u *unstructured.Unstructured) (RBACObject, error) {
	read, err := cluster.As[struct {
		Rules       []rbacv1.PolicyRule    `json:"rules"`
		Subjects    []rbacv1.Subject       `json:"subjects"`
		RoleRef     rbacv1.RoleRef         `json:"roleRef"`
		Aggregation rbacv1.AggregationRule `json:"aggregationRule"`
	}](u)
	m := cluster.MetaOf(u)
	return RBACObject{
		ref: m.Ref, stock: m.Labels["kubernetes.io/bootstrapping"] == "rbac-defaults", labels: m.Labels,
		rules: read.Rules, subjects: read.Subjects, role: read.RoleRef, aggregates: read.Aggregation.ClusterRoleSelectors,
	}, err
}

// Aggregate fills in the rules of a manifest's aggregated ClusterRoles, as the cluster would.
func Aggregate(objects []RBACObject) {
	for i := range objects {
		for _, part := range objects {
			if objects[i].Aggregates(part.labels) && part.ref.Is(object.ClusterRole) && part.aggregates == nil {
				objects[i].rules = append(objects[i].rules, part.rules...)
			}
		}
	}
}

// RoleRef names a binding's role.
func (o RBACObject) RoleRef() object.Ref {
	if o.role.Kind == object.Role.Kind {
		return object.NewRef(object.Role, o.ref.Namespace, o.role.Name)
	}
	return object.NewRef(object.ClusterRole, "", o.role.Name)
}

// Accounts returns the ServiceAccounts that a binding names one by one.
func (o RBACObject) Accounts() (accounts []object.Ref) {
	for _, subject := range o.subjects {
		if account, ok := (Grant{Binding: o.ref, Subject: subject}).Account(); ok {
			accounts = append(accounts, account)
		}
	}
	return accounts
}

// Ref names the role or the binding.
func (o RBACObject) Ref() object.Ref { return o.ref }

// Rules returns a role's rules, and whether Kubernetes ships it.
func (o RBACObject) Rules() (rules []rbacv1.PolicyRule, stock bool) { return o.rules, o.stock }

// Aggregates reports whether a ClusterRole gets the rules of those that have some labels.
func (o RBACObject) Aggregates(labels map[string]string) bool {
	return slices.ContainsFunc(o.aggregates, func(selector metav1.LabelSelector) bool { return Selects(&selector, labels) })
}

// Policy is a set of roles and bindings.
type Policy struct {
	Roles    map[object.Ref]RBACObject
	Bindings []RBACObject
	// Err is why there may be more.
	Err error
}

// NewPolicy returns the policy of some roles and bindings. The error says why some are missing.
func NewPolicy(objects []RBACObject, err error) Policy {
	p := Policy{Roles: map[object.Ref]RBACObject{}, Err: err}
	for _, o := range objects {
		if o.ref.Is(object.Role, object.ClusterRole) {
			p.Roles[o.ref] = o
		} else if !o.stock { // Those bind the control plane, and system:masters, who can do anything anyway.
			p.Bindings = append(p.Bindings, o)
		}
	}
	return p
}

// PolicyOf returns the cluster's policy or, for a user who may not read that, a namespace's.
func (s *Facts) PolicyOf(fallback string) Policy {
	clusterRoles, err1 := List(s, cluster.Query{Kind: object.ClusterRole}, NewRBACObject)
	clusterBindings, err2 := List(s, cluster.Query{Kind: object.ClusterRoleBinding}, NewRBACObject)
	roles, err3 := Everywhere(s, object.Role, fallback, NewRBACObject)
	bindings, err4 := Everywhere(s, object.RoleBinding, fallback, NewRBACObject)
	err := errors.Join(err1, err2, err3, err4)
	if err == nil {
		fallback = ""
	}
	return snapshot.Derive(s.Snapshot, fallback, func() Policy { return NewPolicy(slices.Concat(clusterRoles, clusterBindings, roles, bindings), err) })
}

// Grant is a subject's right to edit a kind, and so to take a finalizer off it.
type Grant struct {
	Subject       rbacv1.Subject
	Binding, Role object.Ref
	// Specific is whether the role was written for this kind's API, as an operator's is, and not for everything.
	Specific bool
	// Status is whether it also covers the kind's status, which only controllers write.
	Status bool
	// Groups are the API groups in which the role names anything.
	Groups []string
}

// Grants returns every right to edit a kind, in whichever namespace.
func (p Policy) Grants(kind cluster.Kind) []Grant {
	var grants []Grant
	for _, binding := range p.Bindings {
		g := Grant{Binding: binding.ref, Role: binding.RoleRef()}
		role, edits := p.Roles[g.Role], false
		for _, rule := range role.rules {
			g.Groups = append(g.Groups, rule.APIGroups...)
			if !OneOf(rule.Verbs, "update", "patch", "*") || !OneOf(rule.APIGroups, kind.Group, "*") {
				continue
			}
			g.Status = g.Status || OneOf(rule.Resources, kind.Resource+"/status", "*")
			if OneOf(rule.Resources, kind.Resource, "*") {
				// Operators add their kinds to the stock admin and edit roles, which are for people.
				edits, g.Specific = true, g.Specific || !role.stock && slices.Contains(rule.APIGroups, kind.Group)
			}
		}
		for _, subject := range binding.subjects {
			if g.Subject = subject; edits {
				grants = append(grants, g)
			}
		}
	}
	return grants
}

// Allows reports whether any role lets a ServiceAccount do something to objects of a kind in a namespace.
func (p Policy) Allows(account object.Ref, verb string, kind cluster.Kind, namespace string) bool {
	allows := func(rule rbacv1.PolicyRule) bool {
		return OneOf(rule.Verbs, verb, "*") && OneOf(rule.APIGroups, kind.Group, "*") && OneOf(rule.Resources, kind.Resource, "*")
	}
	return slices.ContainsFunc(p.Bindings, func(binding RBACObject) bool {
		return slices.ContainsFunc(p.Roles[binding.RoleRef()].rules, allows) && slices.ContainsFunc(binding.subjects, func(subject rbacv1.Subject) bool {
			g := Grant{Binding: binding.ref, Subject: subject}
			return g.IsFor(account) && g.Reaches(namespace)
		})
	})
}

// Reaches reports whether the grant holds for objects of a namespace, which is empty for cluster-scoped ones.
func (g Grant) Reaches(namespace string) bool {
	return g.Binding.Namespace == "" || g.Binding.Namespace == namespace
}

// Account returns the one ServiceAccount that the grant is to, if it is to one.
func (g Grant) Account() (object.Ref, bool) {
	namespace, name := g.Subject.Namespace, g.Subject.Name
	if namespace == "" {
		namespace = g.Binding.Namespace
	}
	ok := g.Subject.Kind == rbacv1.ServiceAccountKind
	if user, isAccount := strings.CutPrefix(name, "system:serviceaccount:"); isAccount && g.Subject.Kind == rbacv1.UserKind {
		namespace, name, ok = strings.Cut(user, ":")
	}
	return object.NewRef(object.ServiceAccount, namespace, name), ok
}

// IsFor reports whether a ServiceAccount has the grant.
func (g Grant) IsFor(account object.Ref) bool {
	if own, ok := g.Account(); ok {
		return own == account
	}
	return g.Subject.Kind == rbacv1.GroupKind &&
		slices.Contains([]string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + account.Namespace}, g.Subject.Name)
}

// OneOf reports whether a list of a rule has a value, or a wildcard.
func OneOf[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}

// Selects reports whether a selector matches some labels.
func Selects(selector *metav1.LabelSelector, set labels.Set) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err != nil || parsed.Matches(set)
}
