package facts

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
)

// BlindSpot is all that went unseen for one reason. Nothing is known of it, least of all that it is absent.
type BlindSpot struct {
	Reason string   `json:"reason"`
	Unseen []string `json:"unseen"`
}

// Unseen notes a read that failed. An object that is confirmed absent has been seen.
func (s *Facts) Unseen(what string, err error) {
	if err == nil || cluster.Absent(err) {
		return
	}
	var reason string
	switch {
	case apierrors.IsForbidden(err):
		reason = "forbidden"
	case errors.Is(err, cluster.ErrDiscovery):
		reason = "the API is not answering"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, cluster.ErrNoAnswer):
		reason = "no answer in time"
	case ConversionFailed(err):
		reason = "conversion fails"
	default:
		reason = Brief(err.Error())
	}
	s.blind[reason] = append(s.blind[reason], what)
}

// unseenKind notes a list that failed.
func (s *Facts) unseenKind(kind schema.GroupKind, namespace string, err error) {
	if err == nil {
		return
	}
	what := strings.ToLower(kind.String())
	if served, err := s.APIs.Kind(kind); err == nil {
		what = served.FullName()
	}
	if namespace != "" {
		what += " in " + namespace
	}
	s.Unseen(what, err)
}

// BlindSpots returns all that the pass could not see, by reason.
func (s *Facts) BlindSpots() []BlindSpot {
	var spots []BlindSpot
	for _, reason := range slices.Sorted(maps.Keys(s.blind)) {
		spots = append(spots, BlindSpot{reason, SortedSet(s.blind[reason])})
	}
	return spots
}

// WithoutBlindSpots returns the same facts for an extra look, whose failed reads are not reported.
func (s *Facts) WithoutBlindSpots() *Facts {
	quiet := *s
	quiet.blind = map[string][]string{}
	return &quiet
}

// NoteBlind notes some things that could not be seen, and why.
func (s *Facts) NoteBlind(reason string, unseen ...string) {
	s.blind[reason] = append(s.blind[reason], unseen...)
}

// ConversionFailed reports whether a request failed in a conversion webhook.
func ConversionFailed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook")
}
