package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// Store writes the backups of one run into one folder. A nil Store saves nothing.
type Store struct {
	Dir string
	// Command is the run's own, without credentials.
	Command string
	// Saved, if set, is told of each file once it is safely on disk.
	Saved func(File)

	mu   sync.Mutex
	last map[Cluster]string
}

// File is a backup on disk.
type File struct {
	Path string `json:"path"`
	Header
	// Lacks says what it does not hold. It is known only of one that has just been written.
	Lacks string `json:"-"`
}

// DefaultDir returns unmoor's folder under XDG_STATE_HOME.
func DefaultDir(getenv func(string) string) (string, error) {
	if state := getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "unmoor"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("finding a folder for backups: %w; give --backup-dir or --no-backup", err)
	}
	return filepath.Join(home, ".local", "state", "unmoor"), nil
}

// Item is an object to save. An [Entry] explains its first fields.
type Item struct {
	object.Meta
	Change   Change
	Units    []object.Ref
	Outlived bool
	// Optional is whether it is left out for a user who may not read it.
	Optional bool
}

// Items returns some objects that get the same change.
func Items(change Change, units []object.Ref, objects ...object.Meta) []Item {
	items := make([]Item, len(objects))
	for i, m := range objects {
		items[i] = Item{Meta: m, Change: change, Units: units}
	}
	return items
}

// Contents is what one file is to hold.
type Contents struct {
	// Label is the same in each attempt at one job, and begins with the command's name.
	Label string
	// Of the items for one object, the first counts.
	Items []Item
	Added object.Ref
}

// saved is an object in the form in which it is written.
type saved struct {
	Entry
	document []byte
}

// Save reads the objects and writes them to a new file. An object that has been deleted meanwhile is left out. If any
// cannot be read there is no file, and the caller must not go on.
func (s *Store) Save(ctx context.Context, c *cluster.Client, contents Contents) error {
	if s == nil || len(contents.Items) == 0 {
		return nil
	}
	apis, err := c.APIs(ctx)
	if err != nil {
		return fmt.Errorf("making a backup: %w", err)
	}
	identified := make(chan Cluster, 1)
	go func() { identified <- Identify(ctx, c) }()
	items := inOrder(contents.Items)
	refs, metas := make([]object.Ref, len(items)), make([]object.Meta, len(items))
	for i, item := range items {
		refs[i], metas[i] = item.Ref, item.Meta
	}
	read, errs := cluster.Several(ctx, c, refs, func(i int, u *unstructured.Unstructured) (saved, error) { return encode(items[i], u) })
	var objects []saved
	for i, err := range errs {
		if err == nil {
			objects = append(objects, read[i])
		} else if skipped := items[i].Optional && apierrors.IsForbidden(err); !skipped && !errors.Is(err, cluster.ErrAbsent) {
			return fmt.Errorf("making a backup: %w", err)
		}
	}
	file := File{Lacks: data.NotSaved(apis, metas), Header: Header{
		Format: Format, Cluster: <-identified, Command: s.Command, Label: contents.Label, Time: time.Now().UTC(), Added: contents.Added, Objects: len(objects),
	}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if file.Follows = s.last[file.Cluster]; file.Follows == "" {
		file.Follows = earlierAttempt(s.Dir, file.Header, items)
	}
	if file.Follows == "" {
		file.Follows, file.FollowsFor = earlierTeardown(s.Dir, file.Header, items)
	}
	if file.Path, err = s.write(file, objects); err != nil {
		return fmt.Errorf("writing a backup: %w; give another --backup-dir, or --no-backup", err)
	}
	if s.last == nil {
		s.last = map[Cluster]string{}
	}
	if s.last[file.Cluster] = filepath.Base(file.Path); s.Saved != nil {
		s.Saved(file)
	}
	return nil
}

// inOrder returns each item once, in an order in which kubectl can make them again.
func inOrder(items []Item) []Item {
	rank := func(item Item) int {
		switch {
		case item.Is(object.Namespace, object.CRD, object.Volume):
			return 0
		case item.Is(object.ServiceAccount): // Without it, a Pod is rejected and a token Secret is deleted.
			return 1
		}
		return 2
	}
	items = slices.Clone(items)
	slices.SortStableFunc(items, func(a, b Item) int { return cmp.Or(rank(a)-rank(b), object.Compare(a.Ref, b.Ref)) })
	return slices.CompactFunc(items, func(a, b Item) bool { return a.Ref == b.Ref })
}

// write gives the file its name only once it is whole, so that a crash leaves nothing that passes for a backup.
func (s *Store) write(f File, objects []saved) (string, error) {
	dir, err := filepath.Abs(s.Dir)
	if err = cmp.Or(err, os.MkdirAll(s.Dir, 0o700)); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, f.Time.Format("20060102-150405")+"-"+fileName(f.Label)+"-*.partial")
	if err != nil {
		return "", err
	}
	// A bufio.Writer keeps its first error for Flush.
	out := bufio.NewWriter(file)
	f.Sum = f.checksum()
	_, _ = fmt.Fprintf(out, greeting+"%s", f.Lacks, comment(headerLine, f.Header))
	for _, o := range objects {
		_, _ = out.Write(comment(entryLine, o.Entry))
	}
	for _, o := range objects {
		_, _ = out.WriteString("---\n")
		_, _ = out.Write(o.document)
	}
	_, _ = out.WriteString(lastLine)
	if err := errors.Join(out.Flush(), file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	path := strings.TrimSuffix(file.Name(), ".partial") + ".yaml"
	return path, os.Rename(file.Name(), path)
}

func fileName(label string) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(label))
	return name[:min(len(name), 80)]
}
