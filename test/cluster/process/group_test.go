package process_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/unmoor-dev/unmoor/test/cluster/process"
)

// TestMain doubles as the parent that the test kills: it starts a member with a child of its own, and waits.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_PARENT") == "" {
		os.Exit(m.Run())
	}
	group, err := process.NewGroup()
	if err != nil {
		panic(err)
	}
	cmd := exec.Command("/bin/sh", "-c", `sleep 300 & echo "$0"; wait`, group.Dir)
	cmd.Stdout = os.Stdout
	member, err := group.Start(cmd)
	if err != nil {
		panic(err)
	}
	os.Exit(member.Wait())
}

func TestNothingOutlivesTheParent(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			r, w, err := os.Pipe()
			check(err)
			parent := exec.Command(os.Args[0])
			parent.Env, parent.Stdout = append(os.Environ(), "BE_THE_PARENT=1"), w
			check(parent.Start())
			check(w.Close())
			check(r.SetReadDeadline(time.Now().Add(time.Minute)))
			dir, err := bufio.NewReader(r).ReadString('\n')
			check(err)
			dir = strings.TrimSpace(dir)
			_, err = os.Stat(dir)
			check(err)

			check(parent.Process.Signal(signal))

			_, err = io.ReadAll(r) // The pipe ends only when every process that holds it has.
			check(err)
			check(wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
				_, err := os.Stat(dir)
				return os.IsNotExist(err), nil
			}))
			if parent.Wait() == nil {
				t.Error("the parent ended by itself")
			}
		})
	}
}
