package binaries

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Root returns the top directory of this checkout.
var Root = sync.OnceValues(func() (string, error) {
	return output("", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/unmoor-dev/unmoor")
})

// A source is a main package that a module under test/tools pins.
type source struct {
	module, pkg string
	// stamp returns the linker flags that tell the program its version.
	stamp func(moduleDir string) (string, error)
}

func fromSource(name string, src source) Binary {
	return Binary{name, sync.OnceValues(func() (string, error) { return src.build(name) })}
}

func (s source) build(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	moduleDir := filepath.Join(root, "test", "tools", s.module)
	pins, err := os.ReadFile(filepath.Join(moduleDir, "go.mod"))
	if err != nil {
		return "", err
	}
	dir, err := cached(name+"-"+digest(string(pins)), func(dir string) error {
		fmt.Fprintf(os.Stderr, "building %s from source, which takes minutes the first time\n", name)
		stamp := ""
		if s.stamp != nil {
			if stamp, err = s.stamp(moduleDir); err != nil {
				return err
			}
		}
		_, err := output(moduleDir, "go", "build", "-ldflags", "-s -w "+stamp, "-o", filepath.Join(dir, name), s.pkg)
		return err
	})
	return filepath.Join(dir, name), err
}

func kubernetesStamp(moduleDir string) (string, error) {
	version, err := pinnedVersion(moduleDir, "k8s.io/kubernetes")
	if err != nil {
		return "", err
	}
	major, rest, _ := strings.Cut(strings.TrimPrefix(version, "v"), ".")
	minor, _, _ := strings.Cut(rest, ".")
	const format = "-X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s "
	return fmt.Sprintf(format, "k8s.io/component-base/version", version, major, minor) +
		fmt.Sprintf(format, "k8s.io/client-go/pkg/version", version, major, minor), nil
}

func helmStamp(module string) func(string) (string, error) {
	return func(moduleDir string) (string, error) {
		version, err := pinnedVersion(moduleDir, module)
		return "-X " + module + "/internal/version.version=" + version, err
	}
}

// KustomizationCRD returns the CRD that comes with [KustomizeController].
func KustomizationCRD() ([]byte, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	dir, tools := "", filepath.Join(root, "test", "tools", "flux")
	if _, err = output(tools, "go", "mod", "download", "github.com/fluxcd/kustomize-controller"); err == nil {
		dir, err = output(tools, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/fluxcd/kustomize-controller")
	}
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "config", "crd", "bases", "kustomize.toolkit.fluxcd.io_kustomizations.yaml"))
}

func pinnedVersion(moduleDir, module string) (string, error) {
	return output(moduleDir, "go", "list", "-m", "-f", "{{.Version}}", module)
}

// buildUnmoor builds to one place for each checkout, where go skips the link if nothing changed.
func buildUnmoor() (string, error) {
	if path := os.Getenv("UNMOOR_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir, err := locked("checkout-"+digest(root), func(dir string) error {
		_, err := output(root, "go", "build", "-buildvcs=false", "-ldflags", "-s -w", "-o", filepath.Join(dir, "unmoor"), "./cmd/unmoor")
		return err
	})
	return filepath.Join(dir, "unmoor"), err
}
