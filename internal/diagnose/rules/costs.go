package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/diagnose/facts"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/manager"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/owners"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
)

// What still costs money, or grants rights, after its user is gone.
const (
	// VolumeFailed means that Kubernetes could not delete a volume whose claim is gone.
	VolumeFailed finding.ID = "volume-failed"
	// VolumeReleased notes a volume whose claim is gone.
	VolumeReleased finding.ID = "volume-released"
	// VolumeNotDeleted means that a volume which a teardown waits for has not been deleted by its provisioner.
	VolumeNotDeleted finding.ID = "volume-not-deleted"
	// ClaimUnused notes a claim whose release or StatefulSet is gone.
	ClaimUnused finding.ID = "claim-unused"
	// GrantUnused notes a binding for an account whose namespace is gone.
	GrantUnused finding.ID = "grant-without-namespace"
)

// costsAndGrants leaves out the objects that some findings have told of.
func costsAndGrants(s *facts.Facts, namespace string, in facts.Contents, aged func(time.Time) bool, findings []finding.Finding) []finding.Finding {
	told := map[object.Ref]bool{}
	finding.Walk(findings, func(f *finding.Finding) {
		for _, ref := range append(slices.Clip(f.Objects), f.Object) {
			told[ref] = true
		}
	})
	due := func(m *object.Meta) bool { return !told[m.Ref] && !m.Terminating() && aged(m.Created) }
	found := slices.Concat(unusedClaims(s, namespace, facts.Where(in.Objects, due)), unusedGrants(s, namespace, in, due))
	if namespace == "" && len(s.OfKind(object.Volume)) > 0 {
		volumes, err := data.ListVolumes(s.Snapshot)
		s.Unseen("persistentvolumes", err)
		for _, volume := range facts.Where(volumes.All, func(v data.Volume) bool { return due(v.Meta) }) {
			found = append(found, unclaimed(s, volume)...)
		}
	}
	return found
}

// unclaimed gives no command that deletes: the PersistentVolume may be all that names the disk.
func unclaimed(s *facts.Facts, v data.Volume) []finding.Finding {
	f := finding.Finding{
		ID: VolumeReleased, Note: true, Object: v.Ref, Summary: fmt.Sprintf("%s (%s) is %s, and its disk still exists", v.Ref, v.Size, v.Phase),
		Evidence: []string{fmt.Sprintf("its claim was %s, and its reclaim policy is %s", v.Claim.Path(), v.Policy)},
		Fix:      "This shows its disk:", Command: advice.Describe(v.Ref),
		Caution: "Deleting the PersistentVolume leaves the disk, with nothing that names it.",
	}
	// A restore or a rescue that has stopped can leave it reserved for a claim that nothing makes.
	reserved := v.Phase == corev1.VolumeAvailable && v.Claim.Name != "" && v.WrittenBy(cluster.FieldManager)
	if v.Policy == corev1.PersistentVolumeReclaimRetain && (v.Phase == corev1.VolumeReleased || reserved) {
		f.Fix, f.Command = "To use its data again, give it its claim back:", advice.Recover(v.Ref)
		if s.NamespaceGone(v.Claim.Namespace) {
			f.Fix = fmt.Sprintf("To use its data again, put the namespace %s back: unmoor restore does that, if unmoor deleted it. Or create the namespace, and run:", v.Claim.Namespace)
		}
		f.Evidence = append(f.Evidence, "its handle in the storage system is "+cmp.Or(v.Handle, "unknown"))
	} else if v.Policy == corev1.PersistentVolumeReclaimDelete {
		f.Fix = fmt.Sprintf("Check that its provisioner, %s, runs. The volume's Events say what it has tried:", cmp.Or(v.Provisioner, "which is not named"))
	}
	switch {
	case v.Phase == corev1.VolumeFailed:
		f.ID, f.Note, f.Summary = VolumeFailed, false, fmt.Sprintf("%s (%s) is Failed, and its disk may still exist", v.Ref, v.Size)
		if v.Message != "" {
			f.Evidence = append(f.Evidence, facts.Brief(v.Message))
		}
	case v.Phase != corev1.VolumeReleased && !reserved:
		return nil
	}
	return []finding.Finding{f}
}

// awaitedVolume explains a volume that has to be deleted, if that is its provisioner's to do.
func awaitedVolume(s *facts.Facts, d facts.Detail) []finding.Finding {
	volume, err := facts.Get(s, d.Ref, data.NewVolume)
	if err != nil || volume.Policy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	findings := unclaimed(s, volume)
	for i := range findings {
		if f := &findings[i]; f.ID == VolumeReleased {
			f.ID, f.Note, f.Summary = VolumeNotDeleted, false, fmt.Sprintf("The claim of %s is gone, and its provisioner has not deleted it", d.Ref)
		}
		findings[i].Evidence = append(findings[i].Evidence, warnings(s, d)...)
	}
	return findings
}

// setOrdinal matches the end of the name of a StatefulSet's claim.
var setOrdinal = regexp.MustCompile(`-\d+$`)

