// Package audit reads the API server's audit log as the history of requests, and above all of writes.
package audit

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// A Request is one call to the API server.
type Request struct {
	// Actor tells runs apart: it is the id of the harness's run, the UID of the Pod
	// whose token was used, or else the user's name.
	Actor string
	// User is who authenticated, and Impersonated whom they acted as, if anyone.
	User, Impersonated string
	UserAgent          string

	// Verb is Kubernetes' own: get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is empty for discovery and other plain paths.
	Group, Resource, Subresource string
	// Namespace is empty for a cluster-scoped object, also for a Namespace itself.
	Namespace, Name string
	URI             string
	DryRun          bool
	Code            int

	// Body is what a write sent: an object, a patch or DeleteOptions. Response is the
	// object as the write left it, or a Status. Both are JSON whatever was on the wire.
	Body, Response json.RawMessage

	// A watch is completed once it starts. Closed is when it ended, and is zero until then.
	Received, Completed, Closed time.Time
}

// IsWrite reports whether the request was of a kind that changes stored objects,
// whatever its outcome. Reviews and tokens are asked for with create, and store nothing.
func (r *Request) IsWrite() bool {
	return slices.Contains(writeVerbs, r.Verb) && r.Subresource != "token" &&
		r.Group != "authorization.k8s.io" && r.Group != "authentication.k8s.io"
}

// Succeeded reports whether the server accepted the request, and not as a dry run.
func (r *Request) Succeeded() bool { return r.Code/100 == 2 && !r.DryRun }

// Type is the resource with its group, as in "secrets" or "deployments.apps".
func (r *Request) Type() string { return strings.TrimSuffix(r.Resource+"."+r.Group, ".") }

func (r *Request) String() string {
	target := r.URI
	if r.Resource != "" {
		target = path.Join(r.Type(), r.Subresource) + " " + path.Join(r.Namespace, r.Name)
	}
	if r.DryRun {
		target += " (dry run)"
	}
	return fmt.Sprintf("%s %s: %d", r.Verb, target, r.Code)
}

// Requests is a history, in the order in which the server received them.
type Requests []*Request

// Where keeps the requests that match.
func (rs Requests) Where(match func(*Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r *Request) bool { return !match(r) })
}

// Writes keeps every attempt to write, refused ones too, but no dry run.
func (rs Requests) Writes() Requests {
	return rs.Where(func(r *Request) bool { return r.IsWrite() && !r.DryRun })
}

// Index is the position of the first successful request with this verb on the
// object of this type (see Request.Type) and name, or -1.
func (rs Requests) Index(verb, resourceType, name string) int {
	return slices.IndexFunc(rs, func(r *Request) bool {
		return r.Verb == verb && r.Type() == resourceType && r.Name == name && r.Succeeded()
	})
}

// CountByVerb counts the requests of each verb.
func (rs Requests) CountByVerb() map[string]int {
	counts := map[string]int{}
	for _, r := range rs {
		counts[r.Verb]++
	}
	return counts
}

func (rs Requests) String() string {
	var text strings.Builder
	for _, r := range rs {
		fmt.Fprintln(&text, r)
	}
	return text.String()
}
