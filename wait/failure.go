package wait

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// errUnversioned marks an empty list that proves nothing.
var errUnversioned = errors.New("the answer to a list was empty and had no resourceVersion")

// isMissing reports whether err is the API server's word that this very object
// does not exist. A 404 for its namespace, for its kind or from a proxy is not.
func isMissing(err error, resource schema.GroupVersionResource, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name &&
		(details.Kind != "namespaces" || resource.Resource == "namespaces")
}

// isRefusal reports whether the request was understood and not allowed. Credentials that have expired are no
// refusal, since they may be renewed.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

// refusalClock tells a standing refusal from a passing one.
type refusalClock struct{ since time.Time }

// lasting takes the result of each attempt, and reports whether all those of
// the last refusalGrace were refused.
func (c *refusalClock) lasting(err error) bool {
	switch {
	case !isRefusal(err):
		c.since = time.Time{}
		return false
	case c.since.IsZero():
		c.since = time.Now()
	}
	return time.Since(c.since) >= refusalGrace
}
