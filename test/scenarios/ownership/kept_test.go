package ownership_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// policies maps the name of a ConfigMap to its helm.sh/resource-policy. Helm's uninstall spares them all.
var policies = map[string]string{"retain": "retain", "nokeep": "nokeep", "padded": " Keep ", "empty": ""}

func withPolicies() string {
	var manifests strings.Builder
	for name, value := range policies {
		manifests.WriteString(configMap(name, fmt.Sprintf("annotations: {helm.sh/resource-policy: %q}", value)))
	}
	return manifests.String()
}

func TestPolicyValue(t *testing.T) {
	t.Parallel()
	chart := withPolicies() + cluster.ConfigMap("settings")
	plant := func(e *cluster.Env) {
		for name := range policies {
			e.Planted("configmap/" + name)
		}
	}

	scenario(t, "delete", func(e *cluster.Env) {
		install(e, "web", chart)
		plant(e)

		r := remove(e, succeeds, "release/web")

		e.Absent("configmap/settings")
		for name := range policies {
			r.wantStaying(ref{"ConfigMap", e.Namespace, name}, "kept")
		}
	})

	for name, flag := range map[string]string{"history kept": "--keep-history", "history purged": "--keep-history=false"} {
		scenario(t, "after Helm's uninstall with the "+name, func(e *cluster.Env) {
			install(e, "web", chart)
			e.Helm("uninstall", "web", flag).OK()
			plant(e)

			wantNoLeak(e)
			awaitGone(e, succeeds, amply)
			remove(e, succeeds, "release/web", "--ignore-not-found")
		})
	}

	scenario(t, "controller", func(e *cluster.Env) {
		fluxRelease(e, chart).Wedge("web")
		plant(e)

		deleteGuarded(e)

		wantLifted(e, confirmed)
		e.Absent("configmap/settings")
	})
}

func TestPasswordWithKeptData(t *testing.T) {
	t.Parallel()
	const (
		inVariable = "{containers: [{name: db, image: example.test/db, env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]}]}"
		inSource   = "{containers: [{name: db, image: example.test/db, envFrom: [{secretRef: {name: login}}]}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}"
		inVolume   = "{containers: [{name: db, image: example.test/db}], volumes: [{name: login, secret: {secretName: login}}, {name: data, persistentVolumeClaim: {claimName: data}}]}"
	)
	secrets := manifest("v1", "Secret", "login", installHook, `stringData: {password: "{{ randAlphaNum 24 }}"}`) + manifest("v1", "Secret", "unused", installHook, "")
	set := database("", inVariable, "Retain")

	for name, c := range map[string]struct {
		chart, claim string
		flags        []string
	}{
		"claim of a StatefulSet":   {set, setClaim, nil},
		"claim kept by the flag":   {workload("Deployment", "", inSource) + claim("data", ""), "pvc/data", []string{"--keep-data"}},
		"claim kept by its policy": {workload("Deployment", "", inVolume) + claim("data", "annotations: {helm.sh/resource-policy: keep}"), "pvc/data", nil},
	} {
		scenario(t, name, func(e *cluster.Env) {
			install(e, "web", secrets+c.chart)
			volumeOf(e, c.claim)

			r := remove(e, succeeds, append([]string{"release/web"}, c.flags...)...)

			e.Present(c.claim, "secret/login")
			e.Absent("secret/unused")
			r.wantStaying(ref{"Secret", e.Namespace, "login"}, "kept")
			wantNoLeak(e)
			awaitGone(e, succeeds, amply)
		})
	}

	scenario(t, "claim deleted", func(e *cluster.Env) {
		install(e, "web", secrets+set)
		volumeOf(e, setClaim)

		remove(e, succeeds, "release/web", "--delete-data")

		e.Absent(setClaim, "secret/login", "secret/unused")
	})

	scenario(t, "controller", func(e *cluster.Env) {
		fluxRelease(e, secrets+set).Wedge("web")

		deleteGuarded(e)

		wantLifted(e, confirmed)
		e.Present(setClaim, "secret/login")
		e.Absent("statefulset/db")
	})
}
