// Package binaries finds, installs or builds the programs that the test cluster runs.
//
// Each comes from the first of: the directory in KUBEBUILDER_ASSETS; conda-forge,
// if micromamba is on PATH; the Go modules under test/tools. UNMOOR_TEST_FROM_SOURCE=1
// goes straight to the last. Results are kept under the user's cache directory,
// behind a lock, so that test packages may run side by side.
package binaries

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// A Binary is a program that can be had on demand.
type Binary struct {
	Name string
	// Path returns where the program is. The first call may take minutes.
	Path func() (string, error)
}

// The programs of the test cluster.
var (
	Etcd              = find("etcd", kubernetesPackages, "etcd", source{"kubernetes", "go.etcd.io/etcd/server/v3", nil})
	APIServer         = kubernetesCommand("kube-apiserver")
	ControllerManager = kubernetesCommand("kube-controller-manager")
	Kubectl           = kubernetesCommand("kubectl")
	Helm              = find("helm", kubernetesPackages, "helm", source{"kubernetes", "helm.sh/helm/v4/cmd/helm", helmStamp("helm.sh/helm/v4")})
	Helm3             = find("helm3", helm3Packages, "helm", source{"helm3", "helm.sh/helm/v3/cmd/helm", helmStamp("helm.sh/helm/v3")})
	// K3sHelmController is always built, since nobody packages it.
	K3sHelmController = fromSource("helm-controller", source{"kubernetes", "github.com/k3s-io/helm-controller", nil})
	// KustomizeController is Flux's.
	KustomizeController = fromSource("kustomize-controller", source{"flux", "github.com/fluxcd/kustomize-controller", nil})
	// Unmoor is built from this checkout, once in each process, unless UNMOOR_TEST_BINARY names a build.
	Unmoor = Binary{"unmoor", sync.OnceValues(buildUnmoor)}
)

var (
	kubernetesPackages = []string{"kubernetes-server", "kubernetes-client", "etcd", "kubernetes-helm>=4,<5"}
	helm3Packages      = []string{"kubernetes-helm<4"}
)

func kubernetesCommand(name string) Binary {
	return find(name, kubernetesPackages, name, source{"kubernetes", "k8s.io/kubernetes/cmd/" + name, kubernetesStamp})
}

func find(name string, packages []string, packagedAs string, src source) Binary {
	return Binary{name, sync.OnceValues(func() (string, error) {
		if os.Getenv("UNMOOR_TEST_FROM_SOURCE") != "" {
			return src.build(name)
		}
		if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return filepath.Abs(path)
			}
		}
		if _, err := exec.LookPath("micromamba"); err != nil {
			return src.build(name)
		}
		prefix, err := cached("conda-"+digest(packages...), func(dir string) error {
			fmt.Fprintf(os.Stderr, "installing %s from conda-forge\n", strings.Join(packages, " "))
			args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
			_, err := output("", "micromamba", append(args, packages...)...)
			return err
		})
		if err != nil {
			return "", fmt.Errorf("installing %s (set UNMOOR_TEST_FROM_SOURCE=1 to build it instead): %w", name, err)
		}
		return filepath.Join(prefix, "bin", packagedAs), nil
	})}
}

// cached returns the cache's directory for key, which fill creates unless an earlier call completed.
func cached(key string, fill func(dir string) error) (string, error) {
	return locked(key, func(dir string) error {
		marker := filepath.Join(dir, ".complete")
		if _, err := os.Stat(marker); err == nil {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		return os.WriteFile(marker, nil, 0o600)
	})
}

// locked calls use with the cache's directory for key, while no other process does.
func locked(key string, use func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "unmoor", key)
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", fmt.Errorf("locking %s: %w", dir, err)
	}
	defer lock.Close()
	return dir, use(dir)
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))[:12]
}

func output(dir, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
