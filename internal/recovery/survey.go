package recovery

import (
	"context"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
)

// Survey lets the releases of one cluster share their lists. For each list of records, the API server goes through
// every Secret of the namespace.
type Survey struct {
	// Releases have no payloads.
	Releases []history.Release

	byRef  map[object.Ref][]history.Release
	shared cluster.Reader
}

// NewSurvey lists the records of a namespace, or of all if it is empty.
func NewSurvey(ctx context.Context, c cluster.Reader, driver history.Driver, namespace string) (*Survey, error) {
	releases, err := history.Index(ctx, c, driver, namespace)
	if err != nil {
		return nil, err
	}
	s := &Survey{Releases: releases, byRef: map[object.Ref][]history.Release{}, shared: cluster.ListingOnce(c)}
	for _, release := range releases {
		s.byRef[release.Ref()] = append(s.byRef[release.Ref()], release)
	}
	return s, nil
}

func (s *Survey) history(ctx context.Context, c cluster.Reader, t Target) (history.Release, error) {
	if s != nil && len(s.Releases) >= release.Many {
		if indexed := s.byRef[t.Release]; len(indexed) == 1 && slices.Contains(t.Driver.Kinds(), indexed[0].Newest().GroupKind()) {
			return history.Fill(ctx, c, t.Driver, indexed[0])
		}
	}
	return history.Load(ctx, c, t.Driver, t.Release.Namespace, t.Release.Name)
}

func (s *Survey) reader(own cluster.Reader) cluster.Reader {
	if s == nil {
		return own
	}
	return s.shared
}
