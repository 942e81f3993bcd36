package invariants

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
)

// A payload is what a record holds. Info is nil if Helm could not use it.
type payload struct {
	Info      *struct{}
	Namespace string
	Hooks     []hook
}

type hook struct{ Kind, Name string }

func unpack(resourceType string, record stored) payload {
	packed := record.Data["release"]
	if resourceType == "secrets" {
		inner, _ := base64.StdEncoding.DecodeString(packed)
		packed = string(inner)
	}
	text, err := base64.StdEncoding.DecodeString(packed)
	if err != nil {
		return payload{}
	}
	if unzipped, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
		if text, err = io.ReadAll(unzipped); err != nil {
			return payload{}
		}
	}
	var p payload
	if json.Unmarshal(text, &p) != nil {
		return payload{}
	}
	return p
}
