package faults

import "testing"

// TestRegressions replays the faults that once found a bug, whatever the sample holds.
func TestRegressions(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name    string
		flow    func(*stage)
		trouble func(recording) fault
	}{
		{"a finished target was taken for a misspelt one", deleteSeveral, func(recording) fault {
			return killBefore(write{"delete", "apps", "deployments", "loose", 1})
		}},
		{"a stray that had been replaced failed the rollback", recoverRollback, func(recording) fault {
			return recreated(write{"delete", "", "configmaps", "stray", 1})
		}},
		{"status reports by Flux used up the attempts of a repair", recoverHeld, conflicts},
		{"an edit whose reply was lost was taken for another's", recoverFenced, lostReplies},
		{"one failed request made the controller list from the start", controllerRepair, failing},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := flow{c.name, c.flow}
			clean := record(t, f)
			if seen := replay(t, f, clean, c.trouble(clean.recording)); seen.struck == 0 {
				t.Errorf("the fault had nothing to strike among %v", seen.writes)
			}
		})
	}
}
