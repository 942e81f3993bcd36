//go:build dist

package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// This installs the checkout's last commit as docs/install.md says. The other modules come from the module cache.
func TestGoInstallFromAGitURL(t *testing.T) {
	const module = "github.com/unmoor-dev/unmoor"
	e := cluster.Parallel(t)
	repository := filepath.Join(e.Home, "hosted.git")
	run(e, "git", "init", "--quiet", "--bare", "--initial-branch=main", repository)
	run(e, "git", "push", "--quiet", repository, "HEAD:refs/heads/main")
	cache, err := exec.Command("go", "env", "GOMODCACHE").Output()
	e.Check(err)

	install := exec.Command("go", "install", module+"/cmd/unmoor@main")
	install.Dir, install.Env = e.Home, append(os.Environ(),
		"GOBIN="+e.Home, "GOPRIVATE="+module, "GONOPROXY="+module, "GOSUMDB=off", "GOPROXY=file://"+strings.TrimSpace(string(cache))+"/cache/download",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module, "GIT_ALLOW_PROTOCOL=file")
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("go install: %v\n%s", err, out)
	}

	binary := at(filepath.Join(e.Home, "unmoor"))
	recoversAndDeletes(e, func(args ...string) *cluster.Result { return e.Start(binary, args...).Wait() })
	commit, err := exec.Command("git", "rev-parse", "--short=12", "HEAD").Output()
	e.Check(err)
	e.Start(binary, "version").Wait().OK().Says(strings.TrimSpace(string(commit)))
}
