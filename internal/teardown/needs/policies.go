package needs

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

type policyBinding struct {
	object.Meta
	policy string
	param  *admissionregistrationv1.ParamRef
}

// newPolicyBinding also reads a mutating policy's binding, which has the same fields.
func newPolicyBinding(u *unstructured.Unstructured) (policyBinding, error) {
	read, err := cluster.As[admissionregistrationv1.ValidatingAdmissionPolicyBinding](u)
	return policyBinding{cluster.MetaOf(u), read.Spec.PolicyName, read.Spec.ParamRef}, err
}

type policy struct {
	Spec struct {
		ParamKind admissionregistrationv1.ParamKind `json:"paramKind"`
	} `json:"spec"`
}

// parameters finds the bindings of admission policies whose parameter is deleted. Without it, a binding can deny every
// request that it covers.
func (f *finder) parameters() {
	for _, kind := range []schema.GroupKind{object.ValidatingBinding, object.MutatingBinding} {
		bindings, err := observe.Whole(f.s, snapshot.Scope{Kind: kind}, newPolicyBinding)
		f.unread(kind, err)
		for _, binding := range bindings {
			if binding.param != nil {
				f.parametersOf(binding, schema.GroupKind{Group: kind.Group, Kind: strings.TrimSuffix(kind.Kind, "Binding")})
			}
		}
	}
}

func (f *finder) parametersOf(binding policyBinding, policyKind schema.GroupKind) {
	param := binding.param
	selects := func(m *object.Meta) bool {
		return (param.Namespace == "" || param.Namespace == m.Namespace) && (param.Name == m.Name || param.Name == "" && facts.Selects(param.Selector, m.Labels))
	}
	candidates := f.c.Where(func(item *cascade.Item) bool { return selects(item.Meta) })
	if len(candidates) == 0 {
		return
	}
	read, err := snapshot.Get[policy](f.s, object.NewRef(policyKind, "", binding.policy))
	f.unread(policyKind, err)
	kind := schema.FromAPIVersionAndKind(read.Spec.ParamKind.APIVersion, read.Spec.ParamKind.Kind).GroupKind()
	n := Need{Providers: slices.DeleteFunc(candidates, func(item *cascade.Item) bool { return !item.Is(kind) })}
	if len(n.Providers) == 0 {
		return
	}
	n.What, n.Loss = "the policy parameter "+n.Providers[0].Ref.String(), "Each request that they cover is denied afterwards, and that can stall this teardown."
	// With no namespace of its own, a binding reads the parameter in that of each request.
	matters := func(item *cascade.Item) bool { return param.Namespace != "" || f.c.Namespaces[item.Namespace] == nil }
	other := func(m *object.Meta) bool {
		return selects(m) && m.Namespace == n.Providers[0].Namespace && f.c.Item(m.UID) == nil
	}
	allows := param.ParameterNotFoundAction != nil && *param.ParameterNotFoundAction == admissionregistrationv1.AllowAction
	if allows || !slices.ContainsFunc(n.Providers, matters) || slices.ContainsFunc(f.s.OfKind(kind), other) {
		n.Strength = Likely
	}
	f.add(n, &binding.Meta)
}
