// Package bench runs contenders in turn on one cluster, and compares what they cost.
//
//	func BenchmarkThing(b *testing.B) {
//		e := bench.Cluster(b)
//		costs := bench.Compare(e, "500 objects", ours, theirs)
//		bench.AtLeast("the speed-up", bench.Ratio(costs[1].Wall, costs[0].Wall), 100)
//	}
//
// Only ratios from one run mean anything, so a target is printed as met or missed and never fails the run.
package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

const (
	defaultRuns = 3
	setupWidth  = 16
)

// A Contender is one program doing the work that is measured. It must exit with status 0, or AlsoExits.
type Contender struct {
	Name string
	// Runs is 3 if unset.
	Runs int
	// AlsoExits is a status by which the program says that it has found something.
	AlsoExits int
	// Through is the proxy that the program's requests pass, if any.
	Through *Distance
	// Setup, if set, comes before each run and is not measured.
	Setup func()
	// Start starts the program.
	Start func() *cluster.Command
	// During, if set, runs beside the program, as the world that it reacts to.
	During func(*cluster.Command)
	// Check, if set, looks at the result of each run, so that doing nothing cannot win.
	Check func(*cluster.Result)
}

// Cluster starts a cluster that ends with the benchmark, and builds unmoor so that no run pays for that.
func Cluster(t cluster.T) *cluster.Env {
	e := cluster.PrivateWith(t, cluster.Options{NoBodies: true})
	for _, binary := range []binaries.Binary{binaries.Unmoor, binaries.Kubectl, binaries.Helm} {
		_, err := binary.Path()
		e.Check(err)
	}
	return e
}

// Compare runs the contenders in turn, round after round, so that a change in the machine's load falls on all of
// them. It prints and returns each one's medians; the ratios are to the first.
func Compare(e *cluster.Env, title string, contenders ...Contender) []Cost {
	samples := make([][]Cost, len(contenders))
	for round, ran := 0, true; ran; round++ {
		ran = false
		for i, c := range contenders {
			if round < cmp.Or(c.Runs, defaultRuns) {
				samples[i], ran = append(samples[i], measure(c)), true
			}
		}
	}

	fmt.Printf("\n%s\n", title)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\truns\twall\tCPU\tpeak memory\trequests\tround trips")
	costs := make([]Cost, len(contenders))
	for i, c := range contenders {
		costs[i] = medians(samples[i])
		own, first, trips := costs[i], costs[0], ""
		if c.Through != nil {
			trips = strconv.FormatInt(own.RoundTrips, 10)
		}
		fmt.Fprintf(table, "  %s\t%d\t%.2f s (%.1fx)\t%.2f s (%.1fx)\t%d MiB (%.1fx)\t%d (%.1fx)\t%s\n", c.Name, len(samples[i]),
			own.Wall.Seconds(), Ratio(own.Wall, first.Wall), own.CPU.Seconds(), Ratio(own.CPU, first.CPU),
			own.Memory>>20, Ratio(own.Memory, first.Memory), own.Requests, Ratio(own.Requests, first.Requests), trips)
	}
	e.Check(table.Flush())
	return costs
}

func medians(samples []Cost) Cost {
	return Cost{
		Wall:       median(samples, func(c Cost) time.Duration { return c.Wall }),
		CPU:        median(samples, func(c Cost) time.Duration { return c.CPU }),
		Memory:     median(samples, func(c Cost) int64 { return c.Memory }),
		Requests:   median(samples, func(c Cost) int64 { return c.Requests }),
		RoundTrips: median(samples, func(c Cost) int64 { return c.RoundTrips }),
		Profile:    samples[len(samples)-1].Profile,
	}
}

func median[T ~int64](samples []Cost, field func(Cost) T) T {
	values := make([]T, len(samples))
	for i, sample := range samples {
		values[i] = field(sample)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Ratio is a divided by b.
func Ratio[T ~int64](a, b T) float64 { return float64(a) / float64(b) }

// AtLeast prints whether a figure reaches its target.
func AtLeast(what string, got, target float64) { verdict(got >= target, what, got, "at least", target) }

// AtMost prints whether a figure stays within its target.
func AtMost(what string, got, target float64) { verdict(got <= target, what, got, "at most", target) }

// Linear prints whether ten times the work cost at most ten times the time and memory, and where the server's time went.
func Linear(base, tenfold Cost) {
	AtMost("the growth of time", Ratio(tenfold.Wall, base.Wall), 10)
	AtMost("the growth of CPU", Ratio(tenfold.CPU, base.CPU), 10)
	AtMost("the growth of memory", Ratio(tenfold.Memory, base.Memory), 10)
	fmt.Printf("  in the server: %s\n  and at ten times the size: %s\n", base.Profile, tenfold.Profile)
}

func verdict(met bool, what string, got float64, bound string, target float64) {
	word := "MISSED"
	if met {
		word = "met"
	}
	fmt.Printf("  target %s: %s is %.2f, and should be %s %g\n", word, what, got, bound, target)
}

// Each does n steps of a set-up, several at a time.
func Each(e *cluster.Env, n int, step func(i int) error) {
	var group errgroup.Group
	group.SetLimit(setupWidth)
	for i := range n {
		group.Go(func() error { return step(i) })
	}
	e.Check(group.Wait())
}
