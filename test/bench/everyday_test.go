package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

const latency = 100 * time.Millisecond

// smallChart has five objects.
func smallChart(e *cluster.Env) string {
	const name = "{{ .Release.Name }}"
	return e.ChartOf(cluster.Deployment(name), cluster.Service(name), cluster.ConfigMap(name),
		"---\napiVersion: v1\nkind: Secret\nmetadata: {name: '"+name+"'}\n", "---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: '"+name+"'}\n")
}

// BenchmarkEveryday is a small release on a busy cluster that is far away.
func BenchmarkEveryday(b *testing.B) {
	e := Cluster(b)
	distance, chart := &Distance{Delay: latency}, smallChart(e)
	far := e.WithProxy(distance.Wrap)
	unmoor := func(args ...string) Contender {
		return Contender{Name: "unmoor " + strings.Join(args, " "), Runs: 5, Through: distance, Start: func() *cluster.Command { return far.StartUnmoor(args...) }}
	}
	install := func() { e.Helm("install", "web", chart, "--wait", "--disable-openapi-validation").OK() }
	deleting := func(title string) []Cost {
		ours, helm := unmoor("delete", "release/web", "--yes"), unmoor()
		helm.Name, helm.Start = "helm uninstall --wait", func() *cluster.Command { return far.StartHelm("uninstall", "web", "--wait") }
		gone := func(*cluster.Result) { e.Absent("deployment/web", "secret/web", cluster.RecordRef("web", 1)) }
		ours.Setup, helm.Setup, ours.Check, helm.Check = install, install, gone, gone
		return Compare(e, title, ours, helm)
	}
	costs := deleting("A release of five objects at 100 ms, with no CRDs")
	AtMost("the time over Helm's", Ratio(costs[0].Wall, costs[1].Wall), 1)

	growCRDs(e, 0, 300)
	homes := []*cluster.Env{e}
	for range 9 {
		homes = append(homes, e.In(e.NewNamespace()))
	}
	for i := range 100 {
		homes[i%len(homes)].Helm("install", fmt.Sprint("app-", i), chart, "--disable-openapi-validation").OK()
	}
	for _, home := range homes {
		home.AwaitReady("", 100/len(homes))
	}
	e.Unmoor("scan", "-A").OK() // The API server sets a kind up when it is first listed.
	costs = deleting("The same among 300 CRDs and 100 releases")
	AtMost("the time over Helm's", Ratio(costs[0].Wall, costs[1].Wall), 1.25)
	AtMost("the number of requests", float64(costs[0].Requests), 420)

	install()
	wedge := func() { e.SetStatus("web", "pending-upgrade") }
	scan, why, repair := unmoor("scan", "-A"), unmoor("why", "release/web"), unmoor("recover", "release/web", "--assume-dead", "--yes")
	scan.Setup, why.Setup, repair.Setup = wedge, wedge, wedge
	scan.AlsoExits, why.AlsoExits, why.Check = exitStuck, exitStuck, func(r *cluster.Result) { r.Says("pending-upgrade") }
	repair.Check = func(*cluster.Result) { e.WantStatuses("web", "failed") }
	costs = Compare(e, "A wedged release there", scan, why, repair)
	for i, most := range []float64{20, 10, 10} {
		AtMost("the time of "+[]string{"scan", "why", "recover"}[i]+" in round trips", Ratio(costs[i].Wall, latency), most)
	}
}
