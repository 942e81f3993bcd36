package teardown

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/history"
)

const (
	// journalAnnotation is on the newest readable record of a release whose teardown has begun.
	journalAnnotation = "unmoor.dev/teardown"
	// claimAnnotation is on a StatefulSet's claim that is to be deleted, and names its release as NAMESPACE/NAME.
	// It ties the two together once the StatefulSet is gone.
	claimAnnotation = "unmoor.dev/claimed-by"
	// journalOwners keeps the journal within the 256 KiB that annotations may take.
	journalOwners = 5000
)

// journal is what a resumed teardown needs to know, and cannot learn from the cluster or from Helm's own fields.
type journal struct {
	// Done is the last hook event that ran to its end.
	Done string `json:"done,omitempty"`
	// Owners are objects that no manifest names and that had dependents, which may outlast them.
	Owners []types.UID `json:"owners,omitempty"`
}

// readJournal returns the journal of a teardown in progress. One on a record that has been revived is void.
func readJournal(record history.Record) (journal, bool) {
	var j journal
	if record.Status() != history.Uninstalling || json.Unmarshal([]byte(record.Annotations[journalAnnotation]), &j) != nil {
		return journal{}, false
	}
	return j, true
}

func (j journal) annotations() map[string]string {
	text, _ := json.Marshal(j) //nolint:errchkjson // Strings always encode.
	return map[string]string{journalAnnotation: string(text)}
}
