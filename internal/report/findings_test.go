package report

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/finding"
)

func TestSharedCauseIsExplainedOnce(t *testing.T) {
	cause := finding.Finding{ID: "gone", Summary: "Its controller is gone", Caution: "It can leak."}
	namesake := cause
	namesake.Caution = "It can lose data."
	findings := []finding.Finding{
		{Summary: "a", Causes: []finding.Finding{cause}}, {Summary: "b", Causes: []finding.Finding{cause}}, {Summary: "c", Causes: []finding.Finding{namesake}},
	}
	for name, test := range map[string]struct {
		printer             Printer
		explained, referred int
	}{
		"on a terminal": {Printer{width: 80}, 1, 1},
		"with -v":       {Printer{width: 80, Verbose: true}, 2, 0},
		"in a pipe":     {Printer{}, 2, 0},
	} {
		var out strings.Builder
		test.printer.out = &out
		test.printer.Findings(Warn, findings)
		text := out.String()
		if strings.Count(text, cause.Caution) != test.explained || strings.Count(text, "see above") != test.referred || !strings.Contains(text, namesake.Caution) {
			t.Errorf("%s:\n%s", name, text)
		}
	}
}
