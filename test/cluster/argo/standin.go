package argo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/restmapper"

	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

const (
	trackingKey = "argocd.argoproj.io/tracking-id"
	hookKey     = "argocd.argoproj.io/hook"
	optionsKey  = "argocd.argoproj.io/sync-options"
	// lookAgain is how often an Application that has work left is looked at without a change to it.
	lookAgain = 250 * time.Millisecond
)

var applications = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"}

// A pass is one look at one Application. It edits app, which is then written if it has changed.
type pass struct {
	ctx    context.Context //nolint:containedctx // A pass is one call.
	client dynamic.Interface
	mapper meta.ResettableRESTMapper
	app    *unstructured.Unstructured
}

// standIn plays the application controller of Argo CD 3.5, with tracking by annotation.
func standIn(ctx context.Context, c *node.Container) int {
	client := dynamic.NewForConfigOrDie(c.Config)
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(c.Config)))
	informer := dynamicinformer.NewFilteredDynamicInformer(client, applications, Namespace, 0, nil, nil).Informer()
	go informer.RunWithContext(ctx)
	looked := map[types.UID]time.Time{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, cached := range informer.GetStore().List() {
			app := cached.(*unstructured.Unstructured)
			asked := app.GetAnnotations()[refreshKey] != "" || app.Object["status"] == nil
			busy := app.Object["operation"] != nil || app.GetDeletionTimestamp() != nil && len(app.GetFinalizers()) > 0
			if app.GetAnnotations()["argocd.argoproj.io/skip-reconcile"] == "true" || !asked && (!busy || time.Since(looked[app.GetUID()]) < lookAgain) {
				continue
			}
			looked[app.GetUID()] = time.Now()
			if err := (&pass{ctx: ctx, client: client, mapper: mapper}).run(app.GetName()); err != nil {
				fmt.Fprintln(c.Log, app.GetName(), err)
			}
		}
	}, 50*time.Millisecond)
	return 0
}

func (p *pass) run(name string) (err error) {
	apps := p.client.Resource(applications).Namespace(Namespace)
	if p.app, err = apps.Get(p.ctx, name, metav1.GetOptions{}); err != nil {
		return err
	}
	before := p.app.DeepCopy()
	switch {
	case p.app.GetAnnotations()[refreshKey] != "" || p.app.Object["status"] == nil:
		err = p.refresh()
	case p.app.Object["operation"] != nil:
		err = p.operate()
	case p.app.GetDeletionTimestamp() != nil:
		err = p.finalize()
	}
	if !reflect.DeepEqual(before, p.app) {
		_, failed := apps.Update(p.ctx, p.app, metav1.UpdateOptions{FieldManager: Controller})
		err = errors.Join(err, failed)
	}
	return err
}

func (p *pass) set(value any, path ...string) {
	_ = unstructured.SetNestedField(p.app.Object, value, path...) // Only the stand-in writes these paths.
}

