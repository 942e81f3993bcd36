package inventory

import (
	"errors"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Source is the part of a record that names an object.
type Source int

// The sources, from the strongest claim to the weakest.
const (
	FromManifest Source = iota
	FromHook
	// FromCRDFolder is the chart's crds/, which Helm installs without marks and never removes.
	FromCRDFolder
)

// Named is an object that some revision of a release names, as the newest such revision has it.
type Named struct {
	// Entry's Ref has the namespace filled in.
	history.Entry
	Source Source
	// Hook is set if Source is FromHook.
	Hook *history.Hook
}

// NamedBy returns every object that any readable revision names, each once. If part of a record cannot be parsed,
// it returns the rest and an error.
func NamedBy(apis *cluster.APIs, release history.Release) ([]Named, error) {
	var (
		parser   history.ManifestParser
		all      []Named
		problems []error
	)
	namespace, index := release.Marks().Namespace, map[object.Ref]int{}
	for _, record := range slices.Backward(release.Records) {
		if record.Payload == nil {
			problems = append(problems, fmt.Errorf("revision %d: %w", record.Revision, record.Unreadable))
			continue
		}
		add := func(manifest string, source Source, hook *history.Hook) {
			entries, err := parser.Parse(manifest)
			if err != nil {
				problems = append(problems, fmt.Errorf("revision %d: %w", record.Revision, err))
			}
			for _, entry := range entries {
				entry.Ref, _ = entry.In(apis, namespace) // A kind that is not served shows when the object is looked up.
				named := Named{Entry: entry, Source: source, Hook: hook}
				switch i, seen := index[entry.Ref]; {
				case entry.Name == "":
				case !seen:
					index[entry.Ref] = len(all)
					all = append(all, named)
				case source < all[i].Source:
					all[i] = named
				}
			}
		}
		add(record.Payload.Manifest, FromManifest, nil)
		for i := range record.Payload.Hooks {
			add(record.Payload.Hooks[i].Manifest, FromHook, &record.Payload.Hooks[i])
		}
		for _, file := range record.Payload.CRDFiles {
			add(file, FromCRDFolder, nil)
		}
	}
	return all, errors.Join(problems...)
}
