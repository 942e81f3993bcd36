package wait

import (
	"fmt"
	"strings"
	"testing"
)

func TestReadinessByPrinterColumns(t *testing.T) {
	column := func(condition string) string {
		return fmt.Sprintf(`{type: string, jsonPath: '.status.conditions[?(@.type=="%s")].status'},`, condition)
	}
	has := func(conditions ...string) string {
		for i, c := range conditions {
			name, status, _ := strings.Cut(c, "=")
			conditions[i] = fmt.Sprintf("{type: %s, status: %q}", name, status)
		}
		return "status: {conditions: [" + strings.Join(conditions, ", ") + "]}"
	}
	const widget = "example.com/Widget"
	for name, c := range map[string]struct{ kind, columns, fields, want string }{
		"no columns":               {widget, "", "", "met"},
		"not seen yet":             {widget, column("Ready"), "", "pending"},
		"another condition only":   {widget, column("Ready"), has("Issuing=True"), "pending"},
		"ready":                    {widget, column("Ready"), has("Ready=True"), "met"},
		"spaces and single quotes": {widget, `{jsonPath: ".status.conditions[?(@.type == 'Available')].status"}`, "", "pending"},
		"only the reason is shown": {widget, `{jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}`, "", "pending"},
		"one of two":               {widget, column("Reconciled") + column("Available"), has("Reconciled=True", "Available=Degraded"), "pending"},
		"for an older generation":  {widget, column("Programmed"), `metadata: {generation: 2}, status: {conditions: [{type: Programmed, status: "True", observedGeneration: 1}]}`, "pending"},
		"rightly False":            {widget, column("Ready") + column("Paused") + column("Active") + column("Offered"), has("Ready=True", "Paused=False", "Active=False"), "met"},
		"negated names":            {widget, column("NotReady") + column("Unhealthy") + column("UpdateAvailable") + column("Incomplete"), "", "met"},
		"wide beside a shown one":  {widget, column("Ready") + "{priority: 1, " + column("BackupReady")[1:], has("Ready=True"), "met"},
		"wide alone":               {widget, "{priority: 1, " + column("Ready")[1:], "", "pending"},
		"a boolean":                {widget, "{type: boolean, jsonPath: .status.readyToUse}", "status: {readyToUse: false}", "pending"},
		"a boolean that holds":     {widget, "{type: boolean, jsonPath: .status.readyToUse}", "status: {readyToUse: true}", "met"},
		"a count":                  {widget, "{type: integer, jsonPath: .status.ready}", "", "met"},
		"a run under way":          {widget, column("Succeeded"), has("Succeeded=Unknown"), "pending"},
		"a run that failed":        {widget, column("Succeeded"), has("Succeeded=False"), "failed"},
		"a run on a schedule":      {widget, column("Complete"), "spec: {schedule: {cron: '@daily'}}, " + has("Complete=False"), "met"},
		"paused":                   {widget, column("Available"), "spec: {paused: true}", "met"},
		"paused, and not ready":    {widget, column("Ready"), "spec: {suspend: true}, " + has("Ready=False"), "pending"},
		"an oci repository":        {"source.toolkit.fluxcd.io/HelmRepository", column("Ready"), "metadata: {generation: 1}, spec: {type: oci}, status: {observedGeneration: -1}", "met"},
		"an http repository":       {"source.toolkit.fluxcd.io/HelmRepository", column("Ready"), "", "pending"},
		"ACK, not seen yet":        {"rds.services.k8s.aws/DBInstance", "", "", "pending"},
		"ACK, synced":              {"rds.services.k8s.aws/DBInstance", "", has("ACK.ResourceSynced=True"), "met"},
		"an Application, not seen": {"argoproj.io/Application", "", "", "pending"},
		"an Application, degraded": {"argoproj.io/Application", "", "status: {sync: {status: Synced}, health: {status: Degraded}}", "pending"},
		"an Application, healthy":  {"argoproj.io/Application", "", "status: {sync: {status: Synced}, health: {status: Healthy}}", "met"},
		"by its phase":             {"objectbucket.io/ObjectBucketClaim", "", "status: {phase: Pending}", "pending"},
		"a column never set":       {"policies.kyverno.io/DeletingPolicy", "{type: boolean, jsonPath: .status.conditionStatus.ready}", "", "met"},
	} {
		t.Run(name, func(t *testing.T) {
			group, kind, _ := strings.Cut(c.kind, "/")
			crd := parse(t, "kind: CustomResourceDefinition, spec: {versions: [{name: v2, additionalPrinterColumns: ["+column("Synced")+"]}, {name: v1, additionalPrinterColumns: ["+c.columns+"]}]}")

			verdict := Readiness(parse(t, fmt.Sprintf("apiVersion: %s/v1, kind: %s, %s", group, kind, c.fields)), crd)

			if got := stateOf(verdict.Met, verdict.Failed); got != c.want {
				t.Errorf("got %s (%s), want %s", got, verdict.Reason, c.want)
			}
		})
	}
}
