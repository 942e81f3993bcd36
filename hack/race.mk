# A repair, a guarded deletion and a stop. All are in test/scenarios/controller.
RACE_SCENARIOS := TestWedgedReleaseIsRepairedUnderAFence|TestGuardedOwnerStaysUntilItsObjectsAreGone|TestHelmUninstallAfterAGracefulStop
RACE_DIR := $(CURDIR)/bin/race
# The race build compiles every dependency once more. Inlining and debug information are much of that time.
RACE_FLAGS := -race -gcflags=all="-l -dwarf=false"

.PHONY: race race-scenarios

# go test would vet every dependency again, which go vet has done.
race: ## Run the unit tests and three controller scenarios with the race detector
	$(MAKE) unit TESTFLAGS='$(RACE_FLAGS) -vet=off'
	$(MAKE) race-scenarios

# The harness passes on no variables, so a script sets GORACE. Reports go to files, because a Pod that crashes is
# restarted and its scenario may still pass.
race-scenarios:
	@for name in $(subst |, ,$(RACE_SCENARIOS)); do \
		grep -qr "^func $$name(" test/scenarios/controller || { echo "there is no scenario $$name"; exit 1; }; \
	done
	go build $(RACE_FLAGS) -buildvcs=false -o "$(RACE_DIR)/built" ./cmd/unmoor
	printf '#!/bin/sh\nGORACE="log_path=\\"%s/report\\" atexit_sleep_ms=0" exec "%s/built" "$$@"\n' "$(RACE_DIR)" "$(RACE_DIR)" > "$(RACE_DIR)/unmoor"
	chmod +x "$(RACE_DIR)/unmoor"
	rm -f "$(RACE_DIR)"/report.*
	UNMOOR_TEST_BINARY="$(RACE_DIR)/unmoor" $(MAKE) test PACKAGES=./test/scenarios/controller TESTFLAGS="-vet=off -run '$(RACE_SCENARIOS)'"; \
		status=$$?; ! grep -hs . "$(RACE_DIR)"/report.* && exit $$status
