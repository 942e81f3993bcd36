.PHONY: demo playground picture reference

demo: test-tools ## Show unmoor at work on a throwaway cluster
	@go run ./test/demo

playground: test-tools ## Run a throwaway cluster with broken things in it, until Ctrl-C
	@go run ./test/demo -playground

picture: test-tools ## Regenerate the README's picture from real output
	go run ./test/demo -picture docs/screen.svg

reference: ## Regenerate docs/commands.md
	go test ./internal/cli -run TestCommandReference -update
