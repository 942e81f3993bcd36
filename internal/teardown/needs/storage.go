package needs

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/internal/teardown/cascade"
	"github.com/unmoor-dev/unmoor/internal/teardown/observe"
)

// mounters returns, for each claim, the deleted workloads that mount it.
func (f *finder) mounters() func(claim object.Ref) []*cascade.Item {
	byName, byPrefix := map[object.Ref][]*cascade.Item{}, map[object.Ref][]*cascade.Item{}
	for _, w := range f.workloads {
		for _, name := range w.Claims {
			ref := object.NewRef(object.Claim, w.Namespace, name)
			byName[ref] = append(byName[ref], w.Item)
		}
		for _, prefix := range w.SetClaims {
			ref := object.NewRef(object.Claim, w.Namespace, prefix)
			byPrefix[ref] = append(byPrefix[ref], w.Item)
		}
	}
	return func(claim object.Ref) []*cascade.Item {
		prefix := object.NewRef(object.Claim, claim.Namespace, claim.Name[:max(strings.LastIndex(claim.Name, "-"), 0)])
		return slices.Concat(byName[claim], byPrefix[prefix])
	}
}

// mounts comes first in the table, since Kubernetes itself keeps a claim until its Pods are gone, and a volume until its claim is.
func (f *finder) mounts() {
	mounters := f.mounters()
	for _, claim := range f.byKind[object.Claim] {
		n := Need{Users: mounters(claim.Ref), Providers: []*cascade.Item{claim}}
		if claim.Parent != nil {
			n.Users = append(n.Users, claim.Parent) // Its controller would make the claim again.
		}
		f.add(n)
	}
	if len(f.c.Volumes)+len(f.byKind[object.Volume]) == 0 {
		return
	}
	volumes, _ := data.ListVolumes(f.s) // The plan says what follows from a failure.
	for _, volume := range volumes.All {
		if item, claim := f.c.Item(volume.UID), f.c.Item(volume.ClaimUID); item != nil && claim != nil {
			f.add(Need{Providers: []*cascade.Item{item}}, claim.Meta)
		}
	}
}

const storageLoss = "Their volumes may no longer be mounted, unmounted or deleted afterwards, and their disks keep costing money."

