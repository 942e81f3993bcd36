package hold

import (
	"testing"
	"time"

	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestWhoseSuspension(t *testing.T) {
	for _, c := range []struct {
		by   []string
		want Suspension
	}{{[]string{"unmoor"}, Ours}, {[]string{"flux", "unmoor"}, Shared}, {[]string{"flux"}, Theirs}, {nil, Theirs}} {
		if got := SuspensionOf(manager.Owner{Suspended: true, SuspendedBy: c.by}); got != c.want {
			t.Errorf("suspended by %v: got %d, want %d", c.by, got, c.want)
		}
	}
}

func TestHowLongACommandIsLeftAlone(t *testing.T) {
	now := time.Unix(1e9, 0)
	claim := func(holder Holder, in time.Duration) string {
		return Claim{Holder: holder, Expires: now.Add(in)}.encode()
	}
	for name, c := range map[string]struct {
		claim   string
		written time.Duration
		want    bool
	}{
		"within its term":               {claim("a command", time.Minute), 0, true},
		"expired":                       {claim("a command", -time.Second), -time.Minute, false},
		"the controller's own":          {claim(Controller, time.Minute), 0, false},
		"far ahead, and just written":   {claim("a command", 1000*time.Hour), 0, true},
		"far ahead, and written before": {claim("a command", 1000*time.Hour), -MaxTerm, false},
		"written in the future":         {claim("a command", 1000*time.Hour), 999 * time.Hour, false},
		"not a claim":                   {"for ever", 0, false},
	} {
		got, claimed := ClaimOn(object.Meta{Annotations: map[string]string{ClaimAnnotation: c.claim}, Written: now.Add(c.written)})
		if !claimed || got.Commanded(now) != c.want {
			t.Errorf("%s: claimed is %t, commanded is %t", name, claimed, got.Commanded(now))
		}
	}
}
