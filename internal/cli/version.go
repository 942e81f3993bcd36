package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/report"
)

// version is set by the linker in a release build.
var version string

type versionDocument struct {
	report.Header
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// buildVersion falls back on what go install and go build record.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			d := versionDocument{report.NewHeader("Version"), buildVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			a.out.Linef(report.Plain, "unmoor %s (%s, %s)", d.Version, d.Go, d.Platform)
			return finish(a, d, statusOK)
		},
	}
}
