package diagnose

import (
	"context"
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/diagnose/rules"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/manifestfile"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/upgrade"
)

const (
	// InputMayBeCut notes that a manifest ends earlier than the stored one.
	InputMayBeCut finding.ID = "input-may-be-cut"
	// InstalledElsewhere notes that a release which would be installed has the name of one in another namespace.
	InstalledElsewhere finding.ID = "installed-elsewhere"
)

// Forecast is the result of [Check].
type Forecast struct {
	rules.Forecast
	// Install is whether the release has no revision to upgrade from.
	Install bool
	// Objects counts the next manifest's, with its hooks.
	Objects    int
	BlindSpots []facts.BlindSpot
}

// Check says what an upgrade of a release, or of an owner's release, to a rendered chart would do.
func Check(ctx context.Context, c cluster.Reader, target object.Ref, rendered *manifestfile.Rendered, options facts.Options) (Forecast, error) {
	owner, err := ownerOf(ctx, c, target)
	if err != nil {
		return Forecast{}, err
	}
	if owner != nil {
		target, options.Driver = owner.Release(), owner.Driver
	}
	records, err := history.Load(ctx, c, options.Driver, target.Namespace, target.Name)
	if err != nil {
		return Forecast{}, err
	}
	apis, err := c.APIs(ctx)
	if err != nil {
		return Forecast{}, err
	}
	marks := records.Marks()
	if owner != nil && len(records.Records) == 0 {
		marks = owner.Marks()
	}
	u, err := upgrade.Next(apis, records, marks, rendered)
	if err != nil {
		return Forecast{}, err
	}
	return facts.Gather(ctx, c, options, func(s *facts.Facts) Forecast {
		f := Forecast{Forecast: rules.CheckUpgrade(s, records, owner, u), Install: u.Install, Objects: len(u.To) + len(u.Hooks)}
		if rendered.Release == nil {
			f.Notes = slices.Concat(f.Notes, inputNotes(s, u, len(f.Rejected) > 0), namesakes(s, u, target))
		}
		f.BlindSpots = s.BlindSpots()
		return f
	})
}

// inputNotes are for the output of helm template, which has no end mark.
func inputNotes(s *facts.Facts, u *upgrade.Upgrade, rejected bool) []finding.Finding {
	switch {
	case u.LacksDataHooks:
		s.NoteBlind("it has no hooks, and the last revision has one that may be data", "whether the input is whole")
	case u.LacksEnd() && u.LacksWorkloads():
		s.NoteBlind("it ends before the first workload", "whether the input is whole")
	case !u.LacksEnd() && (!u.Shortened || !rejected):
		return nil
	}
	return []finding.Finding{{
		ID: InputMayBeCut, Summary: "The input lacks the end of the stored manifest. If the chart still has that, the input was cut short",
		Fix: "The JSON of helm upgrade --dry-run=server cannot be cut short unnoticed.",
	}}
}

// namesakes is for a wrong -n, which helm template's output does not show.
func namesakes(s *facts.Facts, u *upgrade.Upgrade, target object.Ref) []finding.Finding {
	if !u.Install {
		return nil
	}
	note := finding.Finding{ID: InstalledElsewhere, Summary: "A release of this name is in another namespace", Fix: "If you meant that one, give its namespace with -n."}
	all, _ := s.WithoutBlindSpots().Releases("", s.Driver) // A tenant may not look.
	for _, other := range all {
		if other.Name == target.Name && other.Ref() != target {
			note.Objects = append(note.Objects, other.Ref())
		}
	}
	if len(note.Objects) == 0 {
		return nil
	}
	return []finding.Finding{note}
}

func ownerOf(ctx context.Context, c cluster.Reader, target object.Ref) (*manager.Owner, error) {
	switch {
	case target.Is(object.Release):
		// With no owner to be seen, the records are still all that Helm goes by.
		if owner, found, _ := owners.List(ctx, c, "", target.Namespace).Of(target); found {
			return &owner, nil
		}
		return nil, nil //nolint:nilnil // Plain Helm has no owner.
	case !target.Is(object.HelmRelease, object.HelmChart):
		return nil, fmt.Errorf("%s cannot be checked; name a release, a Flux helmrelease or a k3s helmchart", target)
	}
	owner, err := owners.Get(ctx, c, target)
	if err == nil && owner.Remote {
		err = fmt.Errorf("%s installs into another cluster; check %s with that cluster's --context", target, owner.Release())
	}
	return &owner, err
}
