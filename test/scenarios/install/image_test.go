package install_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/content/oci"

	"github.com/unmoor-dev/unmoor/hack/package/image"
	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/chart"
)

func chartPath(e *cluster.Env) string {
	if dist != "" {
		return one(e, filepath.Join(dist, "unmoor-*.tgz"))
	}
	return chart.Dir()
}

func chartVersion(e *cluster.Env) string {
	loaded, err := loader.Load(chartPath(e))
	e.Check(err)
	return loaded.Metadata.AppVersion
}

func TestImageIsWhatTheChartNames(t *testing.T) {
	e := cluster.Parallel(t)
	archive := filepath.Join(e.Home, "image.tar")
	if dist != "" {
		archive = one(e, filepath.Join(dist, "unmoor_*_image.tar"))
	} else {
		e.Check(image.Write(archive, chartVersion(e), map[string]string{runtime.GOARCH: built(e)}))
	}
	_, named, _ := strings.Cut(e.Helm("template", "unmoor", chartPath(e)).OK().Omits("command:").Stdout, `image: "unmoor:`)
	tag, _, _ := strings.Cut(named, `"`)

	store, err := oci.NewFromTar(e.Ctx, archive)
	e.Check(err)
	options := oras.FetchBytesOptions{MaxBytes: 1 << 20}
	options.TargetPlatform = &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	_, text, err := oras.FetchBytes(e.Ctx, store, tag, options)
	e.Check(err)
	var manifest v1.Manifest
	e.Check(json.Unmarshal(text, &manifest))
	text, err = content.FetchAll(e.Ctx, store, manifest.Config)
	e.Check(err)
	var config v1.Image
	e.Check(json.Unmarshal(text, &config))
	layer, err := content.FetchAll(e.Ctx, store, manifest.Layers[0])
	e.Check(err)

	if config.Config.User != "65532:65532" {
		t.Errorf("the image runs as %q", config.Config.User)
	}
	entry := at(extract(e, layer, config.Config.Entrypoint[0]))
	recoversAndDeletes(e, func(args ...string) *cluster.Result { return e.Start(entry, args...).Wait() })
}

// extract writes one file of a layer to disk, with the rights that a user who does not own it has.
func extract(e *cluster.Env, layer []byte, name string) string {
	plain, err := gzip.NewReader(bytes.NewReader(layer))
	e.Check(err)
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if e.Check(err); "/"+header.Name != name {
			continue
		}
		data, err := io.ReadAll(files)
		e.Check(err)
		path := filepath.Join(e.Home, "entry-data")
		e.Check(os.WriteFile(path, data, 0o600))
		// By way of another process, so that no child of this one still has the program open for writing.
		run(e, "cp", path, path+"-copy")
		e.Check(os.Chmod(path+"-copy", header.FileInfo().Mode().Perm()&0o7<<6))
		return path + "-copy"
	}
}

func TestPluginAndChartShareAVersion(t *testing.T) {
	e := cluster.Parallel(t)
	plugin, err := os.ReadFile(filepath.Join(unpack(e), "plugin.yaml"))
	if e.Check(err); !strings.Contains(string(plugin), "\nversion: "+chartVersion(e)+"\n") {
		t.Errorf("the chart is at %s, and the plugin is:\n%s", chartVersion(e), plugin)
	}
}
