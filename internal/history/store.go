package history

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Driver says where records are stored.
type Driver string

// The drivers that unmoor reads.
const (
	// AnyDriver looks in both places.
	AnyDriver  Driver = ""
	Secrets    Driver = "secret"
	ConfigMaps Driver = "configmap"
)

// ParseDriver reads the value of HELM_DRIVER.
func ParseDriver(name string) (Driver, error) {
	switch name {
	case "":
		return AnyDriver, nil
	case "secret", "secrets":
		return Secrets, nil
	case "configmap", "configmaps":
		return ConfigMaps, nil
	}
	return "", fmt.Errorf("HELM_DRIVER is %q, but unmoor reads only records that are in the cluster: the secret and configmap drivers", name)
}

// Kinds returns the kinds in which the driver stores records.
func (d Driver) Kinds() []schema.GroupKind {
	switch d {
	case Secrets:
		return []schema.GroupKind{object.Secret}
	case ConfigMaps:
		return []schema.GroupKind{object.ConfigMap}
	default:
		return []schema.GroupKind{object.Secret, object.ConfigMap}
	}
}

// ValidName reports whether records can be labelled with a name.
func ValidName(name string) bool {
	return name != "" && len(validation.IsValidLabelValue(name)) == 0
}

// Load reads all records of one release, with their payloads. A release with no record is not an error. One that
// is past the context's [Limits] is: see [ErrTooLarge].
func Load(ctx context.Context, c cluster.Reader, driver Driver, namespace, name string) (Release, error) {
	release := Release{Name: name, StorageNamespace: namespace}
	if namespace == "" || !ValidName(name) {
		return release, fmt.Errorf("%q in namespace %q cannot be the name of a Helm release", name, namespace)
	}
	total := newTally(limitsOf(ctx))
	ctx = cluster.WithMeter(ctx, total.Charge)
	var decoding sync.Mutex
	found := make([][]Record, len(driver.Kinds()))
	for i, err := range cluster.Each(ctx, driver.Kinds(), func(i int, kind schema.GroupKind) (err error) {
		query := cluster.Query{Kind: kind, Namespace: namespace, Labels: Selector + ",name=" + name, Page: total.Page}
		found[i], err = cluster.Collect(ctx, c, query, func(u *unstructured.Unstructured) (Record, bool, error) {
			decoding.Lock()
			defer decoding.Unlock()
			record, err := FromObject(ctx, u)
			if err == nil {
				err = total.add(record)
			}
			return record, true, err
		})
		return err
	}) {
		switch records := found[i]; {
		case apierrors.IsForbidden(err) && len(release.Records) > 0:
			// The release is in Secrets, and this user could not have stored it in ConfigMaps too.
		case err != nil:
			return release, fmt.Errorf("reading the records of %s: %w", release.Ref(), err)
		case len(records) > 0 && len(release.Records) > 0:
			return release, fmt.Errorf("%s has records in both Secrets and ConfigMaps; set HELM_DRIVER to secret or configmap", release.Ref())
		default:
			release.Records = append(release.Records, records...)
		}
	}
	sortRecords(release.Records)
	return release, nil
}

// maxFill is the longest history that is worth a request for each record.
const maxFill = 32

// Fill is [Load] for a release from [Index]. It reads the records by name, since a list makes the server go through
// every Secret of the namespace, once for each release. If a record is not as it was indexed, it loads them afresh.
func Fill(ctx context.Context, c cluster.Reader, driver Driver, indexed Release) (Release, error) {
	release, total := Release{Name: indexed.Name, StorageNamespace: indexed.StorageNamespace}, newTally(limitsOf(ctx))
	if len(indexed.Records) > maxFill {
		return Load(ctx, c, driver, release.StorageNamespace, release.Name)
	}
	for _, was := range indexed.Records {
		record, err := Read(ctx, c, was.Ref)
		if err != nil || record.ResourceVersion != was.ResourceVersion || total.add(record) != nil {
			return Load(ctx, c, driver, release.StorageNamespace, release.Name)
		}
		release.Records = append(release.Records, record)
	}
	return release, nil
}

