package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/writer"
)

// The ways in which a release is wedged.
const (
	// Locked means that the newest record is pending, or has no status that Helm knows.
	Locked finding.ID = "release-locked"
	// Uninstalling means that the newest record is that of an uninstall which did not end.
	Uninstalling finding.ID = "release-uninstalling"
	// Unreadable means that Helm cannot decode the newest record, and so cannot store the next revision.
	Unreadable finding.ID = "record-unreadable"
	// SeveralDeployed means that more than one record is deployed.
	SeveralDeployed finding.ID = "several-deployed"
	// LabelDisagrees means that a record's status label is not its payload's status.
	LabelDisagrees finding.ID = "label-disagrees"
	// APIRemoved means that a record which Helm will read names an API that is no longer served.
	APIRemoved finding.ID = "api-removed"
)

// APIUnknown means that a record names an API whose discovery fails, so whether it is still served is not known.
const APIUnknown finding.ID = "api-unknown"

// The words that unmoor leaves in a description. Helm keeps a description when it supersedes a record, so later runs
// can go by them.
const (
	unlockedFrom  = "Marked failed by unmoor; it was "
	rewrittenMark = "unmoor rewrote APIs that are no longer served"
)

// Unlocked reports whether a record is failed because a repair marked it so.
func Unlocked(record history.Record) bool {
	return strings.HasPrefix(record.Payload.Description, unlockedFrom)
}

// MayBeWedged reports, from the records' labels alone, whether a release deserves a closer look. It cannot see what
// only a payload shows: one that is junk, that contradicts a sound label, or that names a removed API.
func MayBeWedged(release history.Release) bool {
	deployed := 0
	for _, record := range release.Records {
		if record.LabelStatus() == history.Deployed {
			deployed++
		}
	}
	return deployed > 1 || len(release.Records) > 0 && writer.IsLock(release.Newest().LabelStatus())
}

// Classification is what a release's records say of it.
type Classification struct {
	// Faults are the ways in which it is wedged. They do not say whether its writer is alive.
	Faults []finding.Finding
	// Unknown are the questions that discovery could not answer.
	Unknown []finding.Finding

	// edits are in rising order of revision, and unreadable are the records above them.
	edits      []edit
	unreadable []history.Record
	// downGroups are the API groups that Unknown has.
	downGroups []string
}

// edit is all that has to change in one record.
type edit struct {
	record history.Record
	change history.Change
	// does says what changes, a phrase for each part.
	does []string
}

// Classify finds what is wrong with a release that [history.Load] returned. It is pure, and goes by the records
// alone. The APIs should be fresh: a kind that they lack counts as removed.
func Classify(release history.Release, apis *cluster.APIs) Classification {
	var c Classification
	newest, _ := release.NewestReadable()
	deployed, _ := release.LastDeployed()
	var outranked []string
	for _, record := range release.Records {
		if record.Payload == nil {
			if record.Unreadable != nil && (newest.Payload == nil || record.Revision > newest.Revision) {
				c.unreadable = append(c.unreadable, record)
				c.fault(release, Unreadable, fmt.Sprintf("has an unreadable record, revision %d", record.Revision),
					fmt.Sprintf("%s: %s", record.Ref, record.Unreadable))
			}
			continue
		}
		e := edit{record: record}
		switch status := record.Status(); {
		case record.Ref == newest.Ref && writer.IsLock(status):
			c.unlock(release, &e)
		case status == history.Deployed && record.Ref != deployed.Ref:
			outranked = append(outranked, fmt.Sprint(record.Revision))
			e.change.Status, e.does = history.Superseded, []string{"mark it superseded"}
		}
		if record.LabelStatus() != record.Status() {
			c.fault(release, LabelDisagrees, fmt.Sprintf("has a record, revision %d, whose label and payload disagree", record.Revision),
				fmt.Sprintf("the label says %q, and the payload %q", record.LabelStatus(), record.Status()))
			if e.does == nil {
				e.does = []string{fmt.Sprintf("label it %s, as its payload is", record.Status())}
			}
		}
		if (record.Ref == newest.Ref || record.Ref == deployed.Ref) && newest.Status() != history.Uninstalled {
			c.migrate(release, apis, &e)
		}
		if e.does != nil {
			c.edits = append(c.edits, e)
		}
	}
	if outranked != nil {
		c.fault(release, SeveralDeployed, "has more than one deployed record",
			fmt.Sprintf("revisions %s and %d are deployed", strings.Join(outranked, ", "), deployed.Revision))
	}
	return c
}

func (c *Classification) unlock(release history.Release, e *edit) {
	status, id := e.record.Status(), Locked
	switch {
	case status == history.Uninstalling:
		id = Uninstalling
	case !status.Pending():
		status = history.Unknown
	}
	c.fault(release, id, fmt.Sprintf("is %s at revision %d", status, e.record.Revision))
	e.change.Status, e.change.Description = history.Failed, unlockedFrom+string(status)
	e.does = []string{"mark it failed"}
}

func (c *Classification) fault(release history.Release, id finding.ID, predicate string, evidence ...string) {
	c.Faults = append(c.Faults, finding.Finding{
		ID: id, Object: release.Ref(), Summary: release.Ref().String() + " " + predicate, Evidence: evidence,
	})
}

// Has reports whether one of the faults is among these.
func (c Classification) Has(ids ...finding.ID) bool {
	return slices.ContainsFunc(c.Faults, func(f finding.Finding) bool { return slices.Contains(ids, f.ID) })
}
