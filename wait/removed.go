package wait

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API server marks the APIServices that it keeps for its own groups and
// for those of CRDs. Any other belongs to an aggregated server.
const (
	managedLabel   = "kube-aggregator.kubernetes.io/automanaged"
	managedBuiltIn = "onstart"
	managedForCRDs = "true"
)

var (
	crds        = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// confirmRemoved returns nil only if nothing can hold objects of the kind.
// Discovery alone cannot show that: a mapper drops a group whose discovery
// failed without a word, and a CRD that serves no version keeps its objects.
// discovered says that discovery still lists the kind, though it answers 404.
func (k *kind) confirmRemoved(ctx context.Context, discovered bool) error {
	if err := k.confirmNoCRD(ctx); err != nil {
		return err
	}
	services, err := k.inGroup(ctx, apiServices)
	if err != nil {
		return fmt.Errorf("its APIServices cannot be checked: %w", err)
	}
	for _, service := range services {
		switch service.GetLabels()[managedLabel] {
		case managedForCRDs:
		case managedBuiltIn:
			if discovered {
				return errors.New("discovery lists it, so the 404 may be a proxy's")
			}
			version, _, _ := strings.Cut(service.GetName(), ".")
			resource, _ := meta.UnsafeGuessKindToResource(k.name.WithVersion(version))
			served, err := k.serves(ctx, resource)
			if err != nil {
				return fmt.Errorf("its group cannot be checked: %w", err)
			}
			if served {
				return fmt.Errorf("%s answers although discovery omits it", resource.GroupResource())
			}
		default:
			return fmt.Errorf("APIService %s, which may be down, could hold its objects", service.GetName())
		}
	}
	return nil
}

func (k *kind) confirmNoCRD(ctx context.Context) error {
	candidates, err := k.inGroup(ctx, crds)
	if err != nil {
		return fmt.Errorf("its CRD cannot be checked: %w", err)
	}
	for _, candidate := range candidates {
		var crd *unstructured.Unstructured
		err := k.read(ctx, func(ctx context.Context) (err error) {
			crd, err = k.Dynamic.Resource(crds).Get(ctx, candidate.GetName(), metav1.GetOptions{})
			return err
		})
		switch {
		case isMissing(err, crds, candidate.GetName()):
		case err != nil:
			return fmt.Errorf("its CRD cannot be checked: %w", err)
		case strings.EqualFold(text(crd.Object, "spec", "names", "kind"), k.name.Kind):
			return fmt.Errorf("its CRD %s exists", candidate.GetName())
		}
	}
	return nil
}

// inGroup lists the CRDs or APIServices of the kind's group. The names of both
// are one word, a dot and the group.
func (k *kind) inGroup(ctx context.Context, resource schema.GroupVersionResource) ([]metav1.Object, error) {
	var matches []metav1.Object
	_, err := source{run: k.run, resource: resource}.list(ctx, "", metav1.ListOptions{}, func(object metav1.Object) {
		if _, group, _ := strings.Cut(object.GetName(), "."); group == k.name.Group {
			matches = append(matches, object)
		}
	})
	return matches, err
}

// misnamed returns an error if the kind is a served one in the wrong case, or a
// built-in one under the wrong group, as in an old manifest's
// extensions/v1beta1. Its objects may well exist.
func (k *kind) misnamed(ctx context.Context, anyGroup bool) error {
	plural, _ := meta.UnsafeGuessKindToResource(k.name.WithVersion(""))
	// No match is the usual answer, and other errors have surfaced already.
	others, _ := meta.ToRESTMapperWithContext(k.Mapper).KindsForWithContext(ctx, schema.GroupVersionResource{Resource: plural.Resource})
	for _, other := range others {
		switch {
		case other.Group == k.name.Group && other.Kind != k.name.Kind && strings.EqualFold(other.Kind, k.name.Kind):
			return fmt.Errorf("the kind is spelt %s, not %s", other.Kind, k.name.Kind)
		case other.Group != k.name.Group && anyGroup:
			return fmt.Errorf("the cluster serves %s in the group %q, not in %q", other.Kind, other.Group, k.name.Group)
		}
	}
	return nil
}

// serves reports whether the API server has a route for the resource.
func (k *kind) serves(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	err := k.read(ctx, func(ctx context.Context) error {
		_, err := k.Metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case apierrors.IsMethodNotSupported(err):
		return true, nil
	}
	return err == nil, err
}
