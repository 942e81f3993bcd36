package argo

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

var deleteHooks = map[string]string{"PreDelete": "pre-delete-finalizer.argocd.argoproj.io", "PostDelete": "post-delete-finalizer.argocd.argoproj.io"}

func entryOf(u *unstructured.Unstructured) map[string]any {
	return map[string]any{"group": u.GroupVersionKind().Group, "kind": u.GetKind(), "namespace": u.GetNamespace(), "name": u.GetName()}
}

func (p *pass) refresh() error {
	unstructured.RemoveNestedField(p.app.Object, "metadata", "annotations", refreshKey)
	if valid := p.hasProject() == nil && p.isLocal(); !valid {
		p.complain("InvalidSpecError", "the project or the cluster does not exist")
		return nil
	}
	wanted, revision, err := p.render()
	if unstructured.RemoveNestedField(p.app.Object, "status", "conditions"); err != nil {
		p.complain("ComparisonError", "Failed to load target state")
	}
	live, resources, synced := p.live(wanted), []any{}, "Synced"
	list := func(u *unstructured.Unstructured, status string, prunes bool) {
		entry := entryOf(u)
		entry["status"], entry["requiresPruning"], entry["requiresDeletionConfirmation"] = status, prunes, p.option(u, "Delete") == "confirm"
		if resources = append(resources, entry); status == "OutOfSync" {
			synced = status
		}
	}
	hooks := map[string]bool{}
	for _, u := range wanted {
		if hooks[hookOf(u)] = true; hookOf(u) == "" {
			list(u, map[bool]string{true: "Synced", false: "OutOfSync"}[live[p.trackingID(u)] != nil], false)
			delete(live, p.trackingID(u))
		}
	}
	for id, u := range live {
		if own := u.GetAnnotations()[trackingKey] == id && hookOf(u) == ""; own {
			list(u, "OutOfSync", true)
		} else {
			list(u, "", false)
		}
	}
	p.set(resources, "status", "resources")
	p.set(synced, "status", "sync", "status")
	p.set("Healthy", "status", "health", "status")
	p.set(Namespace, "status", "controllerNamespace")
	if p.app.GetDeletionTimestamp() != nil {
		return nil
	}
	for event, finalizer := range deleteHooks {
		if p.dropFinalizers(finalizer, finalizer+"/cleanup"); hooks[event] {
			p.app.SetFinalizers(append(p.app.GetFinalizers(), finalizer, finalizer+"/cleanup"))
		}
	}
	automated, _, _ := unstructured.NestedMap(p.app.Object, "spec", "syncPolicy", "automated")
	due := automated["selfHeal"] == true || text(p.app, "status", "operationState", "syncResult", "revision") != revision
	if automated != nil && due && err == nil && synced != "Synced" && p.app.Object["operation"] == nil {
		p.set(map[string]any{"sync": map[string]any{}}, "operation")
	}
	return nil
}

func (p *pass) dropFinalizers(names ...string) {
	p.app.SetFinalizers(slices.DeleteFunc(p.app.GetFinalizers(), func(name string) bool { return slices.Contains(names, name) }))
}

func (p *pass) operate() error {
	wanted, revision, err := p.render()
	end := func(phase string) {
		p.set(phase, "status", "operationState", "phase")
		p.set("normal", "metadata", "annotations", refreshKey)
		delete(p.app.Object, "operation")
	}
	phase := text(p.app, "status", "operationState", "phase")
	if phase != "Running" && phase != "Terminating" {
		p.set(map[string]any{"phase": "Running", "startedAt": now(), "syncResult": map[string]any{"revision": revision}}, "status", "operationState")
		return err
	}
	live := p.live(wanted)
	for _, u := range wanted {
		hook := live[p.trackingID(u)]
		switch {
		case hookOf(u) != "PreSync" || cluster.Condition(hook, "Complete").Status == "True":
		case phase == "Terminating" && hook != nil:
			err = p.remove(hook)
		case phase == "Running":
			entry := entryOf(u)
			entry["hookType"], entry["hookPhase"] = "PreSync", "Running"
			p.set([]any{entry}, "status", "operationState", "syncResult", "resources")
			p.set("waiting for completion of hook "+u.GetName(), "status", "operationState", "message")
			if hook == nil {
				_, err = p.apply(u)
			}
			return err
		}
	}
	if phase == "Terminating" {
		end("Failed")
		return err
	}
	for _, u := range wanted {
		if delete(live, p.trackingID(u)); hookOf(u) == "" {
			_, failed := p.apply(u)
			err = errors.Join(err, failed)
		}
	}
	for id, u := range live {
		if u.GetAnnotations()[trackingKey] == id && hookOf(u) == "" && p.option(u, "Prune") != "false" {
			err = errors.Join(err, p.remove(u))
		}
	}
	if err == nil {
		end("Succeeded")
	}
	return err
}

func (p *pass) finalize() error {
	has := func(finalizer string) bool { return slices.Contains(p.app.GetFinalizers(), finalizer) }
	pre, post := deleteHooks["PreDelete"], deleteHooks["PostDelete"]
	if err := p.hasProject(); err != nil {
		p.complain("DeletionError", err.Error())
		return nil
	}
	switch {
	case !p.isLocal():
		p.dropFinalizers(Cascade, pre, post, pre+"/cleanup", post+"/cleanup")
	case has(pre):
		return p.runHooks("PreDelete")
	case has(Cascade):
		return p.cascade()
	case has(post):
		return p.runHooks("PostDelete")
	case has(pre+"/cleanup") || has(post+"/cleanup"):
		p.dropFinalizers(pre+"/cleanup", post+"/cleanup")
	}
	return nil
}

func (p *pass) runHooks(event string) error {
	wanted, _, err := p.render()
	for _, u := range wanted {
		if hookOf(u) != event {
			continue
		}
		hook, err := p.apply(u)
		if err == nil && cluster.Condition(hook, "Failed").Status == "True" {
			p.complain("DeletionError", fmt.Sprintf("%s hook(s) failed: %s/%s", event, u.GetNamespace(), u.GetName()))
			// The real one makes the hook again, and then often takes it for done.
			p.dropFinalizers(deleteHooks[event])
			return p.remove(hook)
		}
		if cluster.Condition(hook, "Complete").Status != "True" {
			return err
		}
	}
	if err == nil {
		p.dropFinalizers(deleteHooks[event])
	}
	return err
}

func (p *pass) cascade() (err error) {
	var due []*unstructured.Unstructured
	for _, u := range p.live(nil) {
		confirms := func(listed *unstructured.Unstructured) bool {
			return text(listed, "kind") == u.GetKind() && text(listed, "name") == u.GetName() && listed.Object["requiresDeletionConfirmation"] == true
		}
		spared := p.option(u, "Delete") == "false" || u.GetAnnotations()["helm.sh/resource-policy"] == "keep"
		if u.GetDeletionTimestamp() != nil || !spared && slices.ContainsFunc(p.listed(), confirms) {
			return nil
		}
		if !spared {
			due = append(due, u)
		}
	}
	for _, u := range due {
		err = errors.Join(err, p.remove(u))
	}
	if len(due) == 0 {
		p.dropFinalizers(Cascade)
	}
	return err
}
