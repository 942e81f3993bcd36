package ownership_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/flux"
)

func TestPlatformAddOn(t *testing.T) {
	t.Parallel()
	// The cluster has a Flux of its own, which has neither of these HelmReleases.
	installBoth := func(e *cluster.Env) {
		flux.Start(e)
		const origin = "helm.toolkit.fluxcd.io/name: '{{ .Release.Name }}', helm.toolkit.fluxcd.io/namespace: elsewhere"
		install(e, "web", configMap("add-on", "labels: {kubernetes.azure.com/managedby: aks, "+origin+"}"))
		install(e, "leak", configMap("leak", "labels: {"+origin+"}"))
	}
	wantOtherManager := func(r report) {
		if refusal := r.wantRefusal("--ignore-manager"); refusal.ID != "other-manager" {
			r.e.T.Errorf("the refusal is %s, want other-manager", refusal.ID)
		}
	}

	for name, prepare := range map[string]func(*cluster.Env){
		"with records":   func(*cluster.Env) {},
		"with no record": func(e *cluster.Env) { e.Delete(cluster.RecordRef("web", 1), cluster.RecordRef("leak", 1)) },
	} {
		scenario(t, "scan "+name, func(e *cluster.Env) {
			installBoth(e)
			prepare(e)
			e.Planted("configmap/add-on")

			findings := scan(e)

			found := leaks(findings)
			if len(found) != 1 || found[0].Object != (ref{"Release", e.Namespace, "leak"}) {
				e.T.Fatalf("want only the release leak to be a leak, got %+v", found)
			}
			for _, f := range findings {
				if words := strings.Fields(f.Command); slices.Contains(words, "delete") && !slices.Contains(words, "release/leak") {
					e.T.Errorf("%s advises %s", f.ID, f.Command)
				}
			}
			e.Follow("Delete", found[0].Command).OK()
			e.Absent("configmap/leak")
		})

		scenario(t, "delete "+name, func(e *cluster.Env) {
			installBoth(e)
			prepare(e)

			wantOtherManager(remove(e, refuses, "release/web"))
			wantOtherManager(remove(e, refuses, "namespace/"+e.Namespace))
			remove(e, succeeds, "release/web", "--ignore-manager")

			e.Absent("configmap/add-on")
		})
	}

	scenario(t, "recover", func(e *cluster.Env) {
		installBoth(e)
		e.SetStatus("web", "pending-upgrade")

		e.Unmoor("recover", "release/web", "--yes", "--assume-dead", "-o", "json").Exits(3).WroteNothing().Says(`"other-manager"`)
		e.Unmoor("recover", "release/web", "--yes", "--assume-dead", "--ignore-manager").OK()

		e.WantStatuses("web", "failed")
	})
}
