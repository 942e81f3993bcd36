package teardown

import (
	"encoding/json"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/hooks"
	"github.com/unmoor-dev/unmoor/internal/inventory"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// addManagement adds what goes last of a release: its records, its owner, and what the manager made for the owner.
func (c *cascade) addManagement(u *Unit) {
	for i := range u.Release.Records {
		c.add(Item{Meta: &u.Release.Records[i].Meta, Reason: AsRecord, unit: u})
	}
	if record, ok := u.Release.NewestReadable(); ok {
		j, _ := readJournal(record)
		for _, uid := range j.Owners {
			c.goneOwners[uid] = u
		}
	}
	if u.Owner == nil {
		return
	}
	c.add(Item{Meta: &u.Owner.Meta, Reason: AsOwner, Via: u.Via, unit: u})
	for _, belonging := range u.Owner.Belongings {
		if m, err := c.world.Lookup(belonging); err == nil && u.Owner.Owns(*m) {
			c.add(Item{Meta: m, Reason: AsBelonging, Via: u.Owner.Ref, unit: u})
		}
	}
}

// addRelease adds what the release's records name, and what carries its marks.
func (c *cascade) addRelease(u *Unit) {
	if u.elsewhere() {
		return
	}
	isNamed := make(map[object.Ref]bool, len(u.named))
	for i := range u.named {
		named := &u.named[i]
		isNamed[named.Ref] = true
		switch m, err := c.world.Lookup(named.Ref); {
		case err == nil:
			c.addNamed(u, named, m)
		case inventory.Absent(err) && !c.hidden(named.Ref):
			c.absent[named.Ref] = u
			c.addClaimsOfAbsentSet(u, named)
		case named.Source != inventory.FromCRDFolder || c.Options.DeleteCRDs:
			c.unseen[named.Ref] = err
		}
	}
	for _, m := range c.world.MarkedBy(u.marks) {
		// Marks on an object with a live owner were copied there by a controller. It goes if its owner does.
		switch first, all := c.ownersGo(m); {
		case isNamed[m.Ref]:
		case u.orphans() && (len(u.named) > 0 || m.Is(object.ReplicaSet, object.ControllerRevision)):
			c.stay(m, orphaned)
		case len(m.Owners) == 0 || all && first == nil:
			c.addMarked(Item{Meta: m, Reason: ByMarks, unit: u})
		}
	}
	for _, m := range c.world.InNamespace(u.Release.StorageNamespace) {
		if m.Labels[history.AsideLabel] == u.Release.Name {
			c.stay(m, setAside)
		}
	}
	for _, claim := range c.world.OfKind(object.Claim) {
		if claim.Annotations[claimAnnotation] == u.Release.Ref().Path() {
			c.addSetClaim(claim, object.Ref{}, u)
		}
	}
}

func (c *cascade) addNamed(u *Unit, named *inventory.Named, m *object.Meta) {
	item := Item{Meta: m, Reason: InManifest, unit: u, named: named}
	_, marked := m.Marks()
	instance := m.Labels[object.InstanceLabel]
	switch {
	case m.MarkedBy(u.marks):
		c.addMarked(item)
	case marked, named.Source == inventory.FromManifest, named.Source == inventory.FromHook && !m.IsHook():
		c.stay(m, notOwned)
	case named.Keep || object.Keep(m.Annotations):
		c.stay(m, keptByPolicy)
	case m.Is(object.CRD) && c.Options.DeleteCRDs:
		item.Reason = InCRDFolder
		c.add(item)
	case m.Is(object.CRD):
		c.stay(m, chartCRD)
	case named.Source == inventory.FromCRDFolder, instance != "" && !strings.Contains(instance, u.marks.Name):
		c.stay(m, notOwned)
	case m.Namespace != u.Release.StorageNamespace && u.hookChoice(c.Options) == NoHooks:
		c.stay(m, outsideHook)
	default:
		item.Reason = AsHook
		c.add(item)
	}
}

func (c *cascade) addMarked(item Item) {
	if object.Keep(item.Annotations) || item.named != nil && item.named.Keep {
		c.stay(item.Meta, keptByPolicy)
		return
	}
	item.Foreign = !item.unit.vouchedFor(item.Meta)
	c.add(item)
}

// hidden reports whether a kind is missing from discovery although its CRD exists, as when no version is served.
func (c *cascade) hidden(ref object.Ref) bool {
	if _, err := c.world.APIs.Kind(ref.GroupKind()); err == nil {
		return false
	}
	for name := range c.definitions {
		if kind, ok := c.instanceKind(name); ok && kind == ref.GroupKind() {
			return true
		}
	}
	return false
}

// addClaimsOfAbsentSet finds the claims of a StatefulSet that only a record still describes. A record can be forged,
// so its word counts in its own namespace alone.
func (c *cascade) addClaimsOfAbsentSet(u *Unit, named *inventory.Named) {
	var set appsv1.StatefulSet
	if named.Is(object.StatefulSet) && named.Namespace == u.Release.StorageNamespace && json.Unmarshal(named.JSON, &set) == nil {
		set.Namespace = named.Namespace
		c.addSetClaims(&set, u)
	}
}

func (c *cascade) addSetClaims(set *appsv1.StatefulSet, u *Unit) {
	if set == nil || len(set.Spec.VolumeClaimTemplates) == 0 {
		return
	}
	ref := object.NewRef(object.StatefulSet, set.Namespace, set.Name)
	for _, claim := range c.world.OfKind(object.Claim) {
		if !inventory.MadeBy(claim, set) {
			continue
		}
		if policy := set.Spec.PersistentVolumeClaimRetentionPolicy; set.UID != "" && policy != nil &&
			policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
			// The set's controller makes it the claim's owner, if it has not yet.
			c.add(Item{Meta: claim, Reason: AsDependent, Via: ref, unit: u})
			continue
		}
		c.addSetClaim(claim, ref, u)
	}
}

