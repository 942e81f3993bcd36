package history

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/yamlcost"
)

// bytesForEachValue is about what one YAML value takes while it is decoded.
const bytesForEachValue = 300

func (l Limits) jsonValues() int { return l.Record / 128 }

func (l Limits) document() yamlcost.Cost {
	return yamlcost.Cost{Values: l.Record / 160, Bytes: l.Record / 4}
}

func (l Limits) manifests() yamlcost.Cost {
	return yamlcost.Cost{Values: l.Record / 32, Bytes: l.Record}
}

// history is for the documents of all revisions, each counted once.
func (l Limits) history() yamlcost.Cost {
	return yamlcost.Cost{Values: l.Record / 24, Bytes: l.Release / 2}
}

// checkJSON refuses JSON that has too many values. A few bytes of it can each become a large struct.
func (l Limits) checkJSON(raw []byte) error {
	values := bytes.Count(raw, []byte(",")) + bytes.Count(raw, []byte("[")) + bytes.Count(raw, []byte("{"))
	if values > l.jsonValues() { // Most of those may be inside strings.
		values = 0
		for i, quoted := 0, false; i < len(raw); i++ {
			switch c := raw[i]; {
			case c == '\\':
				i++
			case c == '"':
				quoted = !quoted
			case !quoted && (c == ',' || c == '[' || c == '{'):
				values++
			}
		}
	}
	if values > l.jsonValues() {
		return fmt.Errorf("%w: its JSON has more than %d values", ErrTooLarge, l.jsonValues())
	}
	return nil
}

// documentCost is what one document of a record would cost to parse.
type documentCost struct {
	yamlcost.Cost
	hash uint64
}

var documentSeed = maphash.MakeSeed()

// measure refuses a payload whose YAML would expand past the limits.
func (l Limits) measure(p *Payload) ([]documentCost, error) {
	const forEachDocument = 16 // Starting the parser costs as much as this many values.
	manifests := append([]string{p.Manifest}, p.CRDFiles...)
	for _, hook := range p.Hooks {
		manifests = append(manifests, hook.Manifest)
	}
	var costs []documentCost
	var total yamlcost.Cost
	for _, manifest := range manifests {
		if total.Values += forEachDocument * (1 + strings.Count(manifest, "\n---")); total.Exceeds(l.manifests()) {
			return nil, l.tooMuch("its manifests have", l.manifests())
		}
		for _, document := range SplitManifest(manifest) {
			cost, err := l.costOf(strings.TrimPrefix(document, "---"))
			if total = total.Plus(cost); err != nil {
				return nil, err
			} else if total.Exceeds(l.manifests()) {
				return nil, l.tooMuch("its manifests have", l.manifests())
			}
			costs = append(costs, documentCost{cost, maphash.String(documentSeed, document)})
		}
	}
	return costs, nil
}

func (l Limits) costOf(document string) (yamlcost.Cost, error) {
	cost := yamlcost.OfText(document)
	if !cost.Exceeds(l.document()) && yamlcost.HasAliases(document) {
		if err := l.charge(cost.Values * bytesForEachValue); err != nil {
			return cost, err
		}
		expanded, err := yamlcost.Expanded(document)
		if err != nil {
			return cost, fmt.Errorf("%w: a document has aliases, and cannot be parsed to measure them", ErrTooLarge)
		}
		cost = yamlcost.Cost{Values: max(cost.Values, expanded.Values/2), Bytes: max(cost.Bytes, expanded.Bytes)}
	}
	if cost.Exceeds(l.document()) {
		return cost, l.tooMuch("one document has", l.document())
	}
	return cost, l.charge(cost.Bytes + cost.Values*bytesForEachValue/8) // Only its JSON is kept.
}

func (l Limits) charge(bytes int) error {
	if l.Charge == nil {
		return nil
	}
	return l.Charge(bytes)
}

func (Limits) tooMuch(subject string, limit yamlcost.Cost) error {
	return fmt.Errorf("%w: with aliases written out, %s more than %d values or %d MiB", ErrTooLarge, subject, limit.Values, limit.Bytes>>20)
}

// tally adds up the records of one release.
type tally struct {
	Limits
	// sizes are by name, since a list that starts over shows a record again.
	sizes  map[string]int
	size   int
	seen   map[uint64]bool
	parsed yamlcost.Cost
}

func newTally(limits Limits) *tally {
	return &tally{Limits: limits, sizes: map[string]int{}, seen: map[uint64]bool{}}
}

func (t *tally) add(record Record) error {
	t.size, t.sizes[record.Name] = t.size-t.sizes[record.Name]+record.size(), record.size()
	if t.size > t.Release {
		return fmt.Errorf("%w: together they hold more than %d MiB", ErrTooLarge, t.Release>>20)
	}
	if record.Payload != nil {
		for _, document := range record.Payload.costs {
			if !t.seen[document.hash] {
				t.seen[document.hash], t.parsed = true, t.parsed.Plus(document.Cost)
			}
		}
	}
	if t.parsed.Exceeds(t.history()) {
		return t.tooMuch("they have", t.history())
	}
	return nil
}
