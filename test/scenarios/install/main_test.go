// Package install_test installs unmoor outside the checkout, by each route that a user has, and puts it to work.
//
// With UNMOOR_TEST_DIST it tests what make dist built there. Otherwise it packs the checkout's own build in the same
// way, which spares every run of the tests six cross-compilations.
package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var dist = os.Getenv("UNMOOR_TEST_DIST")

func one(e *cluster.Env, pattern string) string {
	e.T.Helper()
	found, err := filepath.Glob(pattern)
	if e.Check(err); len(found) != 1 {
		e.T.Fatalf("%s matches %v", pattern, found)
	}
	return found[0]
}

func run(e *cluster.Env, name string, args ...string) {
	e.T.Helper()
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		e.T.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
}

func built(e *cluster.Env) string {
	path, err := binaries.Unmoor.Path()
	e.Check(err)
	return path
}

// unpack returns a new folder with the contents of this platform's archive.
func unpack(e *cluster.Env) string {
	dir := filepath.Join(e.Home, "unmoor")
	e.Check(os.Mkdir(dir, 0o750))
	if dist != "" {
		run(e, "tar", "-xzf", one(e, filepath.Join(dist, "unmoor_*_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")), "-C", dir)
		return dir
	}
	run(e, "cp", built(e), filepath.Join(dir, "unmoor"))
	e.Check(os.CopyFS(dir, os.DirFS("../../../packaging")))
	return dir
}

// at names a program "unmoor", so that its runs are held to the invariants.
func at(path string) binaries.Binary {
	return binaries.Binary{Name: "unmoor", Path: func() (string, error) { return path, nil }}
}

// recoversAndDeletes wedges a release, and has the given way of running unmoor recover it and delete it.
func recoversAndDeletes(e *cluster.Env, unmoor func(args ...string) *cluster.Result) {
	e.T.Helper()
	chart := e.ChartOf(cluster.ConfigMap("a"))
	e.KillHelm("pending-install", "install", "web", chart)

	unmoor("recover", "release/web", "--assume-dead", "--yes").OK()
	e.Helm("upgrade", "web", chart).OK()
	unmoor("delete", "release/web", "--yes").OK()

	e.Absent("configmap/a")
	if left := e.Statuses("web"); left != "" {
		e.T.Errorf("records are left: %s", left)
	}
}
