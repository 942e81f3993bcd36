package cluster

import (
	"errors"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
)

// ErrConfined means that a client from [Client.Confine] was asked to write outside its namespace, and sent nothing.
var ErrConfined = errors.New("unmoor does not write outside the namespace that it acts for")

// Confine returns a client that reads as this one does, and writes only to objects in one namespace. It is for work
// that follows what a tenant wrote, where there is no account of the tenant's to act as.
func (c *Client) Confine(namespace string) (*Client, error) {
	config := rest.CopyConfig(c.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return confinedTransport{namespace, next} })
	return build(config, c.clock, c.served)
}

type confinedTransport struct {
	namespace string
	next      http.RoundTripper
}

func (t confinedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// No name can hold a slash, so only a path into the namespace has this in it.
	inside := strings.Contains(request.URL.Path, "/namespaces/"+t.namespace+"/")
	if request.Method != http.MethodGet && !inside && !strings.HasSuffix(request.URL.Path, "/selfsubjectaccessreviews") {
		return nil, ErrConfined
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper is as for [clockTransport].
func (t confinedTransport) WrappedRoundTripper() http.RoundTripper {
	return t.next
}
