.DEFAULT_GOAL := help

GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= $(shell command -v golangci-lint || echo bin/lint/bin/golangci-lint)
PACKAGES ?= ./...
UNIT_PACKAGES = $(shell go list ./... | grep -v /unmoor/test/) ./test/cluster/process

.PHONY: help build unit test lint check bench test-tools generate

help: ## List the targets
	@awk -F ':.*## ' '/^[a-zA-Z0-9_-]+:.*## / {printf "  %-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/unmoor
	go build -o bin/unmoor ./cmd/unmoor

unit: ## Run the tests that need no cluster (TESTFLAGS)
	go test $(TESTFLAGS) $(UNIT_PACKAGES)

# Scenarios run a binary that Go's test cache knows nothing about, hence -count=1.
test: test-tools ## Run the tests, on a real control plane (PACKAGES, TESTFLAGS)
	go test -count=1 -parallel 6 -timeout 30m $(TESTFLAGS) $(PACKAGES)

test-tools: ## Install or build the programs that the test cluster runs
	go run ./test/cmd/tools

# The linter's cache holds absolute paths. Shared between checkouts, it reports on another checkout's files.
lint: $(GOLANGCI_LINT) ## Check format, import order and lint
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" $(GOLANGCI_LINT) run $(PACKAGES)

generate: ## Regenerate the HelmRelease CRD that tests install
	go -C test/tools/generators tool controller-gen crd:maxDescLen=0 \
		paths=github.com/fluxcd/helm-controller/api/v2 output:crd:dir=../../cluster/flux/crds

check: lint generate ## Check all but the tests: lint, generated files, go.mod, and the macOS build
	git diff --exit-code test/cluster/flux/crds
	go mod tidy -diff
	GOOS=darwin go vet $(PACKAGES)

bench: test-tools ## Run the benchmarks (BENCH selects by name)
	go test -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 2h ./test/bench/...

bin/lint/bin/golangci-lint:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/bin/lint" --override-channels --channel conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION); \
	else \
		GOBIN="$(CURDIR)/bin/lint/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); \
	fi

include $(wildcard hack/*.mk)
