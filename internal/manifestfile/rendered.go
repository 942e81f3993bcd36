package manifestfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// Rendered is a chart as Helm has rendered it. It can hold Secret data: never print it.
type Rendered struct {
	// File names the input.
	File string
	// Templates are the objects of the templates, hooks among them. CRDs are those of crds/ folders.
	Templates, CRDs []Object
	// Chart is the chart's name, if the input tells it.
	Chart string
	// Last is the text of the last document of helm template's output.
	Last string
	// Release is set for the JSON of a dry run.
	Release *Release
}

// Release is what only the JSON of a dry run tells.
type Release struct {
	Name        string `json:"name"`
	Namespace   string `json:"namespace"`
	ApplyMethod string `json:"apply_method"`
	// JSON is all that Helm would store.
	JSON []byte `json:"-"`
}

const forms = "give the output of helm template, or of helm upgrade --dry-run=server -o json"

var (
	// pulled is what Helm prints first for a chart from a registry.
	pulled     = regexp.MustCompile(`\A(?:\s*(?:Pulled|Digest): \S+ *\n)+`)
	reportLine = regexp.MustCompile(`(?m)^(?:NOTES|MANIFEST|HOOKS):\s*$`)
	hidden     = regexp.MustCompile(`(?m)^# HIDDEN: The Secret output has been suppressed`)
	separator  = regexp.MustCompile(`(?m)^---`)
	source     = regexp.MustCompile(`(?m)^# Source: *(\S*)`)
	cutComment = regexp.MustCompile(`\A#(?: S\w{0,5}| Source:.*)?\z`)
	inCRDs     = regexp.MustCompile(`^(?:[^/]+/(?:charts/[^/]+/)*)?crds/`)
)

// ReadRendered reads the output of helm template, or the JSON of Helm's dry run.
func ReadRendered(name string, in io.Reader) (*Rendered, error) {
	r, rendered := &reader{rendered: true}, &Rendered{File: name}
	text, err := r.text(name, in)
	if err != nil {
		return nil, err
	}
	text = pulled.ReplaceAllString(text, "")
	if strings.HasPrefix(strings.TrimSpace(text), "{") && !separator.MatchString(text) {
		return rendered, rendered.addRelease(r, text)
	}
	if line := reportLine.FindString(text); line != "" {
		return nil, fmt.Errorf("%s has the line %s of Helm's report for people; %s", name, strings.TrimSpace(line), forms)
	}
	if err := rendered.add(r, text, false); err != nil {
		return nil, err
	}
	switch last := strings.TrimSpace(strings.TrimPrefix(rendered.Last, "---")); {
	case len(rendered.Templates) == 0:
		return nil, fmt.Errorf("%s holds no objects; check that Helm has succeeded, and %s", name, forms)
	case cutComment.MatchString(last):
		return nil, fmt.Errorf("%s is cut short: it ends with a comment that names a template, and no object follows", name)
	}
	return rendered, nil
}

func (rendered *Rendered) addRelease(r *reader, text string) error {
	var stored struct {
		Release
		Info struct {
			Status string `json:"status"`
		} `json:"info"`
		Chart struct {
			Files []struct {
				Name string `json:"name"`
				Data []byte `json:"data"`
			} `json:"files"`
		} `json:"chart"`
		Manifest string `json:"manifest"`
		Hooks    []struct {
			Manifest string `json:"manifest"`
		} `json:"hooks"`
	}
	var compact bytes.Buffer
	switch {
	case json.Compact(&compact, []byte(text)) != nil:
		return fmt.Errorf("%s is not one whole JSON document; look for a cut-off end, or for text after it", rendered.File)
	case json.Unmarshal(compact.Bytes(), &stored) != nil || stored.Name == "" || stored.Info.Status == "":
		return fmt.Errorf("%s is JSON, but not that of a Helm release; %s", rendered.File, forms)
	case !strings.HasPrefix(stored.Info.Status, "pending-"):
		return fmt.Errorf("%s is a revision that Helm has stored, and not the next one; %s", rendered.File, forms)
	}
	stored.JSON, rendered.Release = compact.Bytes(), &stored.Release
	err := rendered.add(r, stored.Manifest, false)
	for _, hook := range stored.Hooks {
		err = errors.Join(err, rendered.add(r, hook.Manifest, false))
	}
	for _, file := range stored.Chart.Files {
		if extension := file.Name[strings.LastIndex(file.Name, ".")+1:]; strings.HasPrefix(file.Name, "crds/") && slices.Contains([]string{"yaml", "yml", "json"}, extension) {
			_ = rendered.add(r, lineEnds.Replace(string(file.Data)), true) // An upgrade does not read it either.
		}
	}
	rendered.Last = ""
	return err
}

// add reads a manifest a document at a time, since only a comment tells which file each came from.
func (rendered *Rendered) add(r *reader, text string, crds bool) error {
	if hidden.MatchString(text) {
		return fmt.Errorf("%s lacks the chart's Secrets; render it without --hide-secret", rendered.File)
	}
	start, number := 0, 0
	for _, next := range append(separator.FindAllStringIndex(text, -1), []int{len(text)}) {
		document := text[start:next[0]]
		if start = next[0]; strings.TrimSpace(strings.TrimPrefix(document, "---")) == "" {
			continue
		}
		// Of a file in crds/, only the first document has the comment.
		if match := source.FindStringSubmatch(document); match != nil {
			if crds = inCRDs.MatchString(match[1]); !crds && rendered.Chart == "" {
				rendered.Chart, _, _ = strings.Cut(match[1], "/")
			}
		}
		before := len(r.objects)
		number++
		if err := r.parse(rendered.File, document); err != nil {
			if at, ok := errors.AsType[*Error](err); ok {
				at.Document = number
			}
			return fmt.Errorf("%w; %s, and nothing else", err, forms)
		}
		if rendered.Last = document; crds {
			rendered.CRDs = append(rendered.CRDs, r.objects[before:]...)
		} else {
			rendered.Templates = append(rendered.Templates, r.objects[before:]...)
		}
	}
	return nil
}
