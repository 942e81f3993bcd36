FUZZTIME ?= 10s

.PHONY: faults faults-uninstall-job fuzz

# Most of a replay is waiting, so many run at once. With no package argument, go test prints the tally.
faults: test-tools $(if $(FAULTS),,faults-uninstall-job) ## Replay every flow under every fault (FAULTS selects by name, FAULT_SEED)
	cd test/faults && FAULTS='$(or $(FAULTS),all)' go test -count=1 -parallel 12 -timeout 2h $(TESTFLAGS)

faults-uninstall-job: test-tools ## Create and delete a HelmChart 20 times, killing the controller each time
	go test -count=1 -timeout 30m -run TestCrashRounds ./test/scenarios/uninstalljob -args -rounds=20 -seed=0

# go test fuzzes one target at a time.
fuzz: ## Run each fuzz target briefly (FUZZTIME)
	@git grep --untracked -o '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$(dirname "$$file")"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "./$$(dirname "$$file")" || exit 1; \
	done
