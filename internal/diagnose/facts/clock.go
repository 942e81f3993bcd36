package facts

import (
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Age says how long ago something was.
func (s *Facts) Age(since time.Time) string {
	return duration.HumanDuration(max(s.Now.Sub(since), 0))
}

// Overdue reports whether something has had its time. A Pod's deletion counts from the end of its grace period.
func (s *Facts) Overdue(since time.Time) bool {
	return s.Elapsed(since, s.OlderThan)
}

// Elapsed reports whether something was at least so long ago.
func (s *Facts) Elapsed(since time.Time, age time.Duration) bool {
	const lag = 2 * time.Second // The server's clock is read to the second, and a moment ago.
	return s.Now.Add(lag).Sub(since) >= age
}
