package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// Field is a way in which objects name what they use.
type Field int

// The fields. The name is empty where an object asks for the default.
const (
	IngressClassName Field = iota
	GatewayClassName
	StorageClassName
	RuntimeClassName
	PriorityClassName
	LoadBalancerClass
	// Drivers are those of a Pod's inline volumes.
	Drivers
	// MetricsAPIs are the API groups that an autoscaler reads.
	MetricsAPIs
	// ClassController is the controller or the provisioner of a class.
	ClassController
	// AttachedVolume is the volume of a VolumeAttachment.
	AttachedVolume
)

var metricsAPIs = map[string]string{
	"Resource": "metrics.k8s.io", "ContainerResource": "metrics.k8s.io",
	"Pods": "custom.metrics.k8s.io", "Object": "custom.metrics.k8s.io", "External": "external.metrics.k8s.io",
}

func (f Field) read(u *unstructured.Unstructured) (names []string) {
	o := u.Object
	switch f {
	case IngressClassName:
		return []string{cmp.Or(text(o, "spec", "ingressClassName"), u.GetAnnotations()["kubernetes.io/ingress.class"])}
	case GatewayClassName:
		return stringsAt(o, "spec", "gatewayClassName")
	case StorageClassName:
		if old := u.GetAnnotations()[corev1.BetaStorageClassAnnotation]; old != "" {
			return []string{old}
		}
		return slices.DeleteFunc(stringsAt(o, "spec", "storageClassName"), func(name string) bool { return name == "" })
	case LoadBalancerClass:
		if text(o, "spec", "type") == string(corev1.ServiceTypeLoadBalancer) {
			return []string{text(o, "spec", "loadBalancerClass")}
		}
	case MetricsAPIs:
		for _, source := range stringsAt(o, "spec", "metrics", "type") {
			names = append(names, metricsAPIs[source])
		}
	case ClassController:
		return []string{cmp.Or(text(o, "spec", "controller"), text(o, "spec", "controllerName"), text(o, "provisioner"))}
	case AttachedVolume:
		return stringsAt(o, "spec", "source", "persistentVolumeName")
	default:
		paths := map[Field][]string{
			RuntimeClassName: {"spec", "runtimeClassName"}, PriorityClassName: {"spec", "priorityClassName"}, Drivers: {"spec", "volumes", "csi", "driver"},
		}
		if !finished(u) {
			return slices.DeleteFunc(stringsAt(podOf(u), paths[f]...), func(name string) bool { return name == "" })
		}
	}
	return names
}

// finished reports whether a Pod or a Job will run no more.
func finished(u *unstructured.Unstructured) bool {
	ends := slices.Concat(stringsAt(u.Object, "status", "phase"), stringsAt(u.Object, "status", "conditions", "type"))
	return slices.ContainsFunc(ends, func(end string) bool { return end == "Succeeded" || end == "Failed" || end == "Complete" })
}

// Naming is an object, and what it names in a field.
type Naming struct {
	*object.Meta
	Names []string
}

// Namings returns the objects of a scope that name anything in a field. A kind that is not served has none.
func Namings(s *snapshot.Snapshot, scope snapshot.Scope, field Field) ([]Naming, error) {
	type question struct {
		snapshot.Scope
		Field
	}
	if _, err := s.APIs.Kind(scope.Kind); errors.Is(err, cluster.ErrNotServed) {
		return nil, nil
	}
	return snapshot.Ask(s, question{scope, field}, func(ctx context.Context, c cluster.Reader) ([]Naming, error) {
		return cluster.Collect(ctx, c, cluster.Query{Kind: scope.Kind, Namespace: scope.Namespace}, func(u *unstructured.Unstructured) (Naming, bool, error) {
			names := field.read(u)
			return Naming{new(cluster.MetaOf(u)), names}, len(names) > 0, nil
		})
	})
}

func text(in map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(in, path...)
	return value
}

// stringsAt returns the strings at a path, which may lead through lists.
func stringsAt(value any, path ...string) (found []string) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			found = append(found, stringsAt(element, path...)...)
		}
	case map[string]any:
		if len(path) > 0 {
			return stringsAt(value[path[0]], path[1:]...)
		}
	case string:
		if len(path) == 0 {
			return []string{value}
		}
	}
	return found
}

// Whole returns every object of a scope, as what convert makes of it. A kind that is not served has none.
func Whole[T any](s *snapshot.Snapshot, scope snapshot.Scope, convert func(*unstructured.Unstructured) (T, error)) ([]T, error) {
	if _, err := s.APIs.Kind(scope.Kind); errors.Is(err, cluster.ErrNotServed) {
		return nil, nil
	}
	return snapshot.Ask(s, scope, func(ctx context.Context, c cluster.Reader) ([]T, error) {
		return cluster.Collect(ctx, c, cluster.Query{Kind: scope.Kind, Namespace: scope.Namespace}, func(u *unstructured.Unstructured) (T, bool, error) {
			converted, err := convert(u)
			return converted, true, err
		})
	})
}

// One is [Whole] for one object.
func One[T any](s *snapshot.Snapshot, ref object.Ref, convert func(*unstructured.Unstructured) (T, error)) (T, error) {
	return snapshot.Ask(s, ref, func(ctx context.Context, c cluster.Reader) (converted T, err error) {
		u, err := c.GetObject(ctx, ref)
		if err != nil {
			return converted, err
		}
		return convert(u)
	})
}
