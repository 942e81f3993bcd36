// Command package adds the chart and the image to the folder that GoReleaser has filled. Run it from the top of
// the checkout.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/unmoor-dev/unmoor/hack/package/image"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: package DIST")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(dist string) error {
	chart, err := loader.Load("charts/unmoor")
	if err != nil {
		return err
	}
	if _, err := chartutil.Save(chart, dist); err != nil {
		return err
	}
	binaries := map[string]string{}
	for _, arch := range []string{"amd64", "arm64"} {
		found, _ := filepath.Glob(filepath.Join(dist, "unmoor_linux_"+arch+"*", "unmoor")) // The pattern is valid.
		if len(found) != 1 {
			return fmt.Errorf("%s has %d binaries for linux/%s, not one", dist, len(found), arch)
		}
		binaries[arch] = found[0]
	}
	version := chart.Metadata.AppVersion
	return image.Write(filepath.Join(dist, "unmoor_"+version+"_image.tar"), version, binaries)
}
