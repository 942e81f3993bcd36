package controller_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	product "github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestHoldChangesNoOtherFieldsOwner(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.fx.Publish("web", s.chart)
	s.WithStdin(flux.Manifest("web")).Kubectl("apply", "-f", "-").OK()
	s.fx.AwaitReady("web")
	others := func() map[string]string {
		live := s.Get(web)
		fields := map[string]string{"last applied": live.GetAnnotations()["kubectl.kubernetes.io/last-applied-configuration"]}
		for _, entry := range live.GetManagedFields() {
			if entry.Manager != product.FieldManager && entry.Subresource == "" {
				fields[entry.Manager] = string(entry.FieldsV1.GetRawBytes())
			}
		}
		return fields
	}
	before := others()
	h := s.hold("web", hold.Command("test"), time.Hour)
	s.Check(h.Await(s.Ctx))
	s.Check(h.Release(s.Ctx))
	s.expectMarks(map[string]string{"web": ""})
	if diff := cmp.Diff(before, others()); diff != "" {
		t.Error(diff)
	}
}

func TestHoldIsLost(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(scene){
		"to an applier of suspend false": func(s scene) { s.Apply(flux.Manifest("web", "suspend: false")) },
		"to another command":             func(s scene) { s.hold("web", hold.Command("other"), time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.owner("web")
			patient, cancel := context.WithTimeout(s.Ctx, cluster.Patience)
			defer cancel()
			held, stop := s.hold("web", hold.Command("test"), time.Hour).Watch(patient)
			defer stop()
			lose(s)
			if <-held.Done(); !errors.Is(context.Cause(held), hold.ErrLost) {
				t.Errorf("the watch ended with %v", context.Cause(held))
			}
		})
	}
}

func TestWatchedHoldIsExtended(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.owner("web")
	h := s.hold("web", hold.Command("test"), 15*time.Second)
	first := h.Owner().Annotations[hold.TermAnnotation]
	_, stop := h.Watch(s.Ctx)
	defer stop()
	s.Eventually("a later expiry", func() bool {
		return !slices.Contains([]string{"", first}, s.Get(web).GetAnnotations()[hold.TermAnnotation])
	})
}

func TestTerminatingOwnerTakesNoHold(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Apply(flux.Manifest("web"))
	// Flux writes its list whole, so it has to have been first.
	s.Eventually("Flux's finalizer", func() bool { return len(s.Get(web).GetFinalizers()) > 0 })
	s.Patch(web, "metadata: {finalizers: [finalizers.fluxcd.io, example.com/hold]}")
	s.Delete(web)
	k := s.keeper(hold.Command("test"))
	s.take(k, "web", func(o manager.Owner) (*hold.Hold, error) {
		if _, err := k.Hold(s.Ctx, o); !errors.Is(err, hold.ErrTerminating) {
			t.Errorf("got %v, want a refusal", err)
		}
		return nil, nil
	})
	s.expectMarks(map[string]string{"web": ""})
}

func TestListingFallsBackToNamespaces(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Apply(flux.Manifest("web"))
	tenant, err := product.New(s.As(s.User(cluster.Everything)).Credentials().Config)
	s.Check(err)
	if listing := owners.List(s.Ctx, tenant, "", s.Namespace); len(listing.Owners) != 1 || len(listing.Unseen) != 1 || listing.Unseen[0].Namespace != "" {
		t.Errorf("want the namespace's owner, and the rest unseen; got %d and %v", len(listing.Owners), listing.Err())
	}
}

func TestConfinedClientWritesInOneNamespace(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.owner("web")
	k := s.keeper(hold.Command("test"))
	o := s.hold("web", k.Holder, time.Hour).Owner()
	confined, err := k.Client.Confine(s.Namespace[:len(s.Namespace)-1])
	s.Check(err)
	if err := confined.Delete(s.Ctx, o.Meta); !errors.Is(err, product.ErrConfined) {
		t.Errorf("got %v, want a refusal", err)
	}
	s.Present(web)
}
