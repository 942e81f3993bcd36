package invariants

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unmoor-dev/unmoor/test/cluster/audit"
)

const (
	helmReleases   = "helmreleases.helm.toolkit.fluxcd.io"
	helmCharts     = "helmcharts.helm.cattle.io"
	kustomizations = "kustomizations.kustomize.toolkit.fluxcd.io"
	applications   = "applications.argoproj.io"

	fence           = "unmoor.dev/uninstall-fence"
	claimAnnotation = "unmoor.dev/hold"
	// longestClaim is an hour, and room for a clock that is read to the second.
	longestClaim = time.Hour + time.Minute
)

// ownerSpec has the fields of a HelmRelease, and the one that a HelmChart shares.
type ownerSpec struct {
	Suspend                                        bool
	ReleaseName, TargetNamespace, StorageNamespace string
	ServiceAccountName                             string
	KubeConfig                                     *struct{}
	Uninstall                                      struct{ KeepHistory bool }
}

type release struct{ namespace, name string }

func isOwner(r *audit.Request) bool {
	return slices.Contains([]string{helmReleases, helmCharts, kustomizations, applications}, r.Type())
}

// release returns where an owner's records are, unless that is another cluster.
func (o stored) release() (where release, local bool) {
	name := o.Metadata.Name
	if o.Kind == "HelmChart" {
		return release{cmp.Or(o.Spec.TargetNamespace, o.Metadata.Namespace), name}, true
	}
	if o.Spec.TargetNamespace != "" {
		name = o.Spec.TargetNamespace + "-" + name
	}
	return release{cmp.Or(o.Spec.StorageNamespace, o.Metadata.Namespace), cmp.Or(o.Spec.ReleaseName, name)}, o.Kind == "HelmRelease" && o.Spec.KubeConfig == nil
}

func (o stored) suspended() bool {
	_, unmanaged := o.Metadata.Annotations["helmcharts.helm.cattle.io/unmanaged"]
	return o.Spec.Suspend || unmanaged
}

func (o stored) fenced() bool { return slices.Contains(o.Metadata.Finalizers, fence) }

func (e *evidence) ownerEdits() audit.Requests {
	return e.writes.Where(func(r *audit.Request) bool { return isOwner(r) && r.Succeeded() && r.Verb != "delete" })
}

func liftedSuspensions(e *evidence) []string {
	return describe(e.ownerEdits().Where(func(r *audit.Request) bool {
		if !e.before(r).suspended() || decode(r.Response).suspended() {
			return false
		}
		// Any run of unmoor may lift what another one set.
		for _, earlier := range slices.Backward(e.byObject[keyOf(r)]) {
			if earlier.Received.Before(r.Received) && decode(earlier.Response).suspended() && !e.before(earlier).suspended() {
				return !strings.Contains(earlier.URI, "fieldManager=unmoor")
			}
		}
		return true
	}))
}

func lastingHolds(e *evidence) []string {
	var details []string
	last := map[objectKey]*audit.Request{}
	for _, r := range e.ownerEdits() {
		last[keyOf(r)] = r
		was, now := e.before(r), decode(r.Response)
		if r.Verb != "create" && now.suspended() && !was.suspended() && (!now.fenced() || now.Metadata.Annotations[claimAnnotation] == "") {
			details = append(details, r.String()+" suspends without the fence and the claim by which a sweep finds it")
		}
		var claim struct{ Expires time.Time }
		text := now.Metadata.Annotations[claimAnnotation]
		if text != "" && text != was.Metadata.Annotations[claimAnnotation] &&
			(json.Unmarshal([]byte(text), &claim) != nil || claim.Expires.IsZero() || claim.Expires.After(r.Received.Add(longestClaim))) {
			details = append(details, r.String()+" makes a claim that does not expire within an hour")
		}
	}
	if !e.Succeeded || !slices.Contains([]string{"recover", "delete", "forget"}, e.command) {
		return details
	}
	for key, r := range last {
		claim, writes := decode(r.Response).Metadata.Annotations[claimAnnotation], e.byObject[key]
		if now := decode(writes[len(writes)-1].Response); claim != "" && now.fenced() && now.Metadata.Annotations[claimAnnotation] == claim {
			details = append(details, r.String()+" leaves a hold behind a run that succeeded")
		}
	}
	return details
}

// borrowedRights finds the controller's writes to a HelmRelease's records that its tenant's rights did not cover.
func borrowedRights(e *evidence) []string {
	if e.command != "controller" {
		return nil
	}
	var details []string
	for _, r := range e.writes.Where(func(r *audit.Request) bool { return releaseOfRecord(r) != "" }) {
		owner, found := e.helmReleaseOf(release{r.Namespace, releaseOfRecord(r)}, r.Received)
		account := cmp.Or(owner.Spec.ServiceAccountName, e.flag("--default-service-account"))
		switch user := "system:serviceaccount:" + owner.Metadata.Namespace + ":" + account; {
		case !found:
		case account != "" && r.Impersonated != user:
			details = append(details, fmt.Sprintf("%s is not made as %s", r, user))
		case account == "" && owner.Metadata.Namespace != r.Namespace && !e.has("--unrestricted"):
			details = append(details, fmt.Sprintf("%s is for a HelmRelease in namespace %s", r, owner.Metadata.Namespace))
		}
	}
	return details
}

// helmReleaseOf returns the HelmRelease, last written before a time, that names a release.
func (e *evidence) helmReleaseOf(wanted release, at time.Time) (owner stored, found bool) {
	var written time.Time
	for key, writes := range e.byObject {
		if key.resourceType != helmReleases {
			continue
		}
		for _, r := range slices.Backward(writes) {
			if !r.Received.Before(at) {
				continue
			}
			candidate := decode(r.Response)
			if named, local := candidate.release(); local && named == wanted && r.Received.After(written) {
				owner, found, written = candidate, true, r.Received
			}
			break
		}
	}
	return owner, found
}
