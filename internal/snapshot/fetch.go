package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// A custom kind whose converter or API server is down can hang, or ask for retries without end. These bound what
// one page of such a kind costs before it counts as a blind spot.
const (
	customListLimit   = time.Minute
	selectedListLimit = 5 * time.Second
)

// widenFrom is the number of objects from which one list of their namespace is cheaper than a read of each, and the
// number of namespaces from which one list of the cluster is cheaper than a list of each.
const widenFrom = 4

// fetch makes, in parallel, the reads that the last call of the decision lacked. It leaves out a read that a wider one
// covers. If that one fails, the decision asks again and gets its own.
// It returns a failure that may pass, if there was one.
func (s *Snapshot) fetch(ctx context.Context, c cluster.Reader) (outage error) {
	scopes, refs := s.requests()
	questions := slices.Collect(maps.Keys(s.wantedAnswers))
	lists, metas, answers := make([][]object.Meta, len(scopes)), make([]object.Meta, len(refs)), make([]answer, len(questions))

	var reads []func() error
	for i, scope := range scopes {
		reads = append(reads, func() (err error) { lists[i], err = listScope(ctx, c, scope); return err })
	}
	for i, ref := range refs {
		reads = append(reads, func() (err error) { metas[i], err = c.GetMeta(ctx, ref); return err })
	}
	// Questions read whole objects, so fewer of them run at once.
	asked := make(chan []error, 1)
	go func() {
		asked <- cluster.Each(ctx, questions, func(i int, q question) error { answers[i] = s.wantedAnswers[q](ctx, c); return answers[i].err })
	}()
	errs := cluster.EachUpTo(ctx, cluster.MostInFlight-cluster.Parallelism/4, reads, func(_ int, read func() error) error { return read() })
	errs = append(<-asked, errs...)
	if i := slices.IndexFunc(errs, func(err error) bool { return cluster.MayPass(err) && !errors.Is(err, ctx.Err()) }); i >= 0 {
		outage = errs[i]
	}

	for i, q := range questions {
		s.answers[q] = answer{answers[i].value, errs[i]}
	}
	errs = errs[len(questions):]
	for i, scope := range scopes {
		s.Record(scope, lists[i], errs[i])
	}
	errs = errs[len(scopes):]
	for i, ref := range refs {
		if s.read[ref] = errs[i]; errs[i] == nil {
			s.put(metas[i])
		}
	}
	return outage
}

// requests returns the fewest lists and single reads that cover the wanted metadata.
func (s *Snapshot) requests() ([]Scope, []object.Ref) {
	lists := maps.Clone(s.wantedLists)
	widen := func(counts map[Scope]int, wider Scope) {
		_, tried := s.listed[wider]
		if counts[wider]++; counts[wider] >= widenFrom && !tried {
			lists[wider] = true
		}
	}
	objects, namespaces := map[Scope]int{}, map[Scope]int{}
	for ref := range s.wantedObjects {
		widen(objects, ScopeOf(ref))
	}
	for _, scope := range slices.Collect(maps.Keys(lists)) {
		widen(namespaces, Scope{Kind: scope.Kind, Labels: scope.Labels})
	}

	var scopes []Scope
	for scope := range lists {
		if all := scope.coveredBy(); !slices.ContainsFunc(all[:], func(wider Scope) bool { return wider != scope && lists[wider] }) {
			scopes = append(scopes, scope)
		}
	}
	var refs []object.Ref
	for ref := range s.wantedObjects {
		if !lists[ScopeOf(ref)] && !lists[Scope{Kind: ref.GroupKind()}] {
			refs = append(refs, ref)
		}
	}
	return scopes, refs
}

func listScope(ctx context.Context, c cluster.Reader, scope Scope) ([]object.Meta, error) {
	query, limit := cluster.Query{Kind: scope.Kind, Namespace: scope.Namespace, Labels: scope.Labels}, customListLimit
	if scope.Labels != "" {
		limit = selectedListLimit
	}
	if _, err := c.Kind(ctx, scope.Kind); errors.Is(err, cluster.ErrNotServed) {
		return nil, nil
	}
	if !object.NewRef(scope.Kind, "", "").IsCustom() {
		return c.ListMeta(ctx, query)
	}
	metas, err := c.ListMeta(cluster.WithPatience(ctx, limit), query)
	if apierrors.IsNotFound(err) && removed(ctx, c, scope.Kind) {
		err = nil
	}
	return metas, err
}

// removed reports whether a kind that discovery still shows is confirmed to have neither a CRD nor an API server of
// its own any more.
func removed(ctx context.Context, c cluster.Reader, name schema.GroupKind) bool {
	kind, err := c.Kind(ctx, name)
	if err != nil {
		return errors.Is(err, cluster.ErrNotServed)
	}
	if _, err := c.GetMeta(ctx, object.NewRef(object.CRD, "", kind.FullName())); !errors.Is(err, cluster.ErrAbsent) {
		return false
	}
	service, err := c.GetMeta(ctx, object.NewRef(object.APIService, "", kind.Version+"."+kind.Group))
	return errors.Is(err, cluster.ErrAbsent) || service.Labels["kube-aggregator.kubernetes.io/automanaged"] != ""
}