// Read returns a record with its payload, as it is now.
func Read(ctx context.Context, c cluster.Reader, record object.Ref) (Record, error) {
	u, err := c.GetObject(ctx, record)
	if err != nil {
		return Record{}, err
	}
	return FromObject(ctx, u)
}

// Index lists the releases of a namespace, or of all if it is empty, from metadata alone: no record has its payload.
func Index(ctx context.Context, c cluster.Reader, driver Driver, namespace string) ([]Release, error) {
	return index(ctx, c, driver, namespace, Selector, "looking for Helm releases")
}

// IndexOf is [Index] for one name. It returns a release for each driver that has records of it.
func IndexOf(ctx context.Context, c cluster.Reader, driver Driver, namespace, name string) ([]Release, error) {
	if !ValidName(name) {
		return nil, nil
	}
	return index(ctx, c, driver, namespace, Selector+",name="+name, "reading the records of "+object.NewRef(object.Release, namespace, name).String())
}

func index(ctx context.Context, c cluster.Reader, driver Driver, namespace, selector, doing string) ([]Release, error) {
	found := make([][]object.Meta, len(driver.Kinds()))
	if err := cluster.FirstError(cluster.Each(ctx, driver.Kinds(), func(i int, kind schema.GroupKind) (err error) {
		found[i], err = c.ListMeta(ctx, cluster.Query{Kind: kind, Namespace: namespace, Labels: selector})
		if apierrors.IsForbidden(err) && driver == AnyDriver && kind == object.ConfigMap {
			err = fmt.Errorf("%w; if all records are Secrets, which is Helm's default, set HELM_DRIVER=secret", err)
		}
		return err
	})); err != nil {
		return nil, fmt.Errorf("%s: %w", doing, err)
	}
	return Group(slices.Concat(found...)), nil
}

// Group sorts the records among some objects into releases, in order of namespace and name.
func Group(metas []object.Meta) []Release {
	index := map[object.Ref]int{}
	var releases []Release
	for _, m := range metas {
		if !IsRecord(m) {
			continue
		}
		key := object.NewRef(m.GroupKind(), m.Namespace, m.Labels["name"])
		if _, ok := index[key]; !ok {
			index[key] = len(releases)
			releases = append(releases, Release{Name: key.Name, StorageNamespace: key.Namespace})
		}
		releases[index[key]].Records = append(releases[index[key]].Records, NewRecord(m))
	}
	for _, release := range releases {
		sortRecords(release.Records)
	}
	slices.SortStableFunc(releases, func(a, b Release) int { return object.Compare(a.Ref(), b.Ref()) })
	return releases
}

func sortRecords(records []Record) {
	slices.SortFunc(records, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), strings.Compare(a.Name, b.Name))
	})
}

// FromObject returns the record that a whole Secret or ConfigMap holds.
func FromObject(ctx context.Context, u *unstructured.Unstructured) (Record, error) {
	record := NewRecord(cluster.MetaOf(u))
	record.encoded, _, _ = unstructured.NestedString(u.Object, "data", "release")
	if record.Is(object.Secret) {
		// The server encodes a Secret's data itself, so this layer is always sound.
		inner, _ := base64.StdEncoding.DecodeString(record.encoded)
		record.encoded = string(inner)
	}
	record.Payload, record.Unreadable = decode(record.encoded, limitsOf(ctx))
	// A charge fails with the context, which says nothing of the record.
	if errors.Is(record.Unreadable, ErrTooLarge) || record.Unreadable != nil && errors.Is(record.Unreadable, ctx.Err()) {
		return Record{}, fmt.Errorf("%s: %w", record.Ref, record.Unreadable)
	}
	return record, nil
}
