package cluster

import (
	"cmp"
	"sync"
	"time"

	"github.com/unmoor-dev/unmoor/test/invariants"
)

// Plant applies YAML documents, and declares their objects to be another's, as Planted does.
func (e *Env) Plant(manifests string) (end func()) {
	e.T.Helper()
	var planted []invariants.Planted
	for _, object := range e.parse(manifests) {
		e.apply(object)
		ref := object.GroupVersionKind().GroupKind().String() + "/" + object.GetName()
		planted = append(planted, e.In(cmp.Or(object.GetNamespace(), e.Namespace)).planted(ref))
	}
	return e.watchPlanted(planted)
}

// Planted declares that objects which exist are another's. The test fails if anyone but the Env's own methods then
// writes or deletes one: unmoor, a manager, a hook or the garbage collector. That is checked when the test ends, or
// when end is called, after which the objects are free.
func (e *Env) Planted(refs ...string) (end func()) {
	e.T.Helper()
	var planted []invariants.Planted
	for _, ref := range refs {
		planted = append(planted, e.planted(ref))
	}
	return e.watchPlanted(planted)
}

func (e *Env) planted(ref string) invariants.Planted {
	e.T.Helper()
	return invariants.Planted{UID: e.Get(ref).GetUID(), Since: time.Now()}
}

func (e *Env) watchPlanted(planted []invariants.Planted) (end func()) {
	end = sync.OnceFunc(func() {
		for _, breach := range invariants.CheckPlanted(e.History(), e.ListPath, planted) {
			e.T.Errorf("%v", breach)
		}
	})
	e.T.Cleanup(end)
	return end
}
