package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// store is the [manager.Store] of one release.
type store struct {
	history.Release
}

func (store) Selector() string { return object.MarkedSelector }

func (store) MarksOf(m *object.Meta) (object.Marks, bool) { return m.Marks() }

func (r store) SetAside(m *object.Meta) bool {
	return m.Namespace == r.StorageNamespace && m.Labels[history.AsideLabel] == r.Name
}

// neverHelm begin the names of field managers that write marks, and do not run Helm.
var neverHelm = []string{
	"kubectl", "kube-", "k3s", "before-first-apply", "velero", "argocd", "kustomize-controller", "kapp", "reflector", "kubed", "config-syncer",
	"replicator", "kubernetes-replicator", "kyverno", "background-controller", "hnc", "external-secrets", "cert-manager",
}

// Copier is sure if a record shows under which name Helm wrote. With none, any program may have had Helm's SDK.
func (r store) Copier(m *object.Meta) (string, bool) {
	program := r.otherProgram(slices.DeleteFunc(slices.Clone(m.Writers), func(w object.Writer) bool { return !w.Marks }))
	known := slices.ContainsFunc(neverHelm, func(prefix string) bool { return strings.HasPrefix(program, prefix) })
	return program, program != "" && (known || len(r.Records) > 0)
}

// otherProgram returns the first of some field managers, unless one of them is Helm. Helm's SDK writes under the name
// of the program that it is part of, and writes the records under the same.
func (r store) otherProgram(writers []object.Writer) string {
	for _, w := range writers {
		wroteRecord := func(record history.Record) bool { return record.WrittenBy(w.Name) }
		runsHelm := strings.Contains(strings.ToLower(w.Name), "helm") || manager.RecognizeWriter(w.Name)
		if runsHelm || w.Name == cluster.FieldManager || slices.ContainsFunc(r.Records, wroteRecord) {
			return ""
		}
	}
	if len(writers) == 0 {
		return ""
	}
	return writers[0].Name
}

// Spares follows Helm. Its uninstall reads the record, and leaves an object with any value of the resource policy.
// Its upgrade reads the live object, and leaves it only for exactly "keep".
func (store) Spares(upgrade bool, entry *manager.Entry, live *object.Meta) string {
	policy, set := live.Annotations[object.ResourcePolicyAnnotation]
	switch {
	case upgrade && policy != "keep":
		return ""
	case !upgrade && entry != nil && entry.Keep && entry.Meta().Annotations[object.KeptAnnotation] == "":
		return "The manifest sets " + object.ResourcePolicyAnnotation + ", and helm uninstall leaves an object with any value of it"
	case object.Keep(live.Annotations), set && entry == nil:
		return fmt.Sprintf("The live object has %s: %q", object.ResourcePolicyAnnotation, policy)
	}
	return ""
}

func (r store) ReadRecords(ctx context.Context, c cluster.Reader) ([]object.Meta, error) {
	found := make([][]object.Meta, len(history.AnyDriver.Kinds()))
	errs := cluster.Each(ctx, history.AnyDriver.Kinds(), func(i int, kind schema.GroupKind) (err error) {
		found[i], err = c.ListMeta(ctx, cluster.Query{Kind: kind, Namespace: r.StorageNamespace, Labels: selectorOf(r.Name)})
		// A user who may not list a kind that the release does not use could not have stored it there.
		if used := len(r.Records) > 0 && r.Newest().Is(kind); !used && apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	return slices.Concat(found...), cluster.FirstError(errs)
}

func (r store) Journal(c cluster.ReadWriter) manager.Journal {
	record, _ := r.NewestReadable()
	return &journal{client: c, release: r.Release, record: record}
}
