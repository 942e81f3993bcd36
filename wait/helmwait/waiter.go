package helmwait

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/unmoor-dev/unmoor/wait"
)

// helmWaiter maps each method of kube.Waiter to a condition.
type helmWaiter struct {
	waiter    *wait.Waiter
	settings  settings
	readers   []wait.StatusReader
	hooksOnly bool
}

func (w *helmWaiter) Wait(resources kube.ResourceList, timeout time.Duration) error {
	return w.wait(wait.Ready, resources, timeout)
}

func (w *helmWaiter) WaitWithJobs(resources kube.ResourceList, timeout time.Duration) error {
	return w.wait(wait.Jobs, resources, timeout)
}

func (w *helmWaiter) WatchUntilReady(resources kube.ResourceList, timeout time.Duration) error {
	return w.wait(wait.Hooks, resources, timeout)
}

func (w *helmWaiter) WaitForDelete(resources kube.ResourceList, timeout time.Duration) error {
	return w.wait(wait.Deleted, resources, timeout)
}

func (w *helmWaiter) wait(condition wait.Condition, resources kube.ResourceList, timeout time.Duration) error {
	if w.hooksOnly && condition != wait.Hooks {
		return nil
	}
	objects := make([]wait.Object, len(resources))
	for i, info := range resources {
		var err error
		if objects[i], err = objectFor(condition, info); err != nil {
			return err
		}
	}
	ctx := w.settings.contextFor(condition)
	// As in Helm, a negative timeout is none.
	if timeout = cmp.Or(timeout, kube.DefaultStatusWatcherTimeout); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	_, err := w.waiter.For(ctx, condition, objects, wait.WithStatusReaders(w.readers...))
	return err
}

func objectFor(condition wait.Condition, info *resource.Info) (wait.Object, error) {
	live, err := meta.Accessor(info.Object)
	if err != nil {
		return wait.Object{}, fmt.Errorf("reading the metadata of %q: %w", info.Name, err)
	}
	kind := info.Object.GetObjectKind().GroupVersionKind()
	if info.Mapping != nil {
		kind = info.Mapping.GroupVersionKind
	}
	object := wait.Object{
		Group:     kind.Group,
		Kind:      kind.Kind,
		Namespace: cmp.Or(info.Namespace, live.GetNamespace()),
		Name:      cmp.Or(info.Name, live.GetName()),
	}
	// What Helm deletes is built from a manifest, where a pasted UID would make
	// a live object look gone. All else is the API server's answer to a write.
	if condition != wait.Deleted {
		object.ResourceVersion = live.GetResourceVersion()
	}
	if condition == wait.Hooks {
		object.UID = live.GetUID()
	}
	return object, nil
}