func (p *pass) complain(kind, message string) {
	if conditions, _, _ := unstructured.NestedSlice(p.app.Object, "status", "conditions"); len(conditions) == 0 || conditions[0].(map[string]any)["message"] != message {
		p.set([]any{map[string]any{"type": kind, "message": message, "lastTransitionTime": now()}}, "status", "conditions")
	}
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

func (p *pass) hasProject() error {
	projects := p.client.Resource(applications.GroupVersion().WithResource("appprojects")).Namespace(Namespace)
	_, err := projects.Get(p.ctx, text(p.app, "spec", "project"), metav1.GetOptions{})
	return err
}

func (p *pass) isLocal() bool {
	return text(p.app, "spec", "destination", "server") == localServer || text(p.app, "spec", "destination", "name") == "in-cluster"
}

// render returns the objects of the source, with their tracking ids, and its revision.
func (p *pass) render() (objects []*unstructured.Unstructured, revision string, err error) {
	content, err := os.ReadFile(filepath.Join(strings.TrimPrefix(text(p.app, "spec", "source", "repoURL"), "file://"), text(p.app, "spec", "source", "path"), "all.yaml"))
	for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(content)); err == nil; {
		u := &unstructured.Unstructured{}
		if err = decoder.Decode(&u.Object); len(u.Object) == 0 {
			continue
		}
		if objects = append(objects, u); !isCRD(u) {
			_ = unstructured.SetNestedField(u.Object, p.trackingID(u), "metadata", "annotations", trackingKey) // It has a name.
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return objects, fmt.Sprintf("%x", sha256.Sum256(content)), err
}

func (p *pass) trackingID(u *unstructured.Unstructured) string {
	namespace := cmp.Or(u.GetNamespace(), text(p.app, "spec", "destination", "namespace"))
	return fmt.Sprintf("%s:%s/%s:%s/%s", p.app.GetName(), u.GroupVersionKind().Group, u.GetKind(), namespace, u.GetName())
}

func isCRD(u *unstructured.Unstructured) bool { return u.GetKind() == "CustomResourceDefinition" }

func hookOf(u *unstructured.Unstructured) string { return u.GetAnnotations()[hookKey] }

func (p *pass) resource(kind schema.GroupKind, namespace string) (dynamic.ResourceInterface, error) {
	mapping, err := p.mapper.RESTMapping(kind)
	if err != nil {
		p.mapper.Reset()
		return nil, err
	}
	return p.client.Resource(mapping.Resource).Namespace(namespace), nil
}

// live returns the objects that Argo CD takes for the Application's, by tracking id: copies too, and wanted CRDs. It
// looks only where the Application has or had something.
func (p *pass) live(wanted []*unstructured.Unstructured) map[string]*unstructured.Unstructured {
	type scope struct {
		kind      schema.GroupKind
		namespace string
	}
	scopes, crds := map[scope]bool{}, map[string]bool{}
	for _, u := range wanted {
		scopes[scope{u.GroupVersionKind().GroupKind(), u.GetNamespace()}], crds[u.GetName()] = true, crds[u.GetName()] || isCRD(u)
	}
	for _, listed := range p.listed() {
		scopes[scope{schema.GroupKind{Group: text(listed, "group"), Kind: text(listed, "kind")}, text(listed, "namespace")}] = true
	}
	found := map[string]*unstructured.Unstructured{}
	for in := range scopes {
		client, err := p.resource(in.kind, in.namespace)
		if err != nil {
			continue
		}
		list, err := client.List(p.ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, u := range list.Items {
			if strings.HasPrefix(u.GetAnnotations()[trackingKey], p.app.GetName()+":") && len(u.GetOwnerReferences()) == 0 || isCRD(&u) && crds[u.GetName()] {
				found[p.trackingID(&u)] = &u
			}
		}
	}
	return found
}

func (p *pass) listed() (all []*unstructured.Unstructured) {
	resources, _, _ := unstructured.NestedSlice(p.app.Object, "status", "resources")
	for _, r := range resources {
		all = append(all, &unstructured.Unstructured{Object: r.(map[string]any)})
	}
	return all
}

// option returns an object's sync option, or else the Application's.
func (p *pass) option(u *unstructured.Unstructured, name string) string {
	options, _, _ := unstructured.NestedStringSlice(p.app.Object, "spec", "syncPolicy", "syncOptions")
	for _, option := range append(strings.Split(u.GetAnnotations()[optionsKey], ","), options...) {
		if value, ok := strings.CutPrefix(option, name+"="); ok {
			return value
		}
	}
	return ""
}

func (p *pass) remove(u *unstructured.Unstructured) error {
	client, err := p.resource(u.GroupVersionKind().GroupKind(), u.GetNamespace())
	if err != nil {
		return err
	}
	return client.Delete(p.ctx, u.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

func (p *pass) apply(u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	client, err := p.resource(u.GroupVersionKind().GroupKind(), u.GetNamespace())
	if err != nil {
		return nil, err
	}
	return client.Apply(p.ctx, u.GetName(), u, metav1.ApplyOptions{FieldManager: "argocd-controller", Force: true})
}
