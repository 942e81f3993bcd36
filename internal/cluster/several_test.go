package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// numbered serves ConfigMaps whose names are the numbers below size, and counts the requests and the objects sent.
type numbered struct {
	size              int
	expires           bool
	requests, objects atomic.Int64
}

func (n *numbered) configMap(i int) corev1.ConfigMap {
	n.objects.Add(1)
	return corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}}
}

func (n *numbered) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.requests.Add(1)
	fail := func(code int, reason metav1.StatusReason) {
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "reason": %q, "details": {"kind": "configmaps", "name": %q}}`, code, reason, path.Base(r.URL.Path))
	}
	from, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	var answer any
	switch i, err := strconv.Atoi(path.Base(r.URL.Path)); {
	case err == nil && i >= n.size:
		fail(http.StatusNotFound, metav1.StatusReasonNotFound)
		return
	case err == nil:
		answer = n.configMap(i)
	case from > 0 && n.expires:
		fail(http.StatusGone, metav1.StatusReasonExpired)
		return
	default:
		list := corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
		for i = from; i < min(from+limit, n.size); i++ {
			list.Items = append(list.Items, n.configMap(i))
		}
		if i < n.size {
			list.Continue, list.RemainingItemCount = strconv.Itoa(i), new(int64(n.size-i))
		}
		answer = list
	}
	if err := json.NewEncoder(w).Encode(answer); err != nil {
		panic(err)
	}
}

func TestSeveralCostsWhatWasAskedFor(t *testing.T) {
	for name, tc := range map[string]struct {
		size, from, to    int
		expires           bool
		requests, objects int64
	}{
		"a few":                     {size: 1000, from: 10, to: 13, requests: 3, objects: 3},
		"all that there are":        {size: 1000, to: 1000, requests: 4, objects: 1000},
		"the first of many":         {size: 100000, to: 20, requests: 1, objects: 100},
		"a small share of many":     {size: 100000, from: 5000, to: 5020, requests: 21, objects: 120},
		"some absent from a list":   {size: 30, from: 20, to: 40, requests: 1, objects: 30},
		"some absent, read by name": {size: 1000, from: 990, to: 1010, requests: 21, objects: 110},
		"a list that expires":       {size: 300, to: 300, expires: true, requests: 52, objects: 300},
	} {
		t.Run(name, func(t *testing.T) {
			server := &numbered{size: tc.size, expires: tc.expires}
			var refs []object.Ref
			for i := tc.from; i < tc.to; i++ {
				refs = append(refs, object.NewRef(object.ConfigMap, "shop", strconv.Itoa(i)))
			}
			names, errs := Several(t.Context(), answering(t, server.ServeHTTP), refs, func(_ int, u *unstructured.Unstructured) (string, error) { return u.GetName(), nil })
			for i, ref := range refs {
				if exists := tc.from+i < tc.size; exists && (errs[i] != nil || names[i] != ref.Name) || !exists && !errors.Is(errs[i], ErrAbsent) {
					t.Errorf("%s: got %q and %v", ref, names[i], errs[i])
				}
			}
			if requests, objects := server.requests.Load(), server.objects.Load(); requests != tc.requests || objects != tc.objects {
				t.Errorf("got %d objects in %d requests, want %d in %d", objects, requests, tc.objects, tc.requests)
			}
		})
	}
}
