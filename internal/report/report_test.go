package report_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
)

func TestThousandsFoldIntoALine(t *testing.T) {
	var refs []object.Ref
	for i := range 5000 {
		refs = append(refs, object.NewRef(object.Pod, fmt.Sprint("ns", i%50), fmt.Sprint("pod", i)))
	}
	var folded, whole strings.Builder
	report.NewPrinter(&folded).Objects("", refs)
	verbose := report.NewPrinter(&whole)
	verbose.Verbose = true
	verbose.Objects("", refs)

	if text := folded.String(); !strings.HasPrefix(text, "Pod (5000) in 50 namespaces") || len(text) > 160 {
		t.Errorf("got %q", text)
	}
	if n := strings.Count(whole.String(), "/pod"); n != len(refs) {
		t.Errorf("-v names %d objects", n)
	}
}

func TestNoOutputCarriesAnEscape(t *testing.T) {
	const evil = "a\x1b[31m\n\"b"
	f := finding.Finding{
		Summary: evil, Evidence: []string{evil}, Fix: evil, Caution: evil, Command: advice.CreateNamespace(evil),
		Objects: []object.Ref{{Name: evil}}, Causes: []finding.Finding{{Summary: evil}},
	}
	var text, document strings.Builder
	report.NewPrinter(&text).Findings(report.Bad, []finding.Finding{f})
	var decoded struct{ Summary string }
	if err := report.JSON(&document, f); err != nil || json.Unmarshal([]byte(document.String()), &decoded) != nil {
		t.Fatalf("%v: %s", err, &document)
	}

	if strings.Contains(text.String(), "\x1b") || strings.Contains(document.String(), `\u001b`) || decoded.Summary != `a "b` {
		t.Errorf("got %q and %s", &text, &document)
	}
}
