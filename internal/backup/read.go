package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/manifestfile"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/yamlcost"
)

// MaxBytes is the largest file that is read.
const MaxBytes = 512 << 20

// Backup is a file, with those that it follows.
type Backup struct {
	// Files has the newest first. Missing is an earlier one that does not exist.
	Files   []File
	Missing string
	// Objects are as the earliest file that has each saved it.
	Objects []*Object
}

// Open reads a backup, and checks that all of it is as it was written. Its errors never quote the file.
func Open(ctx context.Context, path string) (b *Backup, err error) {
	b = &Backup{}
	index := map[object.Ref]int{}
	var units []object.Ref
	b.Missing, err = follow(path, func(path string) (Header, error) {
		f, err := load(path)
		if err != nil {
			return Header{}, err
		}
		objects, err := f.objects(ctx)
		if err != nil {
			return Header{}, fmt.Errorf("%s %w", path, err)
		}
		if len(units) > 0 {
			objects = partOf(objects, units)
		} else {
			units = f.FollowsFor
		}
		for _, o := range objects {
			i, later := index[o.Ref]
			if !later {
				index[o.Ref], b.Objects = len(b.Objects), append(b.Objects, o)
				continue
			}
			if b.Objects[i].Change == Deleted {
				o.Change = Deleted
			}
			b.Objects[i] = o
		}
		b.Files = append(b.Files, File{Path: path, Header: f.Header})
		return f.Header, nil
	})
	return b, err
}

// partOf returns the objects of some units, with the volumes of their claims.
func partOf(objects []*Object, units []object.Ref) []*Object {
	own := map[object.Ref]bool{}
	for _, o := range objects {
		if slices.ContainsFunc(o.Units, func(unit object.Ref) bool { return slices.Contains(units, unit) }) {
			if own[o.Ref] = true; o.Is(object.Claim) {
				volume, _, _ := unstructured.NestedString(o.Whole().Object, "spec", "volumeName")
				own[object.NewRef(object.Volume, "", volume)] = true
			}
		}
	}
	return slices.DeleteFunc(objects, func(o *Object) bool { return !own[o.Ref] })
}

// loaded is a file whose documents have not been parsed.
type loaded struct {
	Header
	entries []Entry
	body    string
}

const (
	cutShort = "is cut short"
	edited   = "has been edited or damaged"
)

// peekBytes holds the first lines of any backup.
const peekBytes = 64 << 10

func peek(path string) (Header, error) {
	f, err := read(path, peekBytes)
	return f.Header, err
}

func load(path string) (loaded, error) {
	if _, err := peek(path); err != nil {
		return loaded{}, err
	}
	f, err := read(path, MaxBytes)
	for err == nil && f.Format > 1 && len(f.entries) < f.Objects {
		var line string
		var entry Entry
		line, f.body, _ = strings.Cut(f.body, "\n")
		if line = strings.TrimSpace(line); f.body == "" {
			err = fmt.Errorf("%s %s: it ends in its header", path, cutShort)
		} else if line != "" && json.Unmarshal([]byte(strings.TrimPrefix(line, entryLine)), &entry) != nil {
			err = fmt.Errorf("%s %s: its header lacks the line for object %d", path, edited, len(f.entries)+1)
		} else if line != "" {
			f.entries = append(f.entries, entry)
		}
	}
	return f, err
}

// read returns the start of a file, with the body after the header's first lines.
func read(path string, limit int64) (f loaded, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return f, err
	case !info.Mode().IsRegular():
		return f, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > MaxBytes:
		return f, fmt.Errorf("%s is past the limit of %d MiB for a backup", path, MaxBytes>>20)
	}
	file, err := os.Open(path)
	if err != nil {
		return f, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return f, err
	}
	text, err := manifestfile.Text(path, content)
	text = strings.TrimLeft(text, "- \t\n")
	_, rest, hasHeader := strings.Cut(text, "\n"+headerLine)
	line, body, whole := strings.Cut(rest, "\n")
	switch {
	case err != nil:
	case !strings.HasPrefix(text, anyFormat):
		err = fmt.Errorf("%s is not a backup by unmoor: it does not begin with %q", path, anyFormat)
	case strings.HasPrefix(text, firstFormat):
		f = loaded{Header: Header{Format: 1, Time: info.ModTime().UTC()}, body: text}
	case !whole && (hasHeader || !strings.Contains(text, "\n---")):
		err = fmt.Errorf("%s %s: it ends in its header", path, cutShort)
	case json.Unmarshal([]byte(line), &f.Header) == nil && f.Format > Format:
		err = fmt.Errorf("%s has format %d, and needs a newer unmoor", path, f.Format)
	case f.Sum != f.checksum():
		err = fmt.Errorf("%s %s: its header does not match its checksum", path, edited)
	default:
		f.body = body
	}
	return f, err
}

var (
	separator = regexp.MustCompile(`(?m)^---[ \t]*$`)
	hasData   = regexp.MustCompile(`(?m)^\s*[^#\s]`)
)

// objects returns an error that follows the file's name in a sentence.
func (f loaded) objects(ctx context.Context) ([]*Object, error) {
	documents := slices.DeleteFunc(separator.Split(f.body, -1), func(text string) bool { return !hasData.MatchString(text) })
	switch {
	case f.Format == 1 && len(documents) == 0:
		return nil, errors.New(cutShort + ": it holds no object")
	case f.Format == 1:
	case !strings.Contains(f.body, strings.TrimSpace(lastLine)):
		return nil, fmt.Errorf("%s: it lacks its last line, and has %d of its %d objects", cutShort, len(documents), f.Objects)
	case len(documents) != f.Objects:
		return nil, fmt.Errorf("%s: it has %d objects, and was written with %d", edited, len(documents), f.Objects)
	}
	objects := make([]*Object, len(documents))
	errs := cluster.Each(ctx, documents, func(i int, text string) (err error) {
		u, whole := parse(text)
		switch {
		case !whole:
			return fmt.Errorf("%s: its document %d is no Kubernetes object", edited, i+1)
		case f.Format == 1:
			objects[i], err = fromFirstFormat(u)
			return err
		}
		objects[i] = &Object{Entry: f.entries[i]}
		if objects[i].JSON, err = json.Marshal(u.Object); err != nil || objects[i].Sum != objects[i].checksum() {
			return fmt.Errorf("%s: %s does not match its checksum; to leave an object out, give --except", edited, f.entries[i].Ref)
		}
		return nil
	})
	return objects, cluster.FirstError(errs)
}

func parse(document string) (*unstructured.Unstructured, bool) {
	if yamlcost.HasAliases(document) {
		if cost, err := yamlcost.Expanded(document); err != nil || cost.Bytes > 2*len(document) {
			return nil, false
		}
	}
	u := &unstructured.Unstructured{}
	text, err := yaml.YAMLToJSON([]byte(document))
	whole := err == nil && utiljson.Unmarshal(text, &u.Object) == nil && u.GetAPIVersion() != "" && u.GetKind() != "" && u.GetName() != ""
	return u, whole
}

// fromFirstFormat makes an object as safe as one of today's. Nothing says whether its Job or Pod had finished.
func fromFirstFormat(u *unstructured.Unstructured) (*Object, error) {
	if restart, _, _ := unstructured.NestedString(u.Object, "spec", "restartPolicy"); restart != string(corev1.RestartPolicyAlways) {
		pause(u)
	}
	return NewObject(u)
}
