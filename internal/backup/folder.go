package backup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// RestoreLabel is the label of what a restore saves before it edits.
const RestoreLabel = "restore"

// List returns the backups in a folder, the newest first. It reads only their first lines.
func List(dir string) ([]File, error) {
	names, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files := []File{}
	for _, name := range names {
		if path := filepath.Join(dir, name.Name()); filepath.Ext(path) == ".yaml" {
			if header, err := peek(path); err == nil { // Any file may be in the folder.
				files = append(files, File{Path: path, Header: header})
			}
		}
	}
	slices.SortFunc(files, func(a, b File) int { return b.Time.Compare(a.Time) })
	return files, nil
}

// attemptsWithin is how long after a backup another attempt at its job can follow it.
const attemptsWithin = 7 * 24 * time.Hour

// earlierAttempt names the backup of an attempt at the same job that has left some of these objects. That one has them
// as they were at first, and has those that are gone.
func earlierAttempt(dir string, now Header, items []Item) string {
	// Most jobs have no earlier attempt, and the folder can hold years of others.
	if same, _ := filepath.Glob(filepath.Join(dir, "*-"+fileName(now.Label)+"-*.yaml")); len(same) == 0 || now.Label == RestoreLabel {
		return ""
	}
	files, _ := List(dir) // Without it, each backup stands alone.
	i := slices.IndexFunc(files, func(f File) bool {
		return f.Cluster.Is(now.Cluster) && (f.Label == now.Label || f.Label == RestoreLabel)
	})
	if i < 0 || files[i].Label == RestoreLabel || now.Time.Sub(files[i].Time) > attemptsWithin {
		return ""
	}
	earlier := map[types.UID]Change{}
	_, _ = follow(files[i].Path, func(path string) (Header, error) { // A part that cannot be read has no object in common.
		f, err := load(path)
		for _, entry := range f.entries {
			earlier[entry.UID] = entry.Change
		}
		return f.Header, err
	})
	continues := false
	for _, item := range items {
		record := history.IsRecord(item.Meta)
		if record && earlier[item.UID] == "" {
			return "" // The release has had a new revision since.
		}
		continues = continues || record || earlier[item.UID] == Deleted
	}
	if !continues {
		return ""
	}
	return filepath.Base(files[i].Path)
}

// earlierTeardown names the backup of another job that has left releases half deleted, which this one deletes.
func earlierTeardown(dir string, now Header, items []Item) (name string, units []object.Ref) {
	begun := map[types.UID]bool{}
	for _, item := range items {
		if history.IsRecord(item.Meta) && history.NewRecord(item.Meta).LabelStatus() == history.Uninstalling && now.OfTeardown() {
			begun[item.UID], units = true, append(units, item.Units...)
		}
	}
	if len(units) == 0 {
		return "", nil
	}
	files, _ := List(dir) // Without it, each backup stands alone.
	for _, file := range files {
		if !file.Cluster.Is(now.Cluster) || !file.OfTeardown() || now.Time.Sub(file.Time) > attemptsWithin {
			continue
		}
		f, _ := load(file.Path) // One that cannot be read has no object in common.
		if slices.ContainsFunc(f.entries, func(entry Entry) bool { return begun[entry.UID] }) {
			return filepath.Base(file.Path), units
		}
	}
	return "", nil
}

// follow visits a file, and then those that it follows. It returns the first of those that does not exist.
func follow(path string, visit func(path string) (Header, error)) (missing string, err error) {
	for seen := map[string]bool{}; !seen[path]; {
		header, err := visit(path)
		if errors.Is(err, fs.ErrNotExist) && len(seen) > 0 {
			return path, nil
		} else if err != nil || header.Follows == "" {
			return "", err
		}
		seen[path], path = true, filepath.Join(filepath.Dir(path), filepath.Base(header.Follows))
	}
	return "", nil
}
