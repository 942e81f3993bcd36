package faults

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

func TestFaults(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("FAULT_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatalf("FAULT_SEED is no whole number: %v", err)
	}
	chosen := selection(os.Getenv("FAULTS"))
	counts := &tally{rows: map[string]*row{}}
	t.Cleanup(func() {
		if len(counts.rows) == 0 && !t.Failed() {
			t.Errorf("no replay is called %q", chosen)
		}
		// A few faults find nothing to strike, as when the garbage collector is first to a dependent.
		if total := counts.rows["total"]; total != nil && total.missed*4 > total.replays {
			t.Errorf("in %d of %d replays the fault struck nothing", total.missed, total.replays)
		}
		counts.print()
	})
	for _, f := range chosen.flows(seed) {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			clean := record(t, f)
			for _, trouble := range chosen.faults(f, clean, seed) {
				t.Run(trouble.String(), func(t *testing.T) {
					t.Parallel()
					t.Cleanup(func() {
						if t.Failed() {
							t.Logf("to replay: make faults FAULT_SEED=%d FAULTS=%s/%s", seed, f.name, trouble)
						}
					})
					counts.add(f, trouble, replay(t, f, clean, trouble))
				})
			}
		})
	}
}

// A selection is "all", the start of the names FLOW/FAULT to replay, or empty for a sample.
type selection string

func (s selection) reaches(name string) bool {
	return s == "all" || strings.HasPrefix(name, string(s)) || strings.HasPrefix(string(s), name+"/")
}

// sampled is how many flows a sample has. Each costs a clean run and a replay.
const sampled = 10

func (s selection) flows(seed uint64) []flow {
	all := slices.Concat(recoveries, teardowns, undos, inCluster)
	if s != "" {
		return slices.DeleteFunc(all, func(f flow) bool { return !s.reaches(f.name) })
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:sampled]
}

func (s selection) faults(f flow, clean model, seed uint64) []fault {
	name := fnv.New64a()
	name.Write([]byte(f.name))
	random := rand.New(rand.NewPCG(seed, name.Sum64()))
	all := slices.Concat(troubles(clean.recording, random), kills(clean.recording))
	if s != "" {
		return slices.DeleteFunc(all, func(trouble fault) bool { return !s.reaches(f.name + "/" + trouble.String()) })
	}
	// The garbage collector races unmoor for dependents, so a sample that is to repeat leaves those writes out.
	all = slices.DeleteFunc(all, func(trouble fault) bool {
		return trouble.slow || strings.HasSuffix(trouble.kind, "-watch") || strings.Contains(trouble.at, ":any:")
	})
	slices.SortFunc(all, func(a, b fault) int { return cmp.Compare(a.String(), b.String()) })
	return []fault{all[random.IntN(len(all))]}
}

// A tally counts replays by flow and by kind of fault.
type tally struct {
	mu   sync.Mutex
	rows map[string]*row
}

type row struct{ replays, missed, struck, mostTries int }

func (t *tally) add(f flow, trouble fault, seen recording) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range []string{"flow " + f.name, "fault " + trouble.kind, "total"} {
		r := cmp.Or(t.rows[name], &row{})
		r.replays, r.struck, r.mostTries = r.replays+1, r.struck+seen.struck, max(r.mostTries, seen.mostTries)
		if t.rows[name] = r; seen.struck == 0 {
			r.missed++
		}
	}
}

func (t *tally) print() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\treplays\twith nothing to strike\trequests struck\tmost tries at a write")
	for _, name := range slices.Sorted(maps.Keys(t.rows)) {
		r := t.rows[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", name, r.replays, r.missed, r.struck, r.mostTries)
	}
	table.Flush()
}
