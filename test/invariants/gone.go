package invariants

import (
	"cmp"
	"fmt"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

// calledGone returns the deletes of a teardown that claimed success.
func (e *evidence) calledGone() audit.Requests {
	if !e.tearsDown() || !e.reportsSuccess() {
		return nil
	}
	return e.deletes()
}

func unreadDeletes(e *evidence) []string {
	lastRead := map[objectKey]time.Time{}
	read := func(r *audit.Request, at time.Time) {
		if at.After(lastRead[keyOf(r)]) {
			lastRead[keyOf(r)] = at
		}
	}
	for _, r := range e.History {
		const found, notFound = 200, 404
		switch {
		case r.Actor != e.Actor || r.Code != found && r.Code != notFound:
		case r.Verb == "get" || r.Verb == "list":
			read(r, r.Received)
		case r.Verb == "watch" && r.Code == found:
			read(r, cmp.Or(r.Closed, time.Now()))
		}
	}
	return describe(e.calledGone().Where(func(r *audit.Request) bool {
		for _, scope := range []objectKey{keyOf(r), {r.Type(), r.Namespace, ""}, {r.Type(), "", r.Name}, {r.Type(), "", ""}} {
			if lastRead[scope].After(r.Received) {
				return false
			}
		}
		return true
	}))
}

func survivors(e *evidence) []string {
	var details []string
	for _, r := range e.calledGone() {
		switch live, err := e.live(collectionOf(r), preconditionUID(r)); {
		case err != nil:
			details = append(details, fmt.Sprintf("%s, and it cannot be read: %v", r, err))
		case live:
			details = append(details, r.String()+", and it is still there")
		}
	}
	return details
}
