package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// The faults of this file forge no answer: someone else really writes between unmoor's read and its write.

// conflicts edits each object just before the first try at a write to it.
func conflicts(clean recording) fault {
	return fault{kind: "conflict", passing: true, inject: func(c *call) bool {
		if c.firstTryAt(clean) {
			c.touch()
		}
		return false
	}}
}

// conflictsForGood edits an object before every try at one write.
func conflictsForGood(w write) fault {
	return fault{kind: "conflict-for-good", at: w.String(), slow: true, inject: func(c *call) bool {
		if c.write == w {
			c.touch()
		}
		return false
	}}
}

func (c *call) touch() {
	if c.object == "" {
		return
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"test.unmoor.dev/touched": "%s, try %d"}}}`, c.write, c.try)
	switch err := c.proxy.raw().Patch(types.MergePatchType).AbsPath(c.object).Body(patch).Do(c.proxy.Ctx).Error(); {
	case err == nil:
		c.strike()
	case !apierrors.IsNotFound(err):
		c.proxy.T.Errorf("editing %s: %v", c.object, err)
	}
}

func (s *stage) raw() rest.Interface { return s.Client.Discovery().RESTClient() }

// replaceable reports whether a write's object can be made again at once, and with no effect on others.
func replaceable(w write) bool {
	if w.name == "kube-root-ca.crt" {
		return false // Kubernetes makes it again by itself.
	}
	return w.verb == "delete" && slices.Contains([]string{"configmaps", "secrets", "clusterroles", "things"}, w.resource) ||
		w.verb == "patch" && w.resource == "secrets"
}

// A replacement is an object that took the place of another, under its name.
type replacement struct {
	path string
	uid  types.UID
	// stranger is whether the original had a release's marks, which the replacement lacks.
	stranger bool
}

// recreated replaces an object just before a write to it, and requires that the write miss the new one.
func recreated(w write) fault {
	var used atomic.Bool
	return fault{kind: "recreated", at: w.String(), inject: func(c *call) bool {
		if c.write != w || used.Swap(true) {
			return false
		}
		made, err := c.proxy.replace(c.object)
		if err != nil {
			if !apierrors.IsNotFound(err) { // The collector was faster.
				c.proxy.T.Errorf("replacing %s: %v", c.object, err)
			}
			return false
		}
		c.strike()
		c.proxy.replaced.Store(made)
		reply := c.forward()
		if reply.Code != http.StatusConflict && reply.Code != http.StatusUnprocessableEntity {
			c.proxy.T.Errorf("%s was meant for an object that has been replaced, and got %d", w, reply.Code)
		}
		c.answer(reply)
		return true
	}}
}

func (s *stage) read(objectPath string) (*unstructured.Unstructured, error) {
	body, err := s.raw().Get().AbsPath(objectPath).Do(s.Ctx).Raw()
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(body)
}

func (s *stage) replace(objectPath string) (*replacement, error) {
	object, err := s.read(objectPath)
	if err != nil {
		return nil, err
	}
	made := &replacement{path: objectPath, stranger: object.GetAnnotations()["meta.helm.sh/release-name"] != ""}
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetOwnerReferences(nil)
	object.SetManagedFields([]metav1.ManagedFieldsEntry{})
	if made.stranger {
		object.SetLabels(nil)
		object.SetAnnotations(nil)
	}
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	if err := s.raw().Delete().AbsPath(objectPath).Do(s.Ctx).Error(); err != nil {
		return nil, err
	}
	body, err = s.raw().Post().AbsPath(path.Dir(objectPath)).SetHeader("Content-Type", "application/json").Body(body).Do(s.Ctx).Raw()
	err = errors.Join(err, object.UnmarshalJSON(body))
	made.uid = object.GetUID()
	return made, err
}

// dismissReplacement checks that a stranger has survived the run. It then takes away a replacement that the flow
// would have removed had it been the original, so that the end states can be compared.
func (s *stage) dismissReplacement(want state, finished bool) {
	s.T.Helper()
	made := s.replaced.Swap(nil)
	if made == nil {
		return
	}
	live, err := s.read(made.path)
	if !apierrors.IsNotFound(err) {
		s.Check(err)
	}
	survived := err == nil && live.GetUID() == made.uid
	if made.stranger && !survived && !s.takesAll {
		s.T.Errorf("%s was deleted, though it was made again without the release's marks", made.path)
	}
	stays := slices.ContainsFunc(want, func(line string) bool { return strings.Contains(line, "/"+s.portable(path.Base(made.path))+" ") })
	if survived && s.restores && len(live.GetOwnerReferences()) > 0 {
		s.T.Errorf("%s was given an owner, though it is not the object that was put back", made.path)
	}
	if survived && (s.restores || !stays && (made.stranger || finished)) {
		s.Check(s.raw().Delete().AbsPath(made.path).Do(s.Ctx).Error())
	}
}
