package invariants

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

var saysGone = regexp.MustCompile(`Gone, and confirmed|"outcome": ?"gone"`)

// calledGone returns the deletes of a teardown that claimed success.
func (e *evidence) calledGone() audit.Requests {
	if !e.tearsDown() || !e.Succeeded && !saysGone.MatchString(e.Output) {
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
	live, listed := map[string]bool{}, map[string]bool{}
	for _, r := range e.calledGone() {
		objectPath, _, _ := strings.Cut(r.URI, "?")
		if collection := path.Dir(objectPath); !listed[collection] {
			listed[collection] = true
			objects, err := e.List(collection)
			if err != nil {
				details = append(details, fmt.Sprintf("%s cannot be read: %v", collection, err))
			}
			for _, object := range objects {
				live[string(object.UID)] = true
			}
		}
		if live[preconditionUID(r)] {
			details = append(details, r.String()+", and it is still there")
		}
	}
	return details
}

// recordsOfDeletedOwners finds the releases that outlived an owner which the run deleted and called gone.
func recordsOfDeletedOwners(e *evidence) []string {
	var details []string
	for _, r := range e.calledGone().Where(isOwner) {
		release, local := e.before(r).release()
		if !local {
			continue
		}
		secrets, err := e.List("/api/v1/namespaces/" + release.namespace + "/secrets")
		if err != nil {
			details = append(details, fmt.Sprintf("the records of %s cannot be read: %v", release.name, err))
		}
		for _, secret := range secrets {
			status := secret.Labels["status"]
			ours := secret.Labels["owner"] == "helm" && secret.Labels["name"] == release.name
			if ours && !e.madeAfter(objectKey{"secrets", secret.Namespace, secret.Name}, r) && status != "uninstalled" && status != "superseded" && status != "failed" {
				details = append(details, fmt.Sprintf("%s, and its record %s is still %s", r, secret.Name, status))
			}
		}
	}
	return details
}

// madeAfter reports whether an object was created after a request.
func (e *evidence) madeAfter(key objectKey, request *audit.Request) bool {
	return len(e.byObject[key].Where(func(r *audit.Request) bool { return r.Verb == "create" && r.Received.After(request.Received) })) > 0
}