// unusedClaims finds the claims that nothing owns or mounts, and that a StatefulSet or a release which is gone has left.
func unusedClaims(s *facts.Facts, namespace string, objects []*object.Meta) []finding.Finding {
	releases, err := s.Releases(namespace, history.AnyDriver)
	standing := map[string]bool{}
	for _, release := range releases {
		standing[release.Name] = standing[release.Name] || !release.Newest().Ended()
	}
	sets := facts.IndexBy(s.OfKind(object.StatefulSet), func(m *object.Meta) string { return m.Namespace })
	var findings []finding.Finding
	for _, claim := range facts.Where(objects, func(m *object.Meta) bool { return m.Is(object.Claim) && len(m.Owners) == 0 }) {
		release, stem := cmp.Or(marksOf(claim).Name, claim.Instance()), setOrdinal.ReplaceAllString(claim.Name, "")
		ofSet := stem != claim.Name && strings.Contains(stem, "-") && len(claim.Labels) > 0
		setExists := slices.ContainsFunc(sets[claim.Namespace], func(set *object.Meta) bool { return strings.HasSuffix(stem, "-"+set.Name) })
		blind := cmp.Or(err, s.Blind(snapshot.Scope{Kind: object.StatefulSet, Namespace: claim.Namespace}), s.Blind(snapshot.Scope{Kind: object.Pod, Namespace: claim.Namespace}))
		if blind != nil || standing[release] || setExists || !ofSet && marksOf(claim).Name == "" || len(podsByClaim(s, claim.Namespace)[claim.Name]) > 0 {
			continue
		}
		if len(owners.Appliers(s.Snapshot, claim)) > 0 {
			continue
		}
		f := finding.Finding{
			ID: ClaimUnused, Note: true, Object: claim.Ref, Summary: fmt.Sprintf("%s still holds a volume, and no Pod or StatefulSet uses it", claim.Ref),
			Evidence: []string{"it is named like the claim of a StatefulSet that no longer exists"},
			Fix:      "Deleting it destroys its data, unless its volume is retained. No backup holds data. This shows what would be deleted:",
			Command:  advice.PreviewDelete(claim.Ref),
		}
		if release != "" {
			f.Evidence = []string{fmt.Sprintf("it names the release %s, which is not installed", release)}
		}
		findings = append(findings, f)
	}
	return findings
}

type binding struct {
	*object.Meta
	role string
	// namespaces has, for each subject, the namespace whose accounts it stands for. That is empty for a person.
	namespaces []string
}

func newBinding(u *unstructured.Unstructured) (binding, error) {
	read, err := cluster.As[rbacv1.RoleBinding](u)
	b := binding{Meta: new(cluster.MetaOf(u)), role: read.RoleRef.Kind + " " + read.RoleRef.Name}
	for _, subject := range read.Subjects {
		namespace := ""
		if parts := strings.Split(subject.Name, ":"); subject.Kind == rbacv1.ServiceAccountKind {
			namespace = cmp.Or(subject.Namespace, b.Namespace)
		} else if len(parts) > 2 && parts[0] == "system" && (parts[1] == "serviceaccount" || parts[1] == "serviceaccounts") {
			namespace = parts[2]
		}
		b.namespaces = append(b.namespaces, namespace)
	}
	return b, err
}

// unusedGrants finds the bindings whose rights would pass to whoever makes a namespace again.
func unusedGrants(s *facts.Facts, namespace string, in facts.Contents, due func(*object.Meta) bool) []finding.Finding {
	var findings []finding.Finding
	for _, kind := range []schema.GroupKind{object.ClusterRoleBinding, object.RoleBinding} {
		if !slices.ContainsFunc(in.Objects, func(m *object.Meta) bool { return m.Is(kind) }) {
			continue
		}
		bindings, _ := facts.List(s, cluster.Query{Kind: kind, Namespace: namespace}, newBinding)
		for _, b := range facts.Where(bindings, func(b binding) bool { return due(b.Meta) }) {
			gone := facts.Where(b.namespaces, func(name string) bool { return name != "" && name != b.Namespace && s.NamespaceGone(name) })
			if len(gone) == 0 {
				continue
			}
			f := finding.Finding{
				ID: GrantUnused, Note: true, Object: b.Ref, Summary: fmt.Sprintf("%s grants %s to accounts of a namespace that does not exist: %s", b.Ref, b.role, finding.Some(facts.SortedSet(gone))),
				Evidence: []string{"whoever makes that namespace gets these rights"}, Fix: "Take those subjects out, where the binding is defined.",
			}
			managed := marksOf(b.Meta).Name != "" || len(b.Owners) > 0 || len(owners.Appliers(s.Snapshot, b.Meta)) > 0 || manager.Recognize(b.Meta).Found()
			if len(gone) == len(b.namespaces) && !managed {
				f.Fix, f.Command = "It has no other subject. Unless that namespace is going to be made, delete it:", advice.Delete(b.Ref)
			}
			findings = append(findings, f)
		}
	}
	return findings
}
