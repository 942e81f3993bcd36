package helmwait

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/clusterreader"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/unmoor-dev/unmoor/wait"
)

// kstatusReader runs a reader that was written for Helm's own waiter.
type kstatusReader struct {
	engine.StatusReader
	cluster engine.ClusterReader
}

func adaptReaders(config *rest.Config, readers []engine.StatusReader) ([]wait.StatusReader, error) {
	if len(readers) == 0 {
		return nil, nil
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for status readers: %w", err)
	}
	objects, objectsErr := dynamic.NewForConfigAndClient(config, client)
	mapper, mapperErr := apiutil.NewDynamicRESTMapper(config, client)
	if err := errors.Join(objectsErr, mapperErr); err != nil {
		return nil, fmt.Errorf("making a client for status readers: %w", err)
	}
	cluster := &clusterreader.DynamicClusterReader{DynamicClient: objects, Mapper: mapper}
	adapted := make([]wait.StatusReader, len(readers))
	for i, reader := range readers {
		adapted[i] = kstatusReader{StatusReader: reader, cluster: cluster}
	}
	return adapted, nil
}

func (r kstatusReader) Read(ctx context.Context, object *unstructured.Unstructured) (wait.Verdict, error) {
	result, err := r.ReadStatusForObject(ctx, r.cluster, object)
	switch {
	case err != nil:
		return wait.Verdict{}, err
	case result == nil:
		return wait.Verdict{}, errors.New("it returned no status")
	case result.Error != nil:
		return wait.Verdict{}, result.Error
	}
	return wait.Verdict{
		Met:    result.Status == status.CurrentStatus,
		Failed: result.Status == status.FailedStatus,
		Reason: result.Message,
	}, nil
}
