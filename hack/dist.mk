# The newest that each source has. The configuration suits both.
GORELEASER_CONDA := 2.11.2
GORELEASER_MODULE := v2.17.0
GORELEASER ?= $(shell command -v goreleaser || echo bin/goreleaser/bin/goreleaser)
VERSION := $(shell sed -n 's/^appVersion: *//p' charts/unmoor/Chart.yaml)
# Where the archives will be published, for the krew manifest. The default is a name that can never resolve.
DOWNLOAD_URL ?= https://example.invalid/unmoor

.PHONY: dist test-dist

# It needs no Docker daemon: hack/package writes the image, which holds the binary and public root certificates, and runs as
# user 65532. The binaries are static, for Linux, macOS and Windows on amd64 and arm64.
dist: $(GORELEASER) ## Build archives, checksums, the krew manifest, the chart and the image in dist/
	VERSION=$(VERSION) DOWNLOAD_URL=$(DOWNLOAD_URL) $(GORELEASER) release --snapshot --clean --parallelism 1 --timeout 1h
	go run ./hack/package dist
	cd dist && for file in unmoor-$(VERSION).tgz unmoor_$(VERSION)_image.tar; do \
		sha256sum $$file 2>/dev/null || shasum -a 256 $$file; \
	done >> checksums.txt

test-dist: test-tools ## Run the install tests on what make dist has built, and on go install from a git URL
	UNMOOR_TEST_DIST=$(CURDIR)/dist go test -tags dist -count=1 -parallel 6 ./test/scenarios/install

bin/goreleaser/bin/goreleaser:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/bin/goreleaser" --override-channels --channel conda-forge goreleaser=$(GORELEASER_CONDA); \
	else \
		GOBIN="$(CURDIR)/bin/goreleaser/bin" go install github.com/goreleaser/goreleaser/v2@$(GORELEASER_MODULE); \
	fi