func (c *cascade) addSetClaim(claim *object.Meta, set object.Ref, u *Unit) {
	marks, marked := claim.Marks()
	_, ownersGo := c.ownersGo(claim)
	switch {
	case marked && (u == nil || marks != u.marks), len(claim.Owners) > 0 && !ownersGo:
		c.stay(claim, notOwned)
	case object.Keep(claim.Annotations):
		c.stay(claim, keptByPolicy)
	case c.Options.Data == DataUndecided, c.Options.Data == ManifestData:
		c.stay(claim, unreachedClaim)
	default:
		c.add(Item{Meta: claim, Reason: AsSetClaim, Via: set, unit: u})
	}
}

// addOrphans adds what is left of the dependents of objects that an earlier attempt deleted. Without it, a Pod that
// outlasts its Deployment would be nobody's, and the release would pass for gone.
func (c *cascade) addOrphans() {
	if len(c.absent)+len(c.goneOwners) == 0 {
		return
	}
	for _, m := range c.world.All() {
		if first, all := c.ownersGo(m); !all || first != nil {
			continue
		}
		for _, owner := range m.Owners {
			u, ok := c.goneOwners[owner.UID]
			for _, ref := range inventory.Ancestry(c.world.APIs, m, owner) {
				if named, found := c.absent[ref]; found {
					u, ok = named, true
				}
			}
			// The garbage collector never follows a reference to a kind that is not served, so there a record's word
			// would be the only ground.
			_, unserved := c.world.APIs.Kind(m.OwnerRef(owner).GroupKind())
			if ok && (unserved == nil || u == nil || m.Namespace == u.Release.StorageNamespace) {
				c.add(Item{Meta: m, Reason: AsDependent, Via: m.OwnerRef(owner), unit: u})
			}
		}
	}
}

// isPostDelete reports whether an item is the object of a post-delete hook, which a resumed run may be waiting on.
func (i *Item) isPostDelete() bool {
	return i.Reason == AsHook && i.named.Hook.On(hooks.PostDelete)
}
