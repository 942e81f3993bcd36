// Package history reads and edits Helm's records, raw: Helm's SDK skips a record that it cannot decode, and drops
// the fields that it does not know. It serves the Secret and ConfigMap drivers of Helm 3 and 4.
package history

import (
	"slices"
	"strconv"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Status is a record's status.
type Status string

// The statuses that Helm writes.
const (
	Unknown         Status = "unknown"
	Deployed        Status = "deployed"
	Uninstalled     Status = "uninstalled"
	Superseded      Status = "superseded"
	Failed          Status = "failed"
	Uninstalling    Status = "uninstalling"
	PendingInstall  Status = "pending-install"
	PendingUpgrade  Status = "pending-upgrade"
	PendingRollback Status = "pending-rollback"
)

// Pending reports whether the status is one that Helm takes for a lock.
func (s Status) Pending() bool {
	return s == PendingInstall || s == PendingUpgrade || s == PendingRollback
}

// Selector selects every record, of any release.
const Selector = "owner=helm"

// AsideLabel is on each copy that a repair made of an unreadable record, with its release's name.
const AsideLabel = "unmoor.dev/set-aside-from"

// AwaitsInstallAnnotation is "true" on a record of which [Record.AwaitsInstall] is true. Helm drops it with its next write.
const AwaitsInstallAnnotation = "unmoor.dev/awaits-install"

// Record is one stored revision.
type Record struct {
	// Meta is the Secret or ConfigMap.
	object.Meta
	Revision int
	// Payload is nil if the record was not read, or could not be. In the second case Unreadable says why.
	Payload    *Payload
	Unreadable error

	encoded string
}

// IsRecord reports whether Helm takes an object for a record. Helm goes by the labels alone.
func IsRecord(m object.Meta) bool {
	return m.Is(object.Secret, object.ConfigMap) && m.Labels["owner"] == "helm" && m.Labels["name"] != ""
}

// NewRecord returns the record that an object's metadata describes, without its payload.
func NewRecord(m object.Meta) Record {
	number, ok := strings.CutPrefix(m.Name, "sh.helm.release.v1."+m.Labels["name"]+".v")
	if !ok {
		number = m.Labels["version"]
	}
	revision, _ := strconv.Atoi(number) // A record with no number sorts first, as revision 0.
	return Record{Meta: m, Revision: revision}
}

// LabelStatus returns the status that the record's label gives.
func (r Record) LabelStatus() Status {
	return Status(r.Labels["status"])
}

// Status returns the payload's status, or the label's if there is no payload.
func (r Record) Status() Status {
	if r.Payload == nil {
		return r.LabelStatus()
	}
	return r.Payload.Status
}

// AwaitsInstall reports whether a repair has marked the record uninstalled only so that the next install runs its hooks.
// The release's objects are still there.
func (r Record) AwaitsInstall() bool {
	return r.Status() == Uninstalled && r.Annotations[AwaitsInstallAnnotation] == "true"
}

// Ended reports whether the record is that of an uninstall which has ended.
func (r Record) Ended() bool {
	return r.Status() == Uninstalled && !r.AwaitsInstall()
}

// Encoded returns the payload as it is stored. It holds the release's values: never print it.
func (r Record) Encoded() string {
	return r.encoded
}

// Release is the history of one release.
type Release struct {
	Name string
	// StorageNamespace holds the records.
	StorageNamespace string
	// Records are in rising order of revision, and all of one driver.
	Records []Record
}

// Ref names the release.
func (r Release) Ref() object.Ref {
	return object.NewRef(object.Release, r.StorageNamespace, r.Name)
}

// Newest returns the record with the highest revision. The release must have one.
func (r Release) Newest() Record {
	return r.Records[len(r.Records)-1]
}

// NewestReadable returns the highest revision that has a payload.
func (r Release) NewestReadable() (Record, bool) {
	return r.last(func(record Record) bool { return record.Payload != nil })
}

// LastDeployed returns the highest readable revision whose status is deployed.
func (r Release) LastDeployed() (Record, bool) {
	return r.last(func(record Record) bool { return record.Payload != nil && record.Status() == Deployed })
}

func (r Release) last(match func(Record) bool) (Record, bool) {
	for _, record := range slices.Backward(r.Records) {
		if match(record) {
			return record, true
		}
	}
	return Record{}, false
}

// Marks returns the marks that the release's objects carry. Whoever can write a record can make it claim any
// namespace, so marks for a namespace other than the storage's prove nothing by themselves.
func (r Release) Marks() object.Marks {
	marks := object.Marks{Name: r.Name, Namespace: r.StorageNamespace}
	if record, ok := r.NewestReadable(); ok && record.Payload.Namespace != "" {
		marks.Namespace = record.Payload.Namespace
	}
	return marks
}
