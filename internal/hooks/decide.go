package hooks

import (
	"slices"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// step is what a run does about one hook.
type step string

const (
	// leave takes the hook as it is.
	leave step = "leave"
	// await waits for the Job or Pod of an interrupted attempt.
	await step = "await"
	// makeAnew removes what has the hook's name, if anything does, and creates the hook.
	makeAnew step = "make anew"
)

// begun reports whether an earlier attempt got as far as a Job or a Pod.
func begun(hooks []Hook) bool {
	return slices.ContainsFunc(hooks, func(h Hook) bool { return h.Runs() && h.Phase != "" })
}

// stepFor decides by the object that has the hook's name, which is the zero Meta if none has.
func stepFor(hook Hook, live object.Meta, resumed bool) step {
	switch {
	case hook.Done():
		return leave
	case live.UID == "" || live.Terminating():
		return makeAnew
	case hook.lasting || resumed && !hook.Runs():
		// A running Job's token would die with its ServiceAccount.
		return leave
	case hook.Runs() && hook.Phase == history.HookRunning:
		// The old object is removed before a record says Running, so this one is from the interrupted attempt.
		return await
	default:
		return makeAnew
	}
}

// toTidy returns the indexes of the hooks that their policies delete, in the order of deletion. The hooks are those
// that were reached: all succeeded, but for the last if lastFailed.
func toTidy(reached []Hook, lastFailed bool) []int {
	var indexes []int
	for i, hook := range slices.Backward(reached) {
		policy := onSuccess
		if lastFailed && i == len(reached)-1 {
			policy = onFailure
		}
		if slices.Contains(hook.policies, policy) && !hook.lasting {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
