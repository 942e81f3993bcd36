package waiting

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestInstanceWithNoStatusYetIsNotReady(t *testing.T) {
	e := cluster.Parallel(t)
	const group = "columns.example.com"
	const ref = "widgets." + group + "/db"
	e.Apply(strings.Replace(widgetCRD(group), "served: true,", `served: true, additionalPrinterColumns: [
    {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'},
    {name: Paused, type: string, jsonPath: '.status.conditions[?(@.type=="Paused")].status'}],`, 1))
	e.AwaitCondition("crd/widgets."+group, "Established", "True")
	e.Apply(widget(group, "db", ""))

	e.Unmoor("wait", ref, "--timeout=3s").Exits(2).Says("has not reported the condition Available")
	e.Unmoor("why", ref).Says("has not reported the condition Available")
	e.As(e.ServiceAccount("tenant", cluster.Everything)).Unmoor("wait", ref).OK().Says("may not read the CRD", "kstatus")

	waiting := e.StartUnmoor("wait", ref)
	waiting.AwaitOutput("has not reported")
	e.Patch(ref, `status: {conditions: [{type: Available, status: "True"}, {type: Paused, status: "False"}]}`)
	waiting.Wait().OK().Omits("kstatus")
}
