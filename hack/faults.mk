FUZZTIME ?= 10s

.PHONY: faults fuzz

# Most of a replay is waiting, so many run at once. With no package argument, go test prints the tally.
faults: test-tools ## Replay every flow under every fault (FAULTS selects by name, FAULT_SEED)
	cd test/faults && FAULTS='$(or $(FAULTS),all)' go test -count=1 -parallel 12 -timeout 2h $(TESTFLAGS)

# go test fuzzes one target at a time.
fuzz: ## Run each fuzz target briefly (FUZZTIME)
	@git grep --untracked -o '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$(dirname "$$file")"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "./$$(dirname "$$file")" || exit 1; \
	done
