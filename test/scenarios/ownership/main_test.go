// Package ownership_test holds delete, wait, scan and the controller to one answer on whose an object is, and on when a
// release is gone. Its scenarios share a cluster with Flux and unmoor's controller, unless they change the cluster's APIs.
package ownership_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestMain(m *testing.M) { cluster.Main(m) }

const (
	// briefly is a timeout for runs that are meant to stall. It leaves a loaded machine time to get there.
	briefly = "--timeout=8s"
	// amply outlasts unmoor's retries, and ends a run that waits for the wrong thing.
	amply = "--timeout=40s"
)

var helmRelease = flux.Ref("web")

// scenario runs a subtest beside the others, in a namespace of its own.
func scenario(t *testing.T, name string, steps func(e *cluster.Env)) {
	t.Run(name, func(t *testing.T) { steps(cluster.Parallel(t)) })
}

// install installs or upgrades a chart of one template.
func install(e *cluster.Env, release, manifest string, flags ...string) {
	e.T.Helper()
	upgrade(e, release, manifest, flags...).OK()
}

// upgrade leaves out Helm's validation, which costs more than all the rest.
func upgrade(e *cluster.Env, release, manifest string, flags ...string) *cluster.Result {
	e.T.Helper()
	return e.Helm(append([]string{"upgrade", "--install", release, e.ChartOf(manifest), "--disable-openapi-validation"}, flags...)...)
}

// installWithStray installs the release "web" with objects that only a failed revision made, which is then pruned.
func installWithStray(e *cluster.Env, manifest, stray string) {
	e.T.Helper()
	install(e, "web", manifest)
	upgrade(e, "web", manifest+stray+rejected).Exits(1)
	install(e, "web", manifest, "--history-max=1")
	e.Absent(cluster.RecordRef("web", 2))
}

// purge deletes the records of the release "web", and nothing else.
func purge(e *cluster.Env) {
	e.T.Helper()
	for _, record := range e.Records("web") {
		e.Delete(record.Ref)
	}
}

func hold(e *cluster.Env, ref string) {
	e.T.Helper()
	e.Patch(ref, "metadata: {finalizers: [example.com/hold]}")
}

func letGo(e *cluster.Env, ref string) {
	e.T.Helper()
	e.Patch(ref, "metadata: {finalizers: null}")
}

// fluxRelease makes the HelmRelease "web" of one template, and waits until it is Ready.
func fluxRelease(e *cluster.Env, manifest string, spec ...string) *flux.Flux {
	e.T.Helper()
	fx := flux.Start(e)
	fx.Release("web", e.ChartOf(manifest), spec...)
	fx.AwaitReady("web")
	return fx
}

// controller returns the shared unmoor. It repairs nothing, so a wedged release stays so, and its Jobs have every right.
func controller(e *cluster.Env) chart.Installation {
	e.T.Helper()
	flux.Start(e)
	return chart.Shared(e, "uninstaller.enabled=true", "unrestricted=true", "olderThan=1h")
}

// deleteGuarded deletes the HelmRelease "web" under the shared controller's fence.
func deleteGuarded(e *cluster.Env) chart.Installation {
	e.T.Helper()
	unmoor := controller(e)
	chart.Guard(e, helmRelease)
	e.Delete(helmRelease)
	return unmoor
}

// The reasons of the Events with which the controller lifts a fence.
const (
	confirmed   = "Uninstalled"
	unconfirmed = "LetGoWithoutUninstall"
)

// wantLifted waits until the controller lifts the fence of the HelmRelease "web", and checks the reason.
func wantLifted(e *cluster.Env, want string) {
	e.T.Helper()
	var reasons []string
	e.Eventually("the controller to lift the fence", func() bool {
		reasons = nil
		for _, event := range chart.Events(e, "") {
			reasons = append(reasons, event.Reason)
		}
		return slices.Contains(reasons, confirmed) || slices.Contains(reasons, unconfirmed)
	})
	e.AwaitAbsent(helmRelease)
	if !slices.Contains(reasons, want) {
		e.T.Errorf("the controller's Events are %s; want %s", strings.Join(reasons, ", "), want)
	}
}
