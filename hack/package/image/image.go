// Package image builds unmoor's container image as an OCI archive, with no daemon and no base image.
package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"maps"
	"os"
	"slices"
	"testing/fstest"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"
)

const (
	name = "unmoor"
	user = "65532:65532"
)

var schema = specs.Versioned{SchemaVersion: 2}

// Write writes an archive of the image unmoor:VERSION, with a Linux binary for each architecture.
func Write(path, version string, binaries map[string]string) error {
	dir, err := os.MkdirTemp("", "unmoor-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := oci.New(dir)
	if err != nil {
		return err
	}
	// The layout's own index is written below, to name nothing but the one image.
	store.AutoSaveIndex = false
	index := v1.Index{Versioned: schema, MediaType: v1.MediaTypeImageIndex}
	for _, arch := range slices.Sorted(maps.Keys(binaries)) {
		manifest, err := addPlatform(store, v1.Platform{OS: "linux", Architecture: arch}, binaries[arch], version)
		if err != nil {
			return err
		}
		index.Manifests = append(index.Manifests, manifest)
	}
	top, err := addJSON(store, v1.MediaTypeImageIndex, index)
	if err != nil {
		return err
	}
	top.Annotations = map[string]string{v1.AnnotationRefName: version}
	layout, err := json.Marshal(v1.Index{Versioned: schema, MediaType: v1.MediaTypeImageIndex, Manifests: []v1.Descriptor{top}})
	if err != nil {
		return err
	}
	if err := os.WriteFile(dir+"/"+v1.ImageIndexFile, layout, 0o600); err != nil {
		return err
	}
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	if err := errors.Join(out.AddFS(os.DirFS(dir)), out.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, archive.Bytes(), 0o644)
}

func addPlatform(store *oci.Store, platform v1.Platform, binary, version string) (v1.Descriptor, error) {
	plain, err := rootFiles(binary)
	if err != nil {
		return v1.Descriptor{}, err
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if _, err := zipper.Write(plain); errors.Join(err, zipper.Close()) != nil {
		return v1.Descriptor{}, errors.New("compressing the layer failed")
	}
	layer, err := oras.PushBytes(context.Background(), store, v1.MediaTypeImageLayerGzip, packed.Bytes())
	if err != nil {
		return v1.Descriptor{}, err
	}
	config, err := addJSON(store, v1.MediaTypeImageConfig, v1.Image{
		Platform: platform,
		RootFS:   v1.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(plain)}},
		Config: v1.ImageConfig{
			User: user, Entrypoint: []string{"/" + name}, WorkingDir: "/",
			Labels: map[string]string{v1.AnnotationTitle: name, v1.AnnotationVersion: version, v1.AnnotationLicenses: "Apache-2.0"},
		},
	})
	if err != nil {
		return v1.Descriptor{}, err
	}
	manifest, err := addJSON(store, v1.MediaTypeImageManifest, v1.Manifest{
		Versioned: schema, MediaType: v1.MediaTypeImageManifest, Config: config, Layers: []v1.Descriptor{layer},
	})
	manifest.Platform = &platform
	return manifest, err
}

// rootFiles returns the one layer: the binary, and public roots for a remote cluster whose kubeconfig names none.
func rootFiles(binary string) ([]byte, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	var layer bytes.Buffer
	out := tar.NewWriter(&layer)
	err = out.AddFS(fstest.MapFS{
		name:                                {Data: program, Mode: 0o555},
		"etc/ssl/certs/ca-certificates.crt": {Data: roots, Mode: 0o444},
	})
	err = errors.Join(err, out.Close())
	return layer.Bytes(), err
}

func addJSON[T v1.Index | v1.Manifest | v1.Image](store *oci.Store, mediaType string, document T) (v1.Descriptor, error) {
	text, err := json.Marshal(document)
	if err != nil {
		return v1.Descriptor{}, err
	}
	return oras.PushBytes(context.Background(), store, mediaType, text)
}
