// Package manifestfile reads the objects of the files given to -f. Its errors give the file and the number of the
// document, and never quote the input, which may be secret.
//
// It takes several documents or values, JSON arrays, lists, comments, empty documents, any line ends, and UTF-8 or, with a
// byte-order mark, UTF-16. In a folder it reads the .yaml, .yml and .json files that are not hidden. It fetches no URL.
//
// The decoder is kubectl's, so a file names the objects that kubectl apply makes of it. The last of a repeated key counts:
// two objects with no --- between them are one. A JSON array is read as a YAML document, so two need a --- between them,
// and the escape \/ and surrogate pairs are refused in one; a List takes both.
package manifestfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Limits on one call of Read, over all its inputs.
const (
	MaxBytes   = 32 << 20
	MaxObjects = 100_000
)

// Place is one YAML document or JSON value of an input. They count from 1.
type Place struct {
	File     string
	Document int
}

// Object is one whole object, and where it was found. It can hold Secret data: never print it.
type Object struct {
	*unstructured.Unstructured
	Place
}

// Error is a fault in one document.
type Error struct {
	Place
	Problem string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: document %d: %s", e.File, e.Document, e.Problem)
}

// Read returns the objects of each path in order. A path is a file, "-" for
// stdin, or a folder, of which the .yaml, .yml and .json files are read. A
// path that names no object is an error.
func Read(paths []string, recursive bool, stdin io.Reader) ([]Object, error) {
	r := &reader{recursive: recursive}
	for i, path := range paths {
		before := len(r.objects)
		var err error
		switch {
		case path == "-" && slices.Contains(paths[:i], path):
			continue
		case path == "-":
			path = "standard input"
			err = r.stream(path, stdin)
		case strings.Contains(path, "://"):
			err = errors.New("-f does not fetch URLs: download the file, and pipe it to -f -")
		default:
			err = r.path(path)
		}
		if err != nil {
			return nil, err
		}
		if len(r.objects) == before {
			return nil, fmt.Errorf("%s holds no objects%s", path, r.emptyHint(path))
		}
	}
	return r.objects, nil
}

// reader gathers objects, and counts against the limits.
type reader struct {
	recursive bool
	// rendered is whether the input is one chart's, whose objects need not exist yet.
	rendered bool
	objects  []Object
	// bytes is what was read, and expanded what the documents with aliases stand for.
	bytes, expanded int
}

func (r *reader) emptyHint(path string) string {
	if info, err := os.Stat(path); err != nil || !info.IsDir() || r.recursive {
		return ""
	}
	return " in .yaml, .yml or .json files; -R also reads its subfolders"
}

func (r *reader) path(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return r.file(path)
	}
	// The separator makes WalkDir enter a root that is a link to a folder.
	root := filepath.Clean(path) + string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		// Hidden names are tool settings, editor locks and macOS's ._ files.
		hidden := strings.HasPrefix(entry.Name(), ".")
		switch {
		case entry.IsDir() && (hidden || !r.recursive):
			return fs.SkipDir
		case entry.IsDir() || hidden || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			return nil
		}
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		}
		return r.file(path)
	})
}

func (r *reader) file(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return r.stream(path, file)
}

func (r *reader) stream(name string, in io.Reader) error {
	text, err := r.text(name, in)
	if err != nil {
		return err
	}
	return r.parse(name, text)
}

func (r *reader) text(name string, in io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(in, int64(MaxBytes-r.bytes)+1))
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", name, err)
	}
	if r.bytes += len(data); r.bytes > MaxBytes {
		return "", fmt.Errorf("%s takes the input past the limit of %d MiB%s", name, MaxBytes>>20, r.inParts())
	}
	return Text(name, data)
}

func (r *reader) inParts() string {
	if r.rendered {
		return ""
	}
	return ": wait for it in parts"
}
