package restore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Target names objects of a backup. Its type need not be served, since its CRD may be in the backup too.
type Target struct {
	Type, Name string
	// Namespace tells namesakes apart.
	Namespace string
}

// saved is an object of the backup, with its metadata.
type saved struct {
	*backup.Object
	meta object.Meta
	// volume is that of a claim.
	volume object.Ref
	// defines is the kind of a CRD's instances, and group that of an APIService.
	defines cluster.Kind
	group   string
	// set is nil unless the object is a StatefulSet.
	set *appsv1.StatefulSet
}

func newSaved(o *backup.Object) *saved {
	u := o.Whole()
	s := &saved{Object: o, meta: cluster.MetaOf(u)}
	switch {
	case o.Is(object.Claim) && text(u, "spec", "volumeName") != "":
		s.volume = object.NewRef(object.Volume, "", text(u, "spec", "volumeName"))
	case o.Is(object.CRD):
		s.defines = cluster.Kind{GroupKind: schema.GroupKind{Group: text(u, "spec", "group"), Kind: text(u, "spec", "names", "kind")}, Resource: text(u, "spec", "names", "plural")}
	case o.Is(object.StatefulSet):
		s.set, _ = cluster.As[*appsv1.StatefulSet](u) // What cannot be decoded has no claims.
	case o.Is(object.APIService):
		s.group = text(u, "spec", "group")
	}
	return s
}

func text(u *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(u.Object, path...)
	return value
}

// units goes by the marks where the backup does not say.
func (s *saved) units() []object.Ref {
	if history.IsRecord(s.meta) {
		return append(slices.Clone(s.Units), object.NewRef(object.Release, s.Namespace, s.meta.Labels["name"]))
	}
	if marks, marked := s.meta.Marks(); marked && len(s.Units) == 0 {
		return []object.Ref{object.NewRef(object.Release, marks.Namespace, marks.Name)}
	}
	return s.Units
}

// selected returns the objects that a request names, with the namespaces, CRDs and volumes that those need.
func selected(apis *cluster.APIs, request Request) ([]*saved, error) {
	all, kinds := make([]*saved, len(request.Objects)), slices.Clone(apis.Kinds())
	for i, o := range request.Objects {
		all[i] = newSaved(o)
		if _, err := apis.Kind(all[i].defines.GroupKind); o.Is(object.CRD) && err != nil {
			kinds = append(kinds, all[i].defines)
		}
	}
	known := cluster.NewAPIs(kinds)
	only, err := reached(known, all, request.Only, "--only")
	except, exceptErr := reached(known, all, request.Except, "--except")
	if err = cmp.Or(err, exceptErr); err != nil {
		return nil, err
	}
	needed := map[object.Ref]bool{}
	for s := range only {
		kind, _ := known.Kind(s.GroupKind()) // What nothing defines needs no CRD of the backup.
		needed[s.volume], needed[object.NewRef(object.Namespace, "", s.Namespace)], needed[object.NewRef(object.CRD, "", kind.FullName())] = true, true, true
	}
	return slices.DeleteFunc(all, func(s *saved) bool { return except[s] || len(request.Only) > 0 && !only[s] && !needed[s.Ref] }), nil
}

// reached returns the objects that some targets name, hold or own. A StatefulSet holds its claims: without them, it
// would make empty ones.
func reached(apis *cluster.APIs, all []*saved, targets []Target, flag string) (map[*saved]bool, error) {
	found, dependents := map[*saved]bool{}, map[types.UID][]*saved{}
	claims := map[string][]*saved{}
	for _, s := range all {
		if s.Is(object.Claim) {
			claims[s.Namespace] = append(claims[s.Namespace], s)
		}
		for _, owner := range s.Owners {
			dependents[owner.UID] = append(dependents[owner.UID], s)
		}
	}
	var add func(*saved)
	add = func(s *saved) {
		if !found[s] {
			found[s] = true
			for _, dependent := range dependents[s.UID] {
				add(dependent)
			}
			if s.set != nil {
				for _, claim := range claims[s.Namespace] {
					if inventory.NamedBy(claim.Ref, s.set) {
						add(claim)
					}
				}
			}
		}
	}
	for _, target := range targets {
		ref, err := find(apis, all, target)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		for _, s := range all {
			if s.Ref == ref || slices.Contains(s.units(), ref) || ref.Is(object.Namespace) && s.Namespace == ref.Name {
				add(s)
			}
		}
	}
	return found, nil
}

func find(apis *cluster.APIs, all []*saved, target Target) (object.Ref, error) {
	kind := cluster.Kind{GroupKind: object.Release}
	if !strings.EqualFold(target.Type, "release") && !strings.EqualFold(target.Type, "releases") {
		var err error
		if kind, err = apis.Resolve(target.Type); err != nil {
			return object.Ref{}, err
		}
	}
	var names []string
	matches := map[string]object.Ref{}
	for _, s := range all {
		for _, ref := range append([]object.Ref{s.Ref}, s.units()...) {
			if !ref.Is(kind.GroupKind) {
				continue
			}
			if names = append(names, ref.Name); ref.Name == target.Name {
				matches[ref.Namespace] = ref
			}
		}
	}
	namespaces := slices.Sorted(maps.Keys(matches))
	switch ref, inNamespace := matches[target.Namespace]; {
	case inNamespace:
		return ref, nil
	case len(matches) == 1:
		return matches[namespaces[0]], nil
	case len(matches) > 1:
		return ref, fmt.Errorf("the backup has a %s %s in each of %s; choose one with -n", kind.Kind, target.Name, finding.Some(namespaces))
	}
	if nearest, ok := object.Nearest(target.Name, names); ok {
		return object.Ref{}, fmt.Errorf("the backup has no %s %s; did you mean %q?", kind.Kind, target.Name, nearest)
	}
	return object.Ref{}, fmt.Errorf("the backup has no %s %s", kind.Kind, target.Name)
}
