package history

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/cluster"
)

// stored is the part of Helm's JSON that unmoor reads.
type stored struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int    `json:"version"`
	Info      *struct {
		Status      Status `json:"status"`
		Description string `json:"description"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Name         string            `json:"name"`
			Version      string            `json:"version"`
			Annotations  map[string]string `json:"annotations"`
			Dependencies []struct{}        `json:"dependencies"`
		} `json:"metadata"`
		Files []struct {
			Name string `json:"name"`
			Data []byte `json:"data"`
		} `json:"files"`
	} `json:"chart"`
	Manifest    string `json:"manifest"`
	Hooks       []Hook `json:"hooks"`
	ApplyMethod string `json:"apply_method"`
}

// decode reads a record's stored payload, within limits. Its errors never quote the payload.
func decode(encoded string, limits Limits) (*Payload, error) {
	raw, err := unpack(encoded, limits)
	if err == nil {
		err = limits.checkJSON(raw)
	}
	if err != nil {
		return nil, err
	}
	var s stored
	if err := json.Unmarshal(raw, &s); err != nil {
		return nil, errors.New("its payload is not a Helm release in JSON")
	}
	if s.Info == nil {
		return nil, errors.New("its payload has no status")
	}
	payload := &Payload{
		Name: s.Name, Namespace: s.Namespace, Revision: s.Version, Status: s.Info.Status, Description: s.Info.Description,
		Chart:            strings.Trim(s.Chart.Metadata.Name+"-"+s.Chart.Metadata.Version, "-"),
		ChartAnnotations: s.Chart.Metadata.Annotations, ApplyMethod: s.ApplyMethod, Manifest: s.Manifest, Hooks: s.Hooks,
		// A subchart that Chart.yaml does not declare shows only in the paths of its templates.
		Subcharts: len(s.Chart.Metadata.Dependencies) > 0 || strings.Contains(s.Manifest, "# Source: "+s.Chart.Metadata.Name+"/charts/"),
	}
	for _, file := range s.Chart.Files {
		switch strings.ToLower(path.Ext(file.Name)) {
		case ".yaml", ".yml", ".json":
			if strings.HasPrefix(file.Name, "crds/") {
				payload.CRDFiles = append(payload.CRDFiles, string(file.Data))
			}
		}
	}
	if payload.costs, err = limits.measure(payload); err != nil {
		return nil, err
	}
	return payload, nil
}

func unpack(encoded string, limits Limits) ([]byte, error) {
	if encoded == "" {
		return nil, errors.New("its payload is empty")
	}
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, errors.New("its payload is not base64")
	}
	if !bytes.HasPrefix(raw, []byte{0x1f, 0x8b, 0x08}) {
		return raw, nil // Early Helm 3 did not compress.
	}
	reader, err := gzip.NewReader(bytes.NewReader(raw))
	if err == nil {
		raw, err = io.ReadAll(cluster.Metered(io.LimitReader(reader, int64(limits.Record)+1), limits.Charge))
	}
	if err != nil {
		return nil, fmt.Errorf("its payload does not unpack: %w", err)
	}
	if len(raw) > limits.Record {
		return nil, fmt.Errorf("%w: it unpacks to more than %d MiB", ErrTooLarge, limits.Record>>20)
	}
	return raw, nil
}

// Pack encodes a release's JSON as Helm stores it.
func Pack(raw []byte) string {
	var packed bytes.Buffer
	// Helm's level: a record near the 1 MiB limit must still fit after an edit. Writes to a buffer cannot fail.
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, _ = writer.Write(raw)
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}
