package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	sigsyaml "sigs.k8s.io/yaml"
)

// fieldManager owns the fields that Apply and Patch set.
const fieldManager = "harness"

// Apply applies YAML documents on the server side, in order, and waits for each CRD to be established.
func (e *Env) Apply(manifests string) {
	e.T.Helper()
	for _, object := range e.parse(manifests) {
		e.apply(object)
	}
}

// Placed returns YAML documents in which each object that names no namespace, and needs one, has the Env's. A kind that
// is not served yet is taken to need one.
func (e *Env) Placed(manifests string) string {
	e.T.Helper()
	var placed strings.Builder
	for _, object := range e.parse(manifests) {
		mapping, err := e.types.find(e.Client.Discovery(), func(m meta.RESTMapper) (*meta.RESTMapping, error) {
			return m.RESTMapping(object.GroupVersionKind().GroupKind())
		})
		if object.GetNamespace() == "" && (err != nil || mapping.Scope.Name() == meta.RESTScopeNameNamespace) {
			object.SetNamespace(e.Namespace)
		}
		text, err := sigsyaml.Marshal(object.Object)
		e.Check(err)
		placed.WriteString("---\n" + string(text))
	}
	return placed.String()
}

func (e *Env) parse(manifests string) []*unstructured.Unstructured {
	e.T.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		e.Check(err)
		if len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

func (e *Env) apply(object *unstructured.Unstructured) {
	e.T.Helper()
	if namespace := object.GetNamespace(); namespace != "" {
		e = e.In(namespace)
	}
	kind := object.GroupVersionKind()
	var mapping *meta.RESTMapping
	e.Eventually(fmt.Sprintf("the cluster to serve %s", kind), func() bool {
		var err error
		mapping, err = e.types.find(e.Client.Discovery(), func(m meta.RESTMapper) (*meta.RESTMapping, error) {
			return m.RESTMapping(kind.GroupKind(), kind.Version)
		})
		return err == nil
	})
	if _, err := e.client(mapping).Apply(e.Ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: cmp.Or(e.writer, fieldManager), Force: true}); err != nil {
		e.T.Fatalf("applying %s/%s: %v", kind.Kind, object.GetName(), err)
	}
	if kind.Kind == "CustomResourceDefinition" {
		e.AwaitCondition("crd/"+object.GetName(), "Established", "True")
	}
}

// Resource returns a client for a type, in the Env's namespace if it has one.
func (e *Env) Resource(resourceType string) dynamic.ResourceInterface {
	e.T.Helper()
	client, err := e.resource(resourceType)
	e.Check(err)
	return client
}

func (e *Env) resource(resourceType string) (dynamic.ResourceInterface, error) {
	mapping, err := e.types.find(e.Client.Discovery(), func(m meta.RESTMapper) (*meta.RESTMapping, error) {
		kind, err := m.KindFor(schema.ParseGroupResource(strings.ToLower(resourceType)).WithVersion(""))
		if err != nil {
			return nil, err
		}
		return m.RESTMapping(kind.GroupKind(), kind.Version)
	})
	if err != nil {
		return nil, err
	}
	return e.client(mapping), nil
}

func (e *Env) client(mapping *meta.RESTMapping) dynamic.ResourceInterface {
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return e.Dynamic.Resource(mapping.Resource)
	}
	return e.Dynamic.Resource(mapping.Resource).Namespace(e.Namespace)
}

func (e *Env) split(ref string) (resourceType, name string) {
	e.T.Helper()
	resourceType, name, ok := strings.Cut(ref, "/")
	if !ok {
		e.T.Fatalf("%q is not TYPE/NAME", ref)
	}
	return resourceType, name
}

// Find returns the object TYPE/NAME, or nil if it is absent. A type that is not served
// counts as absent only if it has a group, so that a misspelt one cannot pass for gone.
func (e *Env) Find(ref string) *unstructured.Unstructured {
	e.T.Helper()
	resourceType, name := e.split(ref)
	client, err := e.resource(resourceType)
	if meta.IsNoMatchError(err) && strings.Contains(resourceType, ".") {
		return nil
	}
	e.Check(err)
	object, err := client.Get(e.Ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	e.Check(err)
	return object
}

// Get returns the object TYPE/NAME, which must exist.
func (e *Env) Get(ref string) *unstructured.Unstructured {
	e.T.Helper()
	object := e.Find(ref)
	if object == nil {
		e.T.Fatalf("%s does not exist (namespace %s)", ref, e.Namespace)
	}
	return object
}

// Field returns a string in the object TYPE/NAME, which must exist. It is empty if the field does not.
func (e *Env) Field(ref string, path ...string) string {
	e.T.Helper()
	value, _, _ := unstructured.NestedString(e.Get(ref).Object, path...)
	return value
}

// List returns the objects of a type that match a label selector, which may be empty.
func (e *Env) List(resourceType, selector string) []unstructured.Unstructured {
	e.T.Helper()
	list, err := e.Resource(resourceType).List(e.Ctx, metav1.ListOptions{LabelSelector: selector})
	e.Check(err)
	return list.Items
}

// Patch applies a JSON merge patch, written as JSON or YAML, to an object or to its subresource.
func (e *Env) Patch(ref, patch string, subresource ...string) {
	e.T.Helper()
	resourceType, name := e.split(ref)
	body, err := sigsyaml.YAMLToJSON([]byte(patch))
	e.Check(err)
	_, err = e.Resource(resourceType).Patch(e.Ctx, name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: cmp.Or(e.writer, fieldManager)}, subresource...)
	e.Check(err)
}

// Delete deletes objects as kubectl does, without waiting.
func (e *Env) Delete(refs ...string) {
	e.T.Helper()
	for _, ref := range refs {
		resourceType, name := e.split(ref)
		e.Check(e.Resource(resourceType).Delete(e.Ctx, name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	}
}

// A typeCache holds discovery until a lookup misses.
type typeCache struct {
	mu     sync.Mutex
	mapper meta.RESTMapper
}

func (c *typeCache) find(client discovery.DiscoveryInterface, lookup func(meta.RESTMapper) (*meta.RESTMapping, error)) (*meta.RESTMapping, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mapper != nil {
		if mapping, err := lookup(c.mapper); err == nil {
			return mapping, nil
		}
	}
	cached := memory.NewMemCacheClient(client)
	c.mapper = restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	return lookup(c.mapper)
}
