// Package upgrade works out what Helm would send to the API server for a manifest, and sends the same as dry runs.
//
// That is a server-side apply under Helm's field manager, or Helm 3's patch. With the output of helm template, a first
// install is tried as plain creates, and an upgrade by the last record's apply method. A custom resource is not tried if its
// CRD cannot be read, since an aggregated API could ignore the dry run.
//
// Helm's JSON names its release, and cannot be cut short unnoticed. The output of helm template is compared with the stored
// manifest instead, and is refused if it ends inside a stored object. If it only lacks the end, that is a note, and a blind
// spot if no workload is left or a hook that may be data is missing.
//
// The server's messages quote values. Only field paths and reasons are printed, and the object's values and the release's
// Secret values are taken out of a webhook's or a policy's message. About a Secret or a ConfigMap no message is printed.
package upgrade

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manifestfile"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// MaxRecord is the most that a Secret or a ConfigMap holds.
const MaxRecord = 1 << 20

const (
	plainHelm = "helm"
	fluxHelm  = "helm-controller"
)

// Upgrade is one upgrade, or first install. It can hold Secret data: never print it.
type Upgrade struct {
	Marks object.Marks
	// Install is whether the release has no revision to upgrade from.
	Install bool
	// ServerSide is whether Helm applies on the server, under the name FieldManager.
	ServerSide   bool
	FieldManager string
	// From are the objects of the revision that Helm compares with, and To those of the next.
	From, To []history.Entry
	// Hooks are those that this run makes.
	Hooks []history.Entry
	// CRDs are those of crds/ folders, and EarlierCRDs those that the last record has.
	CRDs, EarlierCRDs []history.Entry
	// RecordSize is at least what the record would take.
	RecordSize int
	// Shortened is whether the input's last object is the beginning of a stored one. LacksDataHooks is whether it has no
	// hook at all, where the last revision had one that may be data. Input that is cut short looks like either.
	Shortened, LacksDataHooks bool

	from, to map[object.Ref]history.Entry
}

// Base returns the record that Helm's next upgrade compares with.
func Base(release history.Release) (history.Record, bool) {
	newest, ok := release.NewestReadable()
	if !ok || newest.Status() == history.Uninstalled {
		return history.Record{}, false
	}
	if deployed, ok := release.LastDeployed(); ok {
		return deployed, true
	}
	return newest, true
}

// Again returns the upgrade that would apply one of a release's revisions once more.
func Again(apis *cluster.APIs, release history.Release, record history.Record) (*Upgrade, error) {
	u, err := from(apis, release, release.Marks())
	if err != nil {
		return nil, err
	}
	_, deployed := release.LastDeployed()
	u.ServerSide = record.Payload.ApplyMethod == "ssa"
	if u.To, err = u.parse(apis, record.Payload.Manifest); err != nil {
		return nil, err
	}
	for _, hook := range record.Payload.Hooks {
		if hook.On(events(!deployed && record.Revision == 1)...) {
			entries, _ := u.parse(apis, hook.Manifest) // Helm has parsed it, to find its events.
			u.Hooks = append(u.Hooks, entries...)
		}
	}
	u.to = index(u.To)
	return u, nil
}

// Next returns the upgrade to a rendered chart. It fails if that is not whole, or not this release's.
func Next(apis *cluster.APIs, release history.Release, marks object.Marks, rendered *manifestfile.Rendered) (*Upgrade, error) {
	u, err := from(apis, release, marks)
	if err != nil {
		return nil, err
	}
	var all []byte
	for _, o := range rendered.Templates {
		entry := u.entry(apis, o)
		hook, isHook := o.GetAnnotations()[object.HookAnnotation]
		switch all = append(all, entry.JSON...); {
		case !isHook:
			u.To = append(u.To, entry)
		case slices.ContainsFunc(events(u.Install), func(event string) bool { return slices.Contains(words(hook), event) }):
			u.Hooks = append(u.Hooks, entry)
		}
	}
	for _, o := range rendered.CRDs {
		u.CRDs = append(u.CRDs, u.entry(apis, o))
	}
	if stored := rendered.Release; stored != nil {
		all, u.ServerSide = stored.JSON, stored.ApplyMethod == "ssa"
	}
	// Compression and base64 together never make it half as large again.
	if len(all) > MaxRecord*2/3 {
		u.RecordSize = len(history.Pack(all))
	}
	u.to = index(u.To)
	return u, u.matches(release, rendered)
}

