// Package backup saves objects, before they are deleted or edited, as YAML that kubectl apply accepts.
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
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/data"
	"github.com/unmoor-dev/unmoor/internal/object"
)

const header = `# A backup by unmoor. It holds objects, Secrets among them, and not %s.
# Restore it with: kubectl apply --server-side --force-conflicts --field-manager=helm -f FILE
# If it holds a CRD and its instances, run that twice.
`

// Store writes backups into one folder. A nil Store saves nothing.
type Store struct {
	Dir string
	// Saved, if set, is called with the path of each file once it is safely on disk, and with what it does not hold.
	Saved func(path, lacks string)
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

// Save reads the objects and writes them to a new file, named for the label. An object that has gone meanwhile is
// left out. If any cannot be read there is no file, and the caller must not go on.
func (s *Store) Save(ctx context.Context, c cluster.Reader, label string, objects []object.Meta) error {
	if s == nil || len(objects) == 0 {
		return nil
	}
	apis, err := c.APIs(ctx)
	if err != nil {
		return fmt.Errorf("making a backup: %w", err)
	}
	batches, lacks := batch(objects), data.NotSaved(apis, objects)
	documents := make([][][]byte, len(batches))
	err = cluster.FirstError(cluster.Each(ctx, batches, func(i int, batch []object.Meta) (err error) {
		documents[i], err = read(ctx, c, batch)
		return err
	}))
	if err != nil {
		return fmt.Errorf("making a backup: %w", err)
	}
	path, err := s.write(label, lacks, slices.Concat(documents...))
	if err != nil {
		return fmt.Errorf("writing a backup: %w; give another --backup-dir, or --no-backup", err)
	}
	if s.Saved != nil {
		s.Saved(path, lacks)
	}
	return nil
}

// listFrom is how many objects of one kind and namespace make a list cheaper than a read of each.
const listFrom = 8

// batch groups objects by kind and namespace, in an order in which they can be made again.
func batch(objects []object.Meta) [][]object.Meta {
	first := func(m object.Meta) int {
		switch {
		case m.Is(object.Namespace, object.CRD):
			return 0
		case m.Is(object.ServiceAccount): // Without it, a Pod is rejected and a token Secret is deleted.
			return 1
		}
		return 2
	}
	objects = slices.SortedFunc(slices.Values(objects), func(a, b object.Meta) int {
		return cmp.Or(first(a)-first(b), object.Compare(a.Ref, b.Ref))
	})
	objects = slices.CompactFunc(objects, func(a, b object.Meta) bool { return a.UID == b.UID })
	var batches [][]object.Meta
	for len(objects) > 0 {
		n := 1
		for n < len(objects) && objects[n].Is(objects[0].GroupKind()) && objects[n].Namespace == objects[0].Namespace {
			n++
		}
		if n < listFrom {
			n = 1
		}
		batches, objects = append(batches, objects[:n]), objects[n:]
	}
	return batches
}

func read(ctx context.Context, c cluster.Reader, batch []object.Meta) ([][]byte, error) {
	if len(batch) == 1 {
		u, err := c.GetObject(ctx, batch[0].Ref)
		if errors.Is(err, cluster.ErrAbsent) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		document, err := Encode(u)
		return [][]byte{document}, err
	}
	wanted := make(map[types.UID]bool, len(batch))
	for _, m := range batch {
		wanted[m.UID] = true
	}
	query := cluster.Query{Kind: batch[0].GroupKind(), Namespace: batch[0].Namespace}
	return cluster.Collect(ctx, c, query, func(u *unstructured.Unstructured) ([]byte, bool, error) {
		if !wanted[u.GetUID()] {
			return nil, false, nil
		}
		document, err := Encode(u)
		return document, true, err
	})
}

// write gives the file its name only once it is whole, so that a crash leaves nothing that passes for a backup.
func (s *Store) write(label, lacks string, documents [][]byte) (string, error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(s.Dir, time.Now().UTC().Format("20060102-150405")+"-"+fileName(label)+"-*.partial")
	if err != nil {
		return "", err
	}
	// A bufio.Writer keeps its first error for Flush.
	out := bufio.NewWriter(file)
	_, _ = fmt.Fprintf(out, header, lacks)
	for _, document := range documents {
		_, _ = out.WriteString("---\n")
		_, _ = out.Write(document)
	}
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
