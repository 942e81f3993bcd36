package report

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Findings prints each finding as a tree, from the symptom down to its causes. A printer that folds explains a cause
// once, however many findings have it.
func (p *Printer) Findings(tone Tone, findings []finding.Finding) {
	explained := map[string]finding.Finding{}
	for _, f := range findings {
		p.finding(tone, f, "• ", "  ", explained)
	}
}

func (p *Printer) finding(tone Tone, f finding.Finding, first, rest string, explained map[string]finding.Finding) {
	if p.Folds() && reflect.DeepEqual(explained[f.Summary], f) {
		p.Hang(tone, first, rest, fmt.Sprintf("%s [%s]; see above", f.Summary, f.ID))
		return
	}
	explained[f.Summary] = f
	body := rest + "  "
	if len(f.Causes) > 0 {
		body = rest + "│ "
	}
	p.Hang(tone, first, rest, fmt.Sprintf("%s [%s]", f.Summary, f.ID))
	for _, evidence := range f.Evidence {
		p.Hang(Plain, body, body+"  ", evidence)
	}
	if p.width > 0 {
		for _, line := range f.Log {
			p.Hang(Faint, body+"log: ", body+"     ", line)
		}
	}
	if slices.ContainsFunc(f.Objects, func(ref object.Ref) bool {
		return !slices.ContainsFunc(f.Evidence, func(evidence string) bool { return strings.HasPrefix(evidence, ref.String()+" ") })
	}) {
		p.Objects(body, f.Objects)
	}
	labelled := func(tone Tone, label, text string) {
		if text != "" {
			p.Hang(tone, body+p.paint(Heading, label), body+strings.Repeat(" ", len(label)), text)
		}
	}
	labelled(Plain, "needs: ", strings.Join(f.Flags, " or "))
	labelled(Warn, "caution: ", f.Caution) // It has to be read before the command is.
	labelled(Plain, "fix: ", f.Fix)
	labelled(Code, "$ ", f.Command.String())
	for i, cause := range f.Causes {
		if i < len(f.Causes)-1 {
			p.finding(tone, cause, rest+"├─ ", rest+"│  ", explained)
		} else {
			p.finding(tone, cause, rest+"└─ ", rest+"   ", explained)
		}
	}
}

// foldAfter is the most objects of one kind that are all named.
const foldAfter = 8

// Objects prints objects a line a kind, counted and folded unless the printer is verbose.
func (p *Printer) Objects(indent string, refs []object.Ref) {
	for _, same := range byKind(refs) {
		p.Hang(Plain, indent, indent+"  ", p.oneKind(same))
	}
}

func (p *Printer) oneKind(refs []object.Ref) string {
	if len(refs) == 1 {
		return refs[0].String()
	}
	namespaces := len(slices.CompactFunc(slices.Clone(refs), func(a, b object.Ref) bool { return a.Namespace == b.Namespace }))
	text, name := fmt.Sprintf("%s (%d)", refs[0].Kind, len(refs)), object.Ref.Path
	switch {
	case namespaces == 1 && refs[0].Namespace != "":
		text, name = text+" in "+refs[0].Namespace, func(ref object.Ref) string { return ref.Name }
	case namespaces > 2:
		text += fmt.Sprintf(" in %d namespaces", namespaces)
	}
	shown := refs
	if !p.Verbose && len(refs) > foldAfter {
		shown = refs[:foldAfter/2]
	}
	names := make([]string, len(shown))
	for i, ref := range shown {
		names[i] = name(ref)
	}
	text += ": " + strings.Join(names, ", ")
	if len(shown) < len(refs) {
		text += fmt.Sprintf(" and %d more (-v names them)", len(refs)-len(shown))
	}
	return text
}

// Briefly describes any number of objects in a few lines: three kinds at most, with a few names of each.
func Briefly(refs []object.Ref) string {
	const mostKinds = 3
	var kinds []string
	rest := byKind(refs)
	for ; len(rest) > 0 && len(kinds) < mostKinds; rest = rest[1:] {
		kinds = append(kinds, new(Printer).oneKind(rest[0]))
	}
	if more := len(slices.Concat(rest...)); more > 0 {
		kinds = append(kinds, "and "+finding.Count(more, "more object"))
	}
	return strings.Join(kinds, "; ")
}

// Counts says how many objects there are of each kind, as in "ConfigMap (2), Secret (1)".
func Counts(refs []object.Ref) string {
	var counts []string
	for _, same := range byKind(refs) {
		counts = append(counts, fmt.Sprintf("%s (%d)", same[0].Kind, len(same)))
	}
	return strings.Join(counts, ", ")
}

// byKind sorts objects into one list for each kind, and drops repeats.
func byKind(refs []object.Ref) (kinds [][]object.Ref) {
	for refs = slices.Compact(slices.SortedFunc(slices.Values(refs), object.Compare)); len(refs) > 0; {
		n := 1
		for n < len(refs) && refs[n].Is(refs[0].GroupKind()) {
			n++
		}
		kinds, refs = append(kinds, refs[:n]), refs[n:]
	}
	return kinds
}
