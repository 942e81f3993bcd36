package invariants

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// Planted is an object that a test has declared to be another's.
type Planted struct {
	UID   types.UID
	Since time.Time
}

// CheckPlanted returns the breaches of PlantedUntouched. It is no part of Check, because a manager that a run sets off
// writes under its own name, and perhaps after the run has ended.
func CheckPlanted(history audit.Requests, list Lister, planted []Planted) []Breach {
	e := gather(Run{History: history, List: list})
	var breaches []Breach
	for _, p := range planted {
		for _, detail := range e.harmTo(p) {
			breaches = append(breaches, Breach{PlantedUntouched, detail})
		}
	}
	return breaches
}

func (e *evidence) harmTo(p Planted) []string {
	candidates := e.lives(func(r *audit.Request) bool { return mentions(r, string(p.UID)) })
	i := slices.IndexFunc(candidates, func(l *life) bool { return l.uid == p.UID })
	if i < 0 {
		return []string{fmt.Sprintf("the history has no object with the UID %s", p.UID)}
	}
	object := candidates[i]
	var details []string
	for _, r := range object.writes {
		if r.Received.After(p.Since) && r.User != audit.HarnessUser && !isUpkeep(r) {
			details = append(details, fmt.Sprintf("%s, by %s (%s)", r, r.User, r.UserAgent))
		}
	}
	// What goes with its namespace or its CRD leaves no delete in the history.
	if live, err := e.live(object.collection(), string(p.UID)); err == nil && !live && !object.wasDeleted() {
		details = append(details, object.String()+" is gone")
	}
	return details
}

// isUpkeep reports whether a write is Kubernetes' own care for an object, such as binding a claim or reporting status.
func isUpkeep(r *audit.Request) bool {
	return r.Verb != "delete" && (r.User == audit.ControllerManagerUser || r.UserAgent == "kubelet")
}
