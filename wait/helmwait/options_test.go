package helmwait

import (
	"context"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/statusreaders"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/unmoor-dev/unmoor/wait"
)

type label struct{}

// This fails when a new version of Helm renames the fields behind its options.
func TestEveryOptionOfHelmIsUnderstood(t *testing.T) {
	labelled := func(name string) context.Context { return context.WithValue(t.Context(), label{}, name) }
	methods := map[wait.Condition]func(context.Context) kube.WaitOption{
		wait.Ready:   kube.WithWaitMethodContext,
		wait.Jobs:    kube.WithWaitWithJobsMethodContext,
		wait.Hooks:   kube.WithWatchUntilReadyMethodContext,
		wait.Deleted: kube.WithWaitForDeleteMethodContext,
	}
	for own, option := range methods {
		s, err := readOptions([]kube.WaitOption{
			option(labelled("own")),
			kube.WithWaitContext(labelled("general")),
			kube.WithKStatusReaders(&statusreaders.DelegatingStatusReader{}),
			kube.WithStatusComputeWorkers(4),
		})
		if err != nil || len(s.readers) != 1 {
			t.Fatalf("got %d readers and the error %v", len(s.readers), err)
		}
		for condition := range methods {
			want := "general"
			if condition == own {
				want = "own"
			}
			if got := s.contextFor(condition).Value(label{}); got != want {
				t.Errorf("with a context for %s, %s got %v, want %s", own, condition, got, want)
			}
		}
	}
}

func TestAUIDPastedIntoAManifestCannotFakeADeletion(t *testing.T) {
	pasted := &unstructured.Unstructured{}
	pasted.SetKind("ConfigMap")
	pasted.SetUID("from-another-cluster")
	got, err := objectFor(wait.Deleted, &resource.Info{Namespace: "shop", Name: "web", Object: pasted})
	if want := (wait.Object{Kind: "ConfigMap", Namespace: "shop", Name: "web"}); err != nil || got != want {
		t.Errorf("got %#v and the error %v", got, err)
	}
}

func TestUseBeforeInitIsAnError(t *testing.T) {
	if err := Use(action.NewConfiguration()); err == nil {
		t.Error("got no error")
	}
}
