package history

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Outline is the little that a scan keeps of a record whose label says deployed.
type Outline struct {
	UID   types.UID
	Marks object.Marks
	// Sound is whether the payload can be read, and says deployed too.
	Sound bool
	// Entries have only their kind, version and name.
	Entries []Entry
	// Err wraps [ErrTooLarge] if the record is past the limits.
	Err error
}

// Outlines reads the deployed records of a namespace, or of all if it is empty, and keeps no payload.
func Outlines(ctx context.Context, c cluster.Reader, kind schema.GroupKind, namespace string) ([]*Outline, error) {
	query := cluster.Query{Kind: kind, Namespace: namespace, Labels: Selector + ",status=" + string(Deployed), Page: limitsOf(ctx).Page}
	var decoding errgroup.Group
	decoding.SetLimit(decodedAtOnce)
	outlines, err := cluster.Collect(ctx, c, query, func(u *unstructured.Unstructured) (*Outline, bool, error) {
		outline := &Outline{UID: u.GetUID()}
		decoding.Go(func() error {
			record, err := FromObject(ctx, u)
			if outline.Err = err; record.Payload != nil {
				p := record.Payload
				outline.Marks, outline.Sound = object.Marks{Name: record.Labels["name"], Namespace: cmp.Or(p.Namespace, record.Namespace)}, p.Status == Deployed
				outline.Entries = outlineOf(p.Manifest)
			}
			return nil
		})
		return outline, true, nil
	})
	return outlines, cmp.Or(decoding.Wait(), err)
}

// decodedAtOnce is small, since each record may unpack to its limit.
const decodedAtOnce = 2

// plainValue matches a key whose value is one word, with or without quotes.
var plainValue = regexp.MustCompile(`^ *\w+: +["']?([\w./:-]+)["']?\s*$`)

// outlineOf reads the three lines that name an object, which costs far less than parsing its YAML. A document that is
// written in any other way is parsed.
func outlineOf(manifest string) (entries []Entry) {
	for _, document := range SplitManifest(manifest) {
		var version, kind, name string
		inMetadata := false
		for line := range strings.Lines(document) {
			var into *string
			switch {
			case strings.HasPrefix(line, "apiVersion:"):
				into = &version
			case strings.HasPrefix(line, "kind:"):
				into = &kind
			case inMetadata && strings.HasPrefix(line, "  name:"):
				into = &name
			}
			if into != nil {
				if match := plainValue.FindStringSubmatch(line); match != nil {
					*into = strings.Clone(match[1]) // A part of the manifest would keep all of it in memory.
				}
			}
			if !strings.ContainsRune(" #\r\n", rune(line[0])) {
				inMetadata = strings.TrimSpace(line) == "metadata:"
			}
		}
		if gvk := schema.FromAPIVersionAndKind(version, kind); version != "" && kind != "" && name != "" && !strings.HasSuffix(kind, "List") {
			entries = append(entries, Entry{Ref: object.NewRef(gvk.GroupKind(), "", name), Version: gvk.Version})
			continue
		}
		parsed, _ := ParseManifest(document) // What is no object names none.
		for _, entry := range parsed {
			entries = append(entries, Entry{Ref: object.NewRef(entry.GroupKind(), "", entry.Name), Version: entry.Version})
		}
	}
	return entries
}
