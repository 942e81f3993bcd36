package sweep

import (
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/drain"
)

func TestListLimit(t *testing.T) {
	for window, want := range map[time.Duration]time.Duration{
		9 * time.Second:   3 * time.Second,
		120 * time.Second: drain.Share,
		drain.Window:      drain.Share,
		time.Hour:         10 * time.Minute,
	} {
		if got := (Sweep{Window: window}).listLimit(); got != want {
			t.Errorf("in a window of %s a listing has %s, want %s", window, got, want)
		}
	}
}
