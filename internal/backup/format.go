// Package backup saves objects before they are deleted or edited, and reads them again. A file is YAML that kubectl
// apply accepts. Its header is in comments, and has what only a restore needs.
//
// # Format 2
//
// There is one file for each cluster. Each comment of the header is one line of JSON.
//
//   - "# backup:" has format; cluster, the UID of kube-system; server, command, time, follows, followsFor, the number of
//     objects, and a checksum. For a user who may not read kube-system, the server's address stands for the cluster.
//   - "# object:" has its name and uid; the change, which is deleted, edited or rewritten; its ownerReferences and
//     managedFields; the policy or finished status that the document hides; and a checksum.
//
// In the documents each volume has the policy Retain, each finished Job or hook is suspended, and no object has owner
// references. Pods and ReplicaSets that Kubernetes makes again are left out. Line endings and the encoding do not matter.
//
// Format 1 is that of commit 7d650d2. Its field managers are taken from the marks.
package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Format is the version that is written. Version 1 has no header but its first line.
const Format = 2

const (
	greeting = "# A backup by unmoor, format 2. It holds objects, Secrets among them, and not %s.\n# Put it back with: unmoor restore FILE\n"
	// Any format begins with anyFormat, and the first with firstFormat.
	anyFormat, firstFormat = "# A backup by unmoor", "# A backup by unmoor. "

	headerLine, entryLine = "# backup: ", "# object: "
	// lastLine keeps an editor from changing the line breaks that end the last value.
	lastLine = "# The backup ends here.\n"
)

// Cluster tells one cluster from another.
type Cluster struct {
	// UID is that of kube-system. It is empty for a user who may not read that.
	UID    types.UID `json:"cluster,omitempty"`
	Server string    `json:"server,omitempty"`
}

// Identify returns the cluster behind a client.
func Identify(ctx context.Context, c *cluster.Client) Cluster {
	system, _ := c.GetMeta(ctx, object.NewRef(object.Namespace, "", metav1.NamespaceSystem)) // The address then has to do.
	return Cluster{UID: system.UID, Server: c.Config().Host}
}

// Is goes by the addresses only if a UID is not known.
func (c Cluster) Is(other Cluster) bool {
	if c.UID != "" && other.UID != "" {
		return c.UID == other.UID
	}
	return c.Server == other.Server
}

// Header describes one file.
type Header struct {
	Format int `json:"format"`
	Cluster
	Command string    `json:"command,omitempty"`
	Label   string    `json:"label,omitempty"`
	Time    time.Time `json:"time"`
	// Follows names the file, in the same folder, that has the earlier part of the same job.
	Follows string `json:"follows,omitempty"`
	// FollowsFor, if set, are the only units that count of that file, which was of a job with other targets.
	FollowsFor []object.Ref `json:"followsFor,omitempty"`
	// Added is the record that a rollback was about to add.
	Added   object.Ref `json:"added,omitzero"`
	Objects int        `json:"objects"`
	Sum     string     `json:"sum,omitempty"`
}

// OfTeardown reports whether delete has written the file.
func (h Header) OfTeardown() bool { return strings.HasPrefix(h.Label, "delete") }

// Change is what a command was about to do to an object. Format 1 does not say.
type Change string

// The changes.
const (
	Deleted Change = "deleted"
	// Edited is for single fields, which managedFields then show as unmoor's.
	Edited Change = "edited"
	// Rewritten is for an object that is replaced as a whole, or under another field manager.
	Rewritten Change = "rewritten"
)

// Entry is what the header says of one object.
type Entry struct {
	object.Ref
	UID    types.UID `json:"uid,omitempty"`
	Change Change    `json:"change,omitempty"`
	// Units are the release and the owner that it is part of.
	Units []object.Ref `json:"units,omitempty"`
	// Outlived is whether what it stands for outside the cluster outlasts it, so that its status still holds.
	Outlived bool `json:"outlived,omitempty"`

	// The rest is what the document lacks, or has in a safer form.
	Owners      []metav1.OwnerReference     `json:"ownerReferences,omitempty"`
	Managers    []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
	LastApplied string                      `json:"lastApplied,omitempty"`
	// Policy is a reclaim policy, where the document has Retain.
	Policy string `json:"policy,omitempty"`
	// Finished is the status of a Job that had ended, and that the document has suspended.
	Finished *batchv1.JobStatus `json:"finished,omitempty"`

	Sum string `json:"sum,omitempty"`
}

// Object is one saved object.
type Object struct {
	Entry
	// JSON can hold Secret data: never print it.
	JSON json.RawMessage `json:"object"`
}

// Whole returns a copy of the object that the caller may change.
func (o *Object) Whole() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	_ = utiljson.Unmarshal(o.JSON, &u.Object) // It was encoded from such a map.
	return u
}

// checksum finds a file that was damaged or edited. It is no signature.
func checksum(parts ...[]byte) string {
	sum := sha256.Sum256(slices.Concat(parts...))
	return hex.EncodeToString(sum[:12])
}

// awkward are the characters that a YAML parser rejects even in a comment, or takes for line breaks.
var awkward = regexp.MustCompile(`[\x7f-\x9f\x{feff}\x{fffe}\x{ffff}]`)

// escape makes JSON valid YAML.
func escape(text []byte) []byte {
	return awkward.ReplaceAllFunc(text, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) })
}

// comment returns a line of the header.
func comment[T Header | Entry](prefix string, value T) []byte {
	text, _ := json.Marshal(value) //nolint:errchkjson // All that they hold came from JSON.
	return slices.Concat([]byte(prefix), escape(text), []byte("\n"))
}

func (h Header) checksum() string {
	h.Sum = ""
	return checksum(comment("", h))
}

func (o *Object) checksum() string {
	entry := o.Entry
	entry.Sum = ""
	text, _ := json.Marshal(entry) //nolint:errchkjson // All that it holds came from JSON.
	return checksum(text, o.JSON)
}
