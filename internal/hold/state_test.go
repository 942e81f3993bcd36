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
	term := func(holder Holder, in time.Duration) string {
		return Term{Holder: holder, Expires: now.Add(in)}.encode()
	}
	for name, c := range map[string]struct {
		term    string
		written time.Duration
		want    bool
	}{
		"within its term":               {term("a command", time.Minute), 0, true},
		"expired":                       {term("a command", -time.Second), -time.Minute, false},
		"the controller's own":          {term(Controller, time.Minute), 0, false},
		"far ahead, and just written":   {term("a command", 1000*time.Hour), 0, true},
		"far ahead, and written before": {term("a command", 1000*time.Hour), -MaxTerm, false},
		"written in the future":         {term("a command", 1000*time.Hour), 999 * time.Hour, false},
		"not a term":                    {"for ever", 0, false},
	} {
		got, hasTerm := TermOn(object.Meta{Annotations: map[string]string{TermAnnotation: c.term}, Written: now.Add(c.written)})
		if !hasTerm || got.Commanded(now) != c.want {
			t.Errorf("%s: hasTerm is %t, commanded is %t", name, hasTerm, got.Commanded(now))
		}
	}
}
