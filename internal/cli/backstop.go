package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// tidyTime covers what a command does after its context has ended: it lifts its holds, and diagnoses.
const tidyTime = 20 * time.Second

// backstop ends a command that hangs where no context reaches, as on a file system that does not answer. That is safe at
// any step.
type backstop struct {
	expired chan struct{}
	// unbounded is set by a command that --timeout does not bound as a whole.
	unbounded atomic.Bool
	// stopTime is the duration that the command needs after a signal, besides tidyTime.
	stopTime atomic.Int64
}

func (b *backstop) expireAfter(timeout time.Duration) {
	// The sweep's last listing can take a sixth of its time.
	time.AfterFunc(max(timeout+timeout/6+3*tidyTime, timeout), func() {
		if !b.unbounded.Load() {
			close(b.expired)
		}
	})
}

func (b *backstop) run(ctx context.Context, stderr io.Writer, command func() int) int {
	ended := make(chan int, 1)
	go func() { ended <- command() }()
	select {
	case code := <-ended:
		return code
	case <-b.expired:
	case <-ctx.Done():
		select {
		case code := <-ended:
			return code
		case <-time.After(tidyTime + time.Duration(b.stopTime.Load())):
		}
	}
	_, _ = fmt.Fprintln(stderr, "error: something hangs, so the command was stopped; it is safe to run it again")
	return int(statusStuck)
}

// endPlugins kills a credential plugin that still runs, which is the only kind of process that unmoor starts. client-go
// gives no handle on it, so this works only where /proc lists a process's children. Inherited are those that unmoor did
// not start, as a shell can leave them. Process 1 adopts every orphan, and its end is theirs anyway.
func endPlugins(inherited []int) {
	if os.Getpid() == 1 {
		return
	}
	// Requests wait in line for credentials, and the next one would run the plugin again. The lock stays until the exit.
	syscall.ForkLock.Lock()
	for _, id := range descendants("self", inherited) {
		if process, err := os.FindProcess(id); err == nil {
			_ = process.Kill() // It may have ended by itself.
		}
	}
}

func descendants(process string, except []int) (ids []int) {
	lists, _ := filepath.Glob("/proc/" + process + "/task/*/children") // The pattern is sound.
	for _, list := range lists {
		children, _ := os.ReadFile(list) // A thread may have ended.
		for child := range strings.FieldsSeq(string(children)) {
			if id, err := strconv.Atoi(child); err == nil && !slices.Contains(except, id) {
				ids = append(append(ids, id), descendants(child, except)...)
			}
		}
	}
	return ids
}
