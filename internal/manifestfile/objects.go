package manifestfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxDepth bounds lists within lists.
const maxDepth = 16

var (
	validAPIVersion = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$`)
	validKind       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
)

// typeMeta is what a typed list, such as a PodList, implies for its items.
type typeMeta struct{ apiVersion, kind string }

// collect adds the objects of one document or list item.
func (r *reader) collect(at Place, value any, implied typeMeta, depth int) error {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		if depth == maxDepth {
			return fmt.Errorf("lists nest past the limit of %d", maxDepth)
		}
		for i, item := range value {
			if err := r.collect(at, item, implied, depth+1); err != nil {
				return fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return nil
	case map[string]any:
		return r.collectMapping(at, &unstructured.Unstructured{Object: value}, implied, depth)
	default:
		return errors.New("not a Kubernetes object: it must be a mapping of keys to values")
	}
}

func (r *reader) collectMapping(at Place, u *unstructured.Unstructured, implied typeMeta, depth int) error {
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		value, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
		if _, isString := value.(string); value != nil && !isString {
			return fmt.Errorf("%s must be a string; quote it", strings.Join(path, "."))
		}
	}
	u.SetAPIVersion(cmp.Or(u.GetAPIVersion(), implied.apiVersion))
	u.SetKind(cmp.Or(u.GetKind(), implied.kind))
	itemKind, isList := strings.CutSuffix(u.GetKind(), "List")
	// A custom kind may end in List too, but its objects have names.
	if !isList || itemKind != "" && u.GetName() != "" {
		return r.add(at, u)
	}
	items, found := u.Object["items"]
	if !found || items != nil && !u.IsList() {
		return errors.New("a list needs a sequence under items")
	}
	if itemKind == "" {
		return r.collect(at, items, typeMeta{}, depth)
	}
	return r.collect(at, items, typeMeta{u.GetAPIVersion(), itemKind}, depth)
}

func (r *reader) add(at Place, u *unstructured.Unstructured) error {
	switch {
	case u.GetKind() == "":
		return errors.New("not a Kubernetes object: it has no kind")
	case !validKind.MatchString(u.GetKind()):
		return errors.New("its kind is not valid")
	case u.GetAPIVersion() == "":
		return errors.New("it has no apiVersion")
	case !validAPIVersion.MatchString(u.GetAPIVersion()):
		return errors.New("its apiVersion is not valid")
	case u.GetName() == "" && u.GetGenerateName() != "" && !r.rendered:
		return errors.New("it has only a generateName, so its name is not known; use the output of kubectl create -o yaml")
	case u.GetName() == "" && u.GetGenerateName() == "":
		return errors.New("it has no metadata.name")
	case !validName(u.GetName()):
		return errors.New("its metadata.name is not valid; look for a placeholder, a typographic quote or an invisible character")
	case u.GetNamespace() != "" && len(validation.IsDNS1123Label(u.GetNamespace())) > 0:
		return errors.New("its metadata.namespace is not valid")
	case len(r.objects) == MaxObjects:
		return fmt.Errorf("the input is past the limit of %d objects%s", MaxObjects, r.inParts())
	}
	r.objects = append(r.objects, Object{u, at})
	return nil
}

// validName is loose, as RBAC's names are. It catches what no object is
// called, and which would therefore pass for deleted: stray invisible
// characters, typographic quotes and unexpanded placeholders.
func validName(name string) bool {
	return name == strings.TrimSpace(name) && name != "." && name != ".." &&
		!strings.ContainsAny(name, "/%${}\ufffd\u2018\u2019\u201c\u201d") &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}
