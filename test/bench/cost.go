package bench

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

const memoryInterval = 5 * time.Millisecond

// Cost is what a program took, from its start to its exit.
type Cost struct {
	// CPU is the program's own user and system time, not the cluster's.
	Wall, CPU time.Duration
	// Memory is the peak resident size in bytes.
	Memory int64
	// Requests is what the API server logged, discovery included.
	Requests int64
	// RoundTrips are counted only through a [Distance].
	RoundTrips int64
	// Profile says where the server's time went. Of several runs, it is the last one's.
	Profile string
}

func measure(c Contender) Cost {
	if c.Setup != nil {
		c.Setup()
	}
	began := time.Now()
	command := c.Start()
	followed := make(chan Cost, 1)
	go func() {
		peak := peakMemory(command)
		followed <- Cost{Wall: time.Since(began), Memory: peak}
	}()
	if c.During != nil {
		c.During(command)
	}
	result := command.Wait()
	if result.Code != c.AlsoExits {
		result.OK()
	}
	if c.Check != nil {
		c.Check(result)
	}
	cost := <-followed
	cost.CPU = command.State().UserTime() + command.State().SystemTime()
	cost.RoundTrips = c.Through.RoundTrips(began)
	requests := command.Requests()
	cost.Requests, cost.Profile = int64(len(requests)), profile(requests)
	return cost
}

// peakMemory returns when the program ends. On Linux it follows the high-water mark in /proc, because the one in
// the exit status starts from that of the parent, which here holds a whole test node.
func peakMemory(command *cluster.Command) (peak int64) {
	if runtime.GOOS == "darwin" {
		return command.State().SysUsage().(*syscall.Rusage).Maxrss
	}
	tick := time.NewTicker(memoryInterval)
	defer tick.Stop()
	for {
		select {
		case <-command.Done():
			return peak
		case <-tick.C:
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.PID())) // It goes with the process.
		_, mark, _ := strings.Cut(string(status), "VmHWM:")
		var kibibytes int64
		if _, err := fmt.Sscan(mark, &kibibytes); err == nil {
			peak = max(peak, kibibytes<<10)
		}
	}
}
