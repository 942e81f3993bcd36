package upgrades

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestInputThatIsNotTheNextManifest(t *testing.T) {
	onBothHelms(t, func(r release) {
		chart := r.Chart(map[string]string{
			"templates/all.yaml":  settings + cluster.Claim("{{ .Release.Name }}-data") + cluster.Deployment("app"),
			"templates/NOTES.txt": "Visit: the page\n",
		})
		r.upgrade(chart).OK()
		whole, dryRun := r.template(chart), r.upgrade(chart, "--dry-run=server", "-o", "json").OK().Stdout
		r.checkInput(0, "Pulled: registry.example/app:1\nDigest: sha256:00\n"+whole)
		r.checkInput(0, dryRun)
		helm4(r.In(r.NewNamespace())).checkInput(0, whole).has("installed-elsewhere")
		r.checkInput(4, whole[:strings.LastIndex(whole, "---")]).has("input-may-be-cut")

		for input, cause := range map[string]string{
			"": "holds no objects",
			whole[:strings.LastIndex(whole, "ctor:")]:                  "is cut short",
			whole[:len(whole)-8]:                                       "standard input",
			dryRun[:len(dryRun)/2]:                                     "not one whole JSON document",
			dryRun + "NOTES:\nhi\n":                                    "text after it",
			strings.Replace(dryRun, `"name":"web"`, `"name":"api"`, 1): "is for release",
			r.helm("template", "api", chart).OK().Stdout:               "named after the release api",
			r.upgrade(chart, "--dry-run=server").OK().Stdout:           "Helm's report for people",
			r.helm("status", "web", "-o", "json").OK().Stdout:          "not the next one",
		} {
			r.WithStdin(input).Unmoor("check", "release/web", "-f", "-").Exits(1).Says(cause).Omits("destroys", "No finding")
		}
	})
}

func TestReleaseCannotBeUpgraded(t *testing.T) {
	r := helm4(cluster.Parallel(t))
	r.install(settings)
	noise := make([]byte, 900<<10)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	r.Check(err)
	large := r.Chart(map[string]string{"templates/all.yaml": settings, "files/noise": string(noise)})

	r.checkInput(2, r.upgrade(large, "--dry-run=server", "-o", "json").OK().Stdout).has("record-too-large")
	r.upgrade(large).Exits(1).Says("Too long")

	r.SetStatus("web", "pending-upgrade")
	r.check(2, r.ChartOf(settings)).has("release-locked")
}

func TestPipelineAsPrinted(t *testing.T) {
	e := cluster.Parallel(t)
	script := e.Manual("docs/upgrades.md")[0]
	shop := e.CreateNamespace("shop")
	deploy := func(manifests string) *cluster.Result {
		e.File("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")
		e.File("chart/templates/all.yaml", manifests)
		return e.Shell("cd " + e.Home + "\n" + script)
	}

	deploy(cluster.Claim("data") + cluster.Deployment("web")).OK()
	deploy(cluster.Claim("data-v2") + cluster.Deployment("web")).Exits(1).Says("[destroys-data]")

	shop.WantStatuses("web", "deployed")
	shop.Present("pvc/data")
	deploy(cluster.Claim("data") + cluster.Deployment("web") + settings).OK()
	shop.Present("configmap/settings")
}