func from(apis *cluster.APIs, release history.Release, marks object.Marks) (u *Upgrade, err error) {
	base, ok := Base(release)
	u = &Upgrade{Marks: marks, Install: !ok, FieldManager: plainHelm}
	if !ok {
		return u, nil
	}
	newest, _ := release.NewestReadable()
	u.ServerSide = newest.Payload.ApplyMethod == "ssa"
	// Helm writes its records under the name under which it applies.
	if i := slices.IndexFunc(newest.Writers, func(w object.Writer) bool { return strings.Contains(w.Name, plainHelm) }); i >= 0 {
		u.FieldManager = newest.Writers[i].Name
	}
	for _, file := range base.Payload.CRDFiles {
		entries, _ := u.parse(apis, file) // An upgrade does not read it either.
		u.EarlierCRDs = append(u.EarlierCRDs, entries...)
	}
	u.From, err = u.parse(apis, base.Payload.Manifest)
	u.from = index(u.From)
	return u, err
}

// parse gives each entry the namespace that it ends up in. A kind that is not served shows when it is tried.
func (u *Upgrade) parse(apis *cluster.APIs, manifest string) ([]history.Entry, error) {
	entries, err := history.ParseManifest(manifest)
	for i := range entries {
		entries[i].Ref, _ = entries[i].In(apis, u.Marks.Namespace)
	}
	return entries, err
}

func (u *Upgrade) entry(apis *cluster.APIs, o manifestfile.Object) history.Entry {
	kind := o.GroupVersionKind()
	entry := history.Entry{Ref: object.NewRef(kind.GroupKind(), o.GetNamespace(), o.GetName()), Version: kind.Version}
	entry.JSON, _ = json.Marshal(o.Object) //nolint:errchkjson // What was decoded encodes.
	entry.Ref, _ = entry.In(apis, u.Marks.Namespace)
	return entry
}

func index(entries []history.Entry) map[object.Ref]history.Entry {
	byRef := make(map[object.Ref]history.Entry, len(entries))
	for _, entry := range entries {
		byRef[entry.Ref] = entry
	}
	return byRef
}

func events(install bool) []string {
	if install {
		return []string{"pre-install", "post-install"}
	}
	return []string{"pre-upgrade", "post-upgrade"}
}

func words(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' })
}

// Meta returns the metadata that an entry has in its manifest.
func Meta(entry history.Entry) object.Meta {
	var written metav1.PartialObjectMetadata
	_ = json.Unmarshal(entry.JSON, &written) // A field of the wrong type is left out, and the rest is read.
	m := object.NewMeta(entry.GroupKind(), &written)
	m.Namespace = written.Namespace
	return m
}

// Dropped returns the objects that the next manifest lacks. Helm deletes each, unless the live object is to be kept.
func (u *Upgrade) Dropped() (dropped []object.Ref) {
	for _, entry := range u.From {
		if _, stays := u.to[entry.Ref]; !stays && entry.Name != "" {
			dropped = append(dropped, entry.Ref)
		}
	}
	return dropped
}

// DeletedHooks returns the hooks that Helm deletes: to make them again, or once they have succeeded.
func (u *Upgrade) DeletedHooks() (deleted []object.Ref) {
	for _, hook := range u.Hooks {
		policies := words(Meta(hook).Annotations["helm.sh/hook-delete-policy"])
		if hook.Name != "" && !hook.Is(object.CRD) && !slices.Equal(policies, []string{"hook-failed"}) {
			deleted = append(deleted, hook.Ref)
		}
	}
	return deleted
}

// Changes returns the objects that the next manifest adds, or gives another content.
func (u *Upgrade) Changes() (changed []history.Entry) {
	for _, entry := range u.To {
		if string(u.from[entry.Ref].JSON) != string(entry.JSON) {
			changed = append(changed, entry)
		}
	}
	if changed = append(changed, u.Hooks...); u.Install {
		changed = append(changed, u.CRDs...)
	}
	return changed
}
