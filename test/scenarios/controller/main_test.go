// Package controller_test runs the controller, its drain and the sweep on a real control plane.
//
// They act on the whole cluster. So the tests that start or stop one are serial, and Go runs those first; the
// parallel ones then share one installation.
package controller_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	product "github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/hold"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/audit"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var web = flux.Ref("web")

// A scene is a namespace on a cluster with Flux, and a chart that has the ConfigMap "settings".
type scene struct {
	*cluster.Env
	fx    *flux.Flux
	chart string
}

func newScene(t *testing.T) scene {
	e := cluster.Shared(t)
	return scene{e, flux.Start(e), e.Chart(map[string]string{
		"templates/settings.yaml": cluster.ConfigMap("settings"),
		"templates/broken.yaml":   "{{ if .Values.broken }}\n" + cluster.ConfigMap("broken") + "  not a key: rejected\n{{ end }}",
	})}
}

func (s scene) ready(name string, spec ...string) {
	s.T.Helper()
	s.fx.Release(name, s.chart, spec...)
	s.fx.AwaitReady(name)
}

// readyTwice leaves a HelmRelease Ready at its second revision.
func (s scene) readyTwice(name string) {
	s.T.Helper()
	s.ready(name)
	s.ready(name, "values: {second: true}")
	if statuses := s.Statuses(name); statuses != "superseded deployed" {
		s.T.Fatalf("the records are %q, and the status is %+v", statuses, s.fx.Get(name).Status)
	}
}

// stopFlux keeps Flux stopped until the test ends, so only a serial test may call it.
func (s scene) stopFlux() {
	s.fx.Scale(0)
	s.T.Cleanup(func() { s.fx.Scale(1) })
}

// keeper takes holds as unmoor does.
func (s scene) keeper(holder hold.Holder) *hold.Keeper {
	s.T.Helper()
	client, err := product.New(s.Config)
	s.Check(err)
	return owners.Keeper(client, holder)
}

func (s scene) take(k *hold.Keeper, name string, how func(manager.Owner) (*hold.Hold, error)) (h *hold.Hold) {
	s.T.Helper()
	s.Check(product.UntilSettled(func() error {
		o, err := owners.Get(s.Ctx, k.Client, object.NewRef(object.HelmRelease, s.Namespace, name))
		if err == nil {
			h, err = how(o)
		}
		return err
	}))
	return h
}

// hold fences and suspends a HelmRelease for a holder.
func (s scene) hold(name string, holder hold.Holder, term time.Duration) *hold.Hold {
	s.T.Helper()
	k := s.keeper(holder)
	k.Term = term
	return s.take(k, name, func(o manager.Owner) (*hold.Hold, error) { return k.Hold(s.Ctx, o) })
}

// stand puts a guard's fence on a HelmRelease.
func (s scene) stand(name string) {
	s.T.Helper()
	k := s.keeper(hold.Controller)
	s.take(k, name, func(o manager.Owner) (*hold.Hold, error) { return nil, k.Stand(s.Ctx, o) })
}

// marks says what is on a HelmRelease: any of "fence", "claim" and "suspension"; or "gone".
func (s scene) marks(name string) string {
	s.T.Helper()
	live := s.Find(flux.Ref(name))
	if live == nil {
		return "gone"
	}
	var marks []string
	if strings.Contains(fmt.Sprint(live.GetFinalizers()), chart.Fence) {
		marks = append(marks, "fence")
	}
	if live.GetAnnotations()["unmoor.dev/hold"] != "" {
		marks = append(marks, "claim")
	}
	if live.Object["spec"].(map[string]any)["suspend"] == true {
		marks = append(marks, "suspension")
	}
	return strings.Join(marks, " ")
}

const held = "fence claim suspension"

func (s scene) expectMarks(want map[string]string) {
	s.T.Helper()
	for name, marks := range want {
		if got := s.marks(name); got != marks {
			s.T.Errorf("HelmRelease %s has %q, want %q", name, got, marks)
		}
	}
}

func (s scene) awaitMarks(name, marks string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("HelmRelease %s to have %q", name, marks), func() bool { return s.marks(name) == marks })
}

// controllerWrites returns what the controller has tried to write in the scene's namespace, Events aside.
func (s scene) controllerWrites() audit.Requests {
	return s.History().Writes().Where(func(r *audit.Request) bool {
		return strings.HasSuffix(r.User, ":"+chart.Release) && r.Namespace == s.Namespace && r.Resource != "events"
	})
}

// alsoSuspend makes someone else a second owner of a HelmRelease's suspension.
func (s scene) alsoSuspend(name string) {
	s.T.Helper()
	s.Apply(flux.Manifest(name, "suspend: true"))
}

// wedgeTwice leaves a HelmRelease in need of two edits, which the controller makes only under a hold.
func (s scene) wedgeTwice(name string) {
	s.T.Helper()
	records := s.Records(name)
	s.Patch(records[0].Ref, "metadata: {labels: {status: failed}}")
	s.SetStatus(name, "uninstalling")
}
