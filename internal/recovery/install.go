package recovery

import (
	"fmt"
	"slices"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// Findings about the hooks of an interrupted first install.
const (
	// InstallHooksSkipped means that install hooks did not succeed, and that no upgrade runs them.
	InstallHooksSkipped finding.ID = "install-hooks-skipped"
	// AwaitsInstall means that a release is marked uninstalled, so that the next install runs its hooks.
	AwaitsInstall finding.ID = "awaits-install"
)

// planInstallHooks makes the next run an install, if hooks of the first have not run. Helm takes a release that is
// uninstalled for one to install, and adopts the objects that have its marks.
func (p *Plan) planInstallHooks(s Snapshot, options Options, found *Classification) {
	lock, locked := s.lock()
	missed := s.missedInstallHooks()
	if _, deployed := s.History.LastDeployed(); !locked || deployed || lock.Status() != history.PendingInstall || len(missed) == 0 {
		return
	}
	skipped := finding.Finding{
		ID: InstallHooksSkipped, Object: s.Release, Evidence: missed, Summary: "The next run is an upgrade, so these install hooks will not run",
		Fix: "If the release needs them, apply them yourself. This prints them:", Command: advice.ShowHooks(s.Release),
	}
	switch replaced := s.lostByInstall(); {
	case s.Owner != nil, len(replaced) > 0 && options.SkipInstallHooks:
		// A manager unlocks the record and upgrades by itself, and does not install over a record.
		p.note(skipped)
	case len(replaced) > 0:
		skipped.Summary = "Install hooks have not run, and a new install would replace hook objects that data may depend on"
		skipped.Objects, skipped.Flags = replaced, []string{"--skip-install-hooks"}
		p.refuse(skipped)
	default:
		e := &found.edits[slices.IndexFunc(found.edits, func(e edit) bool { return e.record.Ref == lock.Ref })]
		e.change.Status, e.change.Description = history.Uninstalled, "Marked uninstalled by unmoor, so that the next install runs its hooks; its objects stay"
		e.change.Annotations = map[string]string{history.AwaitsInstallAnnotation: "true"}
		e.does[0] = "mark it uninstalled, so that the next run is an install"
		p.note(finding.Finding{
			ID: AwaitsInstall, Object: s.Release, Evidence: missed, Summary: "No object is deleted. The next install adopts them, and runs every install hook",
			Fix: "Run helm upgrade --install. To remove the release instead, use unmoor delete: helm uninstall would leave its objects.",
		})
	}
}

// missedInstallHooks describes the hooks that did not succeed, and that an upgrade would not run.
func (s Snapshot) missedInstallHooks() (missed []string) {
	for _, hook := range s.Writer.Hooks {
		only := func(install, upgrade string) bool { return hook.Stored.On(install) && !hook.Stored.On(upgrade) }
		switch phase := hook.Stored.LastRun.Phase; {
		case !only("pre-install", "pre-upgrade") && !only("post-install", "post-upgrade"):
		case phase == "":
			missed = append(missed, fmt.Sprintf("%s never began", hook.Ref))
		case phase == history.HookFailed || hook.Failed:
			missed = append(missed, fmt.Sprintf("%s failed", hook.Ref))
		case phase != history.HookSucceeded && (hook.Runs() || !hook.Exists()):
			missed = append(missed, fmt.Sprintf("%s began, and was not seen to succeed", hook.Ref))
		}
	}
	return missed
}

// lostByInstall returns the hook objects that a new install would delete, and that are data or may hold the password
// to some. What an upgrade replaces too is no loss of the repair's.
func (s Snapshot) lostByInstall() (replaced []object.Ref) {
	stores := slices.ContainsFunc(s.Writer.Objects, func(o writer.Object) bool {
		return (o.Exists() || o.Err != nil) && (o.Is(object.StatefulSet) || data.MayBe(s.APIs, &o.Meta))
	})
	for _, hook := range s.Writer.Hooks {
		deleted := hook.Replaced() || slices.Contains(hook.Stored.DeletePolicies, "hook-succeeded")
		if (hook.Exists() || hook.Err != nil) && deleted && hook.Stored.On("pre-install", "post-install") && !hook.Stored.On("pre-upgrade", "post-upgrade") &&
			!hook.Is(object.CRD) && (s.holdsData(hook.Meta) || hook.Is(object.Secret) && stores) {
			replaced = append(replaced, hook.Ref)
		}
	}
	return replaced
}