// storage finds the users of each StorageClass and each driver that is deleted. A driver is deleted with its CSIDriver,
// and also with a provisioner or a node plugin that names it.
func (f *finder) storage() {
	candidates := f.controllersWhere(func(w *workload) bool {
		plugin := slices.ContainsFunc(w.HostPaths, func(path string) bool { return strings.Contains(path, "/plugins") })
		return plugin || len(w.may(true, "", "persistentvolumes", "delete")) > 0
	})
	if len(candidates)+len(f.byKind[object.StorageClass])+len(f.byKind[object.CSIDriver]) == 0 {
		return
	}
	classes, err := observe.Namings(f.s, snapshot.Scope{Kind: object.StorageClass}, observe.ClassController)
	f.unlisted("the storage of the target", object.StorageClass, err)
	volumes, err := data.ListVolumes(f.s)
	f.unlisted("the storage of the target", object.Volume, err)

	// drivers has the names of each one's classes.
	drivers := map[string][]string{}
	for _, item := range f.byKind[object.CSIDriver] {
		drivers[item.Name] = nil
	}
	for _, volume := range volumes.All {
		drivers[cmp.Or(volume.Driver, volume.Provisioner)] = nil
	}
	for _, class := range classes {
		drivers[class.Names[0]] = append(drivers[class.Names[0]], class.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(drivers)) {
		if name != "" {
			f.driver(name, drivers[name], candidates, volumes.All)
		}
	}
}

func (f *finder) driver(name string, classes []string, candidates []*workload, volumes []data.Volume) {
	registered := f.c.At(object.NewRef(object.CSIDriver, "", name))
	var deletedClasses []*cascade.Item
	for _, class := range classes {
		if item := f.c.At(object.NewRef(object.StorageClass, "", class)); item != nil {
			deletedClasses = append(deletedClasses, item)
		}
	}
	n, presumed := Need{What: "the storage driver " + name, Loss: storageLoss}, f.beside(registered)
	if registered != nil {
		n.Providers = append(n.Providers, registered)
	}
	for _, w := range candidates {
		withIt := func(item *cascade.Item) bool { return item != nil && item.Unit != nil && item.Unit == w.Unit }
		if w.Mentions(name) || w.isOf(name) || withIt(registered) || slices.ContainsFunc(deletedClasses, withIt) {
			n.Providers = append(n.Providers, w.Item)
		}
	}
	if len(n.Providers)+len(deletedClasses) == 0 {
		return
	}
	// The resources of a storage system, such as its pools, hold the volumes.
	system := f.c.Where(func(item *cascade.Item) bool {
		return item.IsCustom() && held(item.Meta) && contains(name, project(item.Group))
	})
	if len(n.Providers) > 0 {
		own := slices.DeleteFunc(slices.Clone(volumes), func(v data.Volume) bool { return v.Driver != name && v.Provisioner != name })
		users := slices.Concat(f.usersOfVolumes(n.What, own, classes), f.naming(n.What, observe.Drivers, is(name), podMakers...))
		f.add(n, users...)
		f.add(Need{Strength: Likely, Providers: slices.Concat(presumed, system)}, users...)
		f.attachments(own, slices.Concat(n.Providers, presumed))
	}
	for _, class := range deletedClasses {
		what := class.Ref.String()
		users := f.usersOfVolumes(what, slices.DeleteFunc(slices.Clone(volumes), func(v data.Volume) bool { return v.Class != class.Name }), []string{class.Name})
		of := Need{Providers: []*cascade.Item{class}, What: what, Loss: storageLoss}
		if len(n.Providers) > 0 {
			of.Strength = Likely // The driver's need names the same users.
		}
		f.add(of, users...)
		f.add(Need{Strength: Likely, Providers: slices.Concat(f.beside(class), system)}, users...)
	}
}

// usersOfVolumes returns the claims of some volumes and classes, the volumes that have yet to be deleted, and the deleted
// workloads that have to unmount one.
func (f *finder) usersOfVolumes(what string, volumes []data.Volume, classes []string) []*object.Meta {
	users := f.naming(what, observe.StorageClassName, func(name string) bool { return slices.Contains(classes, name) }, object.Claim)
	f.unlisted(what, object.Claim, f.s.ListOne(snapshot.Scope{Kind: object.Claim}))
	seen := map[types.UID]bool{}
	for _, claim := range users {
		seen[claim.UID] = true
	}
	for _, volume := range volumes {
		claim := f.s.ByUID(volume.ClaimUID)
		if claim != nil && !seen[claim.UID] {
			users = append(users, claim)
		}
		if f.c.Item(volume.UID) != nil || claim == nil && volume.ClaimUID != "" && volume.Policy == corev1.PersistentVolumeReclaimDelete {
			users = append(users, volume.Meta)
		}
	}
	mounters := f.mounters()
	for _, user := range users {
		if user.Is(object.Claim) {
			for _, item := range mounters(user.Ref) {
				users = append(users, item.Meta)
			}
		}
	}
	return users
}

// attachments finds those of some volumes that no Pod which stays mounts.
func (f *finder) attachments(volumes []data.Volume, providers []*cascade.Item) {
	all, _ := observe.Namings(f.s, snapshot.Scope{Kind: object.VolumeAttachment}, observe.AttachedVolume) // What cannot be read cannot be waited for.
	claims, mounters := map[string]object.Ref{}, f.mounters()
	for _, volume := range volumes {
		claims[volume.Name] = volume.Claim
	}
	for _, attachment := range all {
		claim, ours := claims[attachment.Names[0]]
		if ours && claim.Name != "" && f.c.Item(attachment.UID) == nil && !slices.ContainsFunc(inventory.PodsUsing(f.s, claim), func(pod object.Ref) bool { return f.c.At(pod) == nil }) {
			item := []*cascade.Item{{Meta: attachment.Meta}}
			f.Attachments = append(f.Attachments, item...)
			f.add(Need{Strength: Likely, Users: mounters(claim), Providers: item})
			f.add(Need{Strength: Likely, Users: item, Providers: providers})
		}
	}
}
