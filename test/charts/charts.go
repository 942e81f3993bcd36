// Package charts holds the charts that tests install.
package charts

import "embed"

// Files has each chart in a directory of its name.
//
//go:embed operator
var Files embed.FS
