package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// answering returns a client whose lists of ConfigMaps go to a handler.
func answering(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	c, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	c.served.apis = NewAPIs([]Kind{{GroupKind: object.ConfigMap, Version: "v1", Resource: "configmaps", Namespaced: true}})
	return c
}

func TestOnlyAListIsAnEmptyList(t *testing.T) {
	for body, empty := range map[string]bool{
		`{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"resourceVersion": "7"}, "items": []}`: true,
		`{"apiVersion": "v1", "kind": "ConfigMapList", "items": []}`:                                       true,
		`{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList"}`:                            false,
		`{"message": "please log in"}`:                                                                     false,
	} {
		c := answering(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		_, metaErr := c.ListMeta(t.Context(), Query{Kind: object.ConfigMap})
		_, wholeErr := List[struct{}](t.Context(), c, Query{Kind: object.ConfigMap})
		if (metaErr == nil) != empty || (wholeErr == nil) != empty {
			t.Errorf("%s: got %v for metadata, and %v for objects", body, metaErr, wholeErr)
		}
	}
}

func TestPatienceEndsARequestThatHangs(t *testing.T) {
	c := answering(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if _, err := c.ListMeta(WithPatience(WithPatience(t.Context(), time.Millisecond), time.Hour), Query{Kind: object.ConfigMap}); !errors.Is(err, ErrNoAnswer) {
		t.Errorf("got %v, want %v", err, ErrNoAnswer)
	}
}

func TestPatienceDoesNotCountTheWaitForATurn(t *testing.T) {
	fast := answering(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"resourceVersion": "7"}}`)
	})
	slow, err := New(&rest.Config{Host: fast.config.Host, QPS: 20})
	if err != nil {
		t.Fatal(err)
	}
	slow.served = fast.served
	ctx := WithPatience(t.Context(), time.Millisecond)
	if err := FirstError(Each(ctx, make([]Query, 5), func(int, Query) error {
		_, err := slow.ListMeta(ctx, Query{Kind: object.ConfigMap})
		return err
	})); err != nil {
		t.Error(err)
	}
}
