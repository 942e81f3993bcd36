package helmwait

import (
	"context"
	"fmt"
	"reflect"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	"helm.sh/helm/v4/pkg/kube"

	"github.com/unmoor-dev/unmoor/wait"
)

// settings are what a list of kube.WaitOption asked for.
type settings struct {
	// contexts has the general context under the empty condition.
	contexts map[wait.Condition]context.Context
	readers  []engine.StatusReader
}

var contextFields = map[string]wait.Condition{
	"ctx":                "",
	"waitCtx":            wait.Ready,
	"waitWithJobsCtx":    wait.Jobs,
	"watchUntilReadyCtx": wait.Hooks,
	"waitForDeleteCtx":   wait.Deleted,
}

func (s settings) contextFor(condition wait.Condition) context.Context {
	for _, key := range []wait.Condition{condition, ""} {
		if ctx, ok := s.contexts[key]; ok {
			return ctx
		}
	}
	return context.Background()
}

// readOptions applies Helm's options and reads the result. Helm hands them to
// other implementations of its interface but keeps their struct private, so
// only reflection can honour them. One that is not understood is an error,
// since dropping it could lose a cancellation.
func readOptions(opts []kube.WaitOption) (settings, error) {
	target := reflect.New(reflect.TypeFor[kube.WaitOption]().In(0).Elem())
	for _, opt := range opts {
		reflect.ValueOf(opt).Call([]reflect.Value{target})
	}
	s := settings{contexts: map[wait.Condition]context.Context{}}
	for field, private := range target.Elem().Fields() {
		// Verdicts make no requests here, so they need no pool of workers.
		if private.IsZero() || field.Name == "statusComputeWorkers" {
			continue
		}
		value := reflect.NewAt(field.Type, private.Addr().UnsafePointer()).Elem().Interface()
		condition, known := contextFields[field.Name]
		if ctx, ok := value.(context.Context); ok && known {
			s.contexts[condition] = ctx
		} else if s.readers, ok = value.([]engine.StatusReader); !ok {
			return settings{}, fmt.Errorf("helmwait does not know the wait option %q of this version of Helm", field.Name)
		}
	}
	return s, nil
}
