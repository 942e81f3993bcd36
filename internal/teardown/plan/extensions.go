package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// extensions are the webhooks and APIServices that are deleted, and those that may be left calling a Service that is.
type extensions struct {
	all []snapshot.Extension
	// dead are those that are deleted and have no backend.
	dead map[types.UID]bool
}

func findExtensions(s *snapshot.Snapshot, c *cascade.Cascade) (extensions, error) {
	e := extensions{dead: map[types.UID]bool{}}
	hasService := len(c.OfKind(object.Service)) > 0
	var failed error
	for _, kind := range []schema.GroupKind{object.ValidatingWebhooks, object.MutatingWebhooks, object.APIService} {
		deleted := len(c.OfKind(kind)) > 0
		if !deleted && !hasService {
			continue
		}
		found, err := observe.Extensions(s, kind)
		if e.all = append(e.all, found...); deleted && s.Blind(snapshot.Scope{Kind: kind}) == nil {
			failed = cmp.Or(failed, err)
		}
	}
	for _, extension := range e.all {
		e.dead[extension.UID] = c.Item(extension.UID) != nil && observe.Dead(s, extension)
	}
	return e, failed
}

// servers returns [Plan.Servers] and [Plan.Withdrawn].
func (e extensions) servers(c *cascade.Cascade) (map[string]types.UID, map[string]bool) {
	servers, withdrawn := map[string]types.UID{}, map[string]bool{}
	for _, extension := range e.all {
		if extension.Group != "" && c.Item(extension.UID) != nil {
			servers[extension.Group], withdrawn[extension.Group] = extension.UID, withdrawn[extension.Group] || e.dead[extension.UID]
		}
	}
	return servers, withdrawn
}

// stranded returns those that stay and call a Service that is deleted.
func (e extensions) stranded(c *cascade.Cascade) []snapshot.Extension {
	return slices.DeleteFunc(slices.Clone(e.all), func(extension snapshot.Extension) bool {
		return c.Item(extension.UID) != nil || !slices.ContainsFunc(extension.Services, func(service object.Ref) bool { return c.At(service) != nil })
	})
}
