package argo

import (
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	// finalizerSuffix ends the name of each of Argo CD's finalizers on an Application, but for a part after a slash.
	finalizerSuffix    = "-finalizer.argocd.argoproj.io"
	resourcesFinalizer = "resources" + finalizerSuffix

	deleteFalse   = "Delete=false"
	deleteConfirm = "Delete=confirm"
	pruneFalse    = "Prune=false"
)

func isArgos(finalizer string) bool {
	name, _, _ := strings.Cut(finalizer, "/")
	return name == resourcesFinalizer || name == hooks.PreDelete+finalizerSuffix || name == hooks.PostDelete+finalizerSuffix
}

func cascades(finalizer string) bool {
	return isArgos(finalizer) && strings.HasPrefix(finalizer, resourcesFinalizer)
}

// deleteOption returns the sync option that says whether to delete. As for Argo CD, the first counts.
func deleteOption(options []string) string {
	for _, option := range options {
		if option = strings.TrimSpace(option); strings.HasPrefix(option, "Delete=") {
			return option
		}
	}
	return ""
}

// disarmed is what [manager.DisarmedAnnotation] holds.
type disarmed struct {
	// Finalizers were removed. Added is whether the resources finalizer was added, and Gate whether Delete=confirm was.
	Finalizers []string `json:"finalizers,omitempty"`
	Added      bool     `json:"added,omitempty"`
	Gate       bool     `json:"gate,omitempty"`
	// CRDs have no marks, and drop out of status.resources when the source cannot be rendered.
	CRDs []string `json:"crds,omitempty"`
}

// deletion is the [manager.Settings] of an Application.
type deletion struct {
	hasPolicy bool
	options   []string
	before    disarmed
	crds      []string
	// unconfirmed are the objects that Argo CD deletes only once a person has approved.
	unconfirmed []object.Ref
	approved    bool
}

// Disarm swaps Argo CD's finalizers for the fence. Where they have to stay, to run hooks or because a deleted object
// takes no fence, it sets a gate instead: Argo CD then waits for a confirmation that nobody gives.
func (d deletion) Disarm(o manager.Owner, fenced, runHooks bool) (ops []cluster.Op) {
	runHooks = runHooks && len(o.Sync.Hooks) > 0
	gate := runHooks || !fenced && o.Sync.Armed
	note, finalizers := d.before, []string{}
	note.CRDs, note.Finalizers = d.crds, slices.Clone(note.Finalizers)
	for _, name := range o.Finalizers {
		switch {
		case !isArgos(name), cascades(name) && gate, !cascades(name) && runHooks:
			finalizers = append(finalizers, name)
		case !slices.Contains(note.Finalizers, name) && (!cascades(name) || !note.Added):
			note.Finalizers = append(note.Finalizers, name)
		}
	}
	if gate && deleteOption(d.options) != deleteFalse && deleteOption(d.options) != deleteConfirm {
		note.Gate, ops = true, append(ops, d.setOptions(append([]string{deleteConfirm}, d.options...)))
	}
	// Without that finalizer, post-delete hooks would run at once.
	if runHooks && o.Sync.Gated && !o.Sync.Armed && !o.Terminating() {
		note.Added, finalizers = !slices.ContainsFunc(note.Finalizers, cascades), append(finalizers, resourcesFinalizer)
	}
	if _, given := o.Annotations[approvedKey]; given && gate {
		ops = append(ops, cluster.Remove("metadata", "annotations", approvedKey))
	}
	if !slices.Equal(finalizers, o.Finalizers) {
		ops = append(ops, cluster.Set(finalizers, "metadata", "finalizers"))
	}
	return append(manager.NoteDisarmed(o, note), ops...)
}

func (d deletion) setOptions(options []string) cluster.Op {
	if !d.hasPolicy {
		return cluster.Set(map[string][]string{"syncOptions": options}, "spec", "syncPolicy")
	}
	return cluster.Set(options, "spec", "syncPolicy", "syncOptions")
}

func (d deletion) Rearm(o manager.Owner) []cluster.Op {
	if _, noted := o.Annotations[manager.DisarmedAnnotation]; !noted {
		return nil
	}
	finalizers := slices.DeleteFunc(append([]string{}, o.Finalizers...), func(name string) bool { return d.before.Added && cascades(name) })
	for _, name := range d.before.Finalizers {
		// Whoever may edit the Application can write this note.
		if isArgos(name) && !slices.Contains(finalizers, name) {
			finalizers = append(finalizers, name)
		}
	}
	ops := []cluster.Op{cluster.Remove("metadata", "annotations", manager.DisarmedAnnotation), cluster.Set(finalizers, "metadata", "finalizers")}
	if options := d.usersOptions(); len(options) < len(d.options) {
		ops = append(ops, d.setOptions(options))
	}
	return ops
}

func (d deletion) usersOptions() []string {
	if d.before.Gate && len(d.options) > 0 && d.options[0] == deleteConfirm {
		return d.options[1:]
	}
	return d.options
}

// EndOperation does what Argo CD's own API does. Removing the operation instead would strand the Jobs of its hooks.
func (deletion) EndOperation() []cluster.Op {
	return []cluster.Op{cluster.Set("Terminating", "status", "operationState", "phase")}
}

// Finish drops the resources finalizer. Argo CD then runs the post-delete hooks that are to run.
func (deletion) Finish(o manager.Owner) []cluster.Op {
	if !o.Sync.Armed {
		return nil
	}
	return []cluster.Op{cluster.Set(slices.DeleteFunc(slices.Clone(o.Finalizers), cascades), "metadata", "finalizers")}
}

// optionFor returns the option that counts for an object: its own, or else the Application's.
func (d deletion) optionFor(m *object.Meta) (option, where string) {
	if own := deleteOption(strings.Split(m.Annotations[syncOptionsKey], ",")); own != "" {
		return own, "The live object"
	}
	return deleteOption(d.usersOptions()), "The Application"
}

// Spares leaves CRDs out, since a flag deletes those. Prune=false spares nothing from a deletion.
func (d deletion) Spares(m *object.Meta) string {
	if option, where := d.optionFor(m); option == deleteFalse {
		return where + " has the sync option " + option
	}
	if m.Annotations[object.ResourcePolicyAnnotation] == "keep" {
		return "The live object has " + object.ResourcePolicyAnnotation + ": keep"
	}
	return ""
}

// OptOut is not Delete=false, which self-heal removes where the source sets sync options.
func (deletion) OptOut() (key, value string) { return object.ResourcePolicyAnnotation, "keep" }

// PruneOptOut does not count an edit that a sync undoes: one does if it replaces objects, or the source has sync options.
func (d deletion) PruneOptOut(m *object.Meta) manager.PruneOptOut {
	own, replaces := m.Annotations[syncOptionsKey], slices.Contains(d.options, "Replace=true")
	has := slices.ContainsFunc(strings.Split(own, ","), func(option string) bool { return strings.TrimSpace(option) == pruneFalse })
	edited := m.WrittenBy(advice.FieldManager) || manager.EditedByKubectl(m)
	return manager.PruneOptOut{
		Key: syncOptionsKey, Value: pruneFalse, InPlace: has && (!edited || own == pruneFalse && !replaces), Editable: own == "" && !replaces,
	}
}

// Withholds does not count a missing finalizer, since argocd app delete adds it.
func (d deletion) Withholds(m *object.Meta) string {
	if option, _ := d.optionFor(m); option == deleteConfirm && !d.approved {
		return "the sync option " + option + " asks for a confirmation"
	}
	return ""
}
