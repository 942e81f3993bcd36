package diagnose

import (
	"context"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Waiting is like objects that wait on one finalizer, with the verdict on its controller.
type Waiting struct {
	Objects []object.Meta
	Verdict Verdict
	// Obstacles would make the finalizer's removal fail.
	Obstacles []finding.Finding
}

// Holdup is what waits on one finalizer at or under a target.
type Holdup struct {
	// Target is zero, and Err says why, if it could not be read.
	Target  object.Meta
	Err     error
	Waiting []Waiting
	// Others are the other finalizers that terminating objects wait on there, Kubernetes' own aside.
	Others     []string
	BlindSpots []BlindSpot
	// Partial is whether some of a namespace's contents, or of a CRD's instances, could not be listed.
	Partial bool
}

// WaitingOn finds the terminating objects that have a finalizer: the target itself and, if that is a namespace or a
// CRD, its contents or instances.
func WaitingOn(ctx context.Context, c cluster.Reader, target object.Ref, finalizer string, options Options) (Holdup, error) {
	return gather(ctx, c, options, func(s *Facts) Holdup {
		d, err := s.detail(target)
		if err != nil {
			return Holdup{Err: err}
		}
		h := Holdup{Target: d.Meta}
		objects := []*object.Meta{&d.Meta}
		switch {
		case d.Is(object.Namespace):
			in := s.contents(d.Name)
			objects, h.Partial = append(objects, in.objects...), !in.whole() || len(s.APIs.Down()) > 0
		case d.Is(object.CRD):
			_, instances, err := s.instancesOf(d.Name)
			objects, h.Partial = append(objects, instances...), err != nil
		}
		objects = where(objects, (*object.Meta).Terminating)
		for _, m := range objects {
			h.Others = append(h.Others, where(m.OutsideFinalizers(), func(name string) bool { return name != finalizer })...)
		}
		h.Others = sortedSet(h.Others)
		if !object.BuiltInFinalizer(finalizer) {
			h.Waiting = s.waiting(where(objects, func(m *object.Meta) bool { return slices.Contains(m.Finalizers, finalizer) }), finalizer)
		}
		h.BlindSpots = s.blindSpots()
		return h
	})
}

func (s *Facts) waiting(objects []*object.Meta, finalizer string) []Waiting {
	var all []Waiting
	held := where(s.detailed(objects), func(d detail) bool { return slices.Contains(d.Finalizers, finalizer) })
	for _, group := range groupBy(held, func(d detail) string { return d.Kind + s.verdict(d, finalizer).key() + s.likeness(d).webhooks }) {
		w := Waiting{Verdict: s.verdict(group[0], finalizer), Obstacles: s.ghostsAmong(group)}
		if w.Obstacles == nil {
			w.Obstacles = s.removalOf(group[0], finalizer)
		}
		for _, c := range group[0].reasons() {
			w.Verdict.Evidence = append(slices.Clip(w.Verdict.Evidence), group[0].String()+" says "+c.String())
		}
		for _, d := range group {
			w.Objects = append(w.Objects, d.Meta)
		}
		all = append(all, w)
	}
	return all
}

// Backend judges what stands behind a webhook configuration or an APIService. A configuration is as alive as the
// liveliest of its webhooks. The result has the object as the one thing that waits.
func Backend(ctx context.Context, c cluster.Reader, extension object.Ref, options Options) (Holdup, error) {
	return gather(ctx, c, options, func(s *Facts) Holdup {
		var h Holdup
		var v Verdict
		if extension.Is(object.APIService) {
			api, err := get(s, extension, newAPIService)
			h.Target, h.Err, v = api.Meta, err, s.apiBackend(api)
		} else {
			config, err := get(s, extension, newWebhookConfig)
			h.Target, h.Err, v = config.Meta, err, s.configBackend(config)
		}
		h.Waiting, h.BlindSpots = []Waiting{{Objects: []object.Meta{h.Target}, Verdict: v}}, s.blindSpots()
		return h
	})
}
