.PHONY: faults faults-uninstall-job

faults: faults-uninstall-job

faults-uninstall-job: test-tools ## Create and delete a HelmChart 20 times, killing the controller each time
	go test -count=1 -timeout 30m -run TestCrashRounds ./test/scenarios/uninstalljob -args -rounds=20
