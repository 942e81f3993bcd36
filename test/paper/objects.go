package paper

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Object is one object. Its methods change it, and return it.
type Object struct {
	object.Meta
	// Fields are those besides the metadata.
	Fields map[string]any
	// record is set if the object is a release's record.
	record *Release
}

// Add adds an object, which Helm wrote a minute ago.
func (c *Cluster) Add(kind schema.GroupKind, namespace, name string) *Object {
	if slices.Contains(clusterKinds, kind) {
		namespace = ""
	}
	made := Now.Add(-time.Minute)
	o := &Object{Fields: map[string]any{}, Meta: object.Meta{
		Ref: object.NewRef(kind, namespace, name), UID: types.UID(fmt.Sprintf("%s-%s-%s", kind, namespace, name)), Created: made,
		Labels: map[string]string{}, Annotations: map[string]string{}, Writers: []object.Writer{{Name: "helm", Time: made}},
	}}
	c.Objects = append(c.Objects, o)
	return o
}

// AddCRD adds the definition of a custom kind.
func (c *Cluster) AddCRD(kind schema.GroupKind) *Object {
	return c.Add(object.CRD, "", Plural(kind)+"."+kind.Group).
		With(fmt.Sprintf(`{spec: {group: %s, names: {kind: %s}}, status: {conditions: [{type: Established, status: "True"}]}}`, kind.Group, kind.Kind))
}

// Remove takes objects out of the cluster. A record still names them.
func (c *Cluster) Remove(objects ...*Object) {
	c.Objects = slices.DeleteFunc(c.Objects, func(o *Object) bool { return slices.Contains(objects, o) })
}

// With sets fields, from YAML.
func (o *Object) With(fields string) *Object {
	if err := utilyaml.Unmarshal([]byte(fields), &o.Fields); err != nil {
		panic(err)
	}
	return o
}

// In puts the object in a release's manifest, as it is now, and marks it.
func (o *Object) In(r *Release) *Object {
	if r.Owner != nil {
		o.Labels[object.HelmRelease.Group+"/name"], o.Labels[object.HelmRelease.Group+"/namespace"] = r.Owner.Name, r.Owner.Namespace
	}
	r.Manifest += o.document()
	return o.MarkedFor(r.Marks)
}

// HookOf makes the object one that a release's hook has left.
func (o *Object) HookOf(r *Release, event string) *Object {
	o.Annotations[object.HookAnnotation] = event
	r.Hooks = append(r.Hooks, history.Hook{Name: o.Name, Kind: o.Kind, Events: []string{event}, Manifest: o.document()})
	return o
}

// MarkedFor gives the object a release's marks.
func (o *Object) MarkedFor(marks object.Marks) *Object {
	o.Labels[object.ManagedByLabel], o.Writers[0].Marks = "Helm", true
	o.Annotations[object.ReleaseNameAnnotation], o.Annotations[object.ReleaseNamespaceAnnotation] = marks.Name, marks.Namespace
	return o
}

// By says which program wrote the object.
func (o *Object) By(fieldManager string) *Object {
	o.Writers[0].Name = fieldManager
	return o
}

// Under adds an owner.
func (o *Object) Under(owner *Object) *Object {
	o.Owners = append(o.Owners, metav1.OwnerReference{APIVersion: owner.apiVersion(), Kind: owner.Kind, Name: owner.Name, UID: owner.UID})
	return o
}

// Held adds a finalizer.
func (o *Object) Held() *Object {
	o.Finalizers = []string{"example.com/cleanup"}
	return o
}

// Kept adds Helm's keep policy.
func (o *Object) Kept() *Object {
	return o.Annotated(object.ResourcePolicyAnnotation, "keep")
}

// Annotated adds an annotation.
func (o *Object) Annotated(key, value string) *Object {
	o.Annotations[key] = value
	return o
}

// Labelled adds a label.
func (o *Object) Labelled(key, value string) *Object {
	o.Labels[key] = value
	return o
}

func (o *Object) apiVersion() string {
	return o.GroupKind().WithVersion("v1").GroupVersion().String()
}

func (o *Object) document() string {
	u := o.render()
	u.SetUID("")
	text, err := json.Marshal(u.Object)
	if err != nil {
		panic(err)
	}
	return "---\n" + string(text) + "\n"
}

func (o *Object) render() *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: maps.Clone(o.Fields)}
	if o.record != nil {
		u.Object["data"] = map[string]any{"release": o.record.payload()}
	}
	u.SetAPIVersion(o.apiVersion())
	u.SetKind(o.Kind)
	u.SetNamespace(o.Namespace)
	u.SetName(o.Name)
	u.SetUID(o.UID)
	u.SetLabels(o.Labels)
	u.SetAnnotations(o.Annotations)
	u.SetFinalizers(o.Finalizers)
	u.SetOwnerReferences(o.Owners)
	u.SetCreationTimestamp(metav1.NewTime(o.Created))
	if o.Terminating() {
		u.SetDeletionTimestamp(new(metav1.NewTime(o.Deleted)))
	}
	u.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: o.Writers[0].Name, Time: new(metav1.NewTime(o.Writers[0].Time))}})
	return u
}

// Release is a Helm release of one revision.
type Release struct {
	object.Marks
	Record   *Object
	Owner    *Object
	Manifest string
	Hooks    []history.Hook
}

// AddRelease adds a release that is deployed. Its record has the name record-of-NAME.
func (c *Cluster) AddRelease(namespace, name string) *Release {
	r := &Release{Marks: object.Marks{Name: name, Namespace: namespace}, Record: c.Add(object.Secret, namespace, "record-of-"+name)}
	r.Record.record, r.Record.Labels = r, map[string]string{"owner": "helm", "name": name, "version": "1", "status": string(history.Deployed)}
	c.Releases = append(c.Releases, r)
	return r
}

// AddOwned adds a release with a HelmRelease of the same name, whose spec is given as the entries of a YAML map.
func (c *Cluster) AddOwned(namespace, name, spec string) *Release {
	r := c.AddRelease(namespace, name)
	r.Owner = c.Add(object.HelmRelease, namespace, name).With(fmt.Sprintf("{spec: {%s}, status: {storageNamespace: %s}}", spec, namespace))
	return r
}

// Ref names the release.
func (r *Release) Ref() object.Ref {
	return object.NewRef(object.Release, r.Namespace, r.Name)
}

func (r *Release) payload() string {
	raw, err := json.Marshal(map[string]any{
		"name": r.Name, "namespace": r.Namespace, "version": 1, "manifest": r.Manifest, "hooks": r.Hooks,
		"info": map[string]any{"status": r.Record.Labels["status"]}, "chart": map[string]any{"metadata": map[string]any{"name": "chart"}},
	})
	if err != nil {
		panic(err)
	}
	return base64.StdEncoding.EncodeToString([]byte(base64.StdEncoding.EncodeToString(raw)))
}
