version: "2"

run:
  build-tags: [dist]
  timeout: 15m

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errcheck
    - errorlint
    - forbidigo
    - gocritic
    - godox
    - govet
    - ineffassign
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - staticcheck
    - unconvert
    - unused
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: _test\.go$
  settings:
    forbidigo:
      forbid:
        - pattern: ^time\.Sleep$
          msg: tests wait on conditions
        - pattern: ^[tb]\.Skip(f|Now)?$
          msg: a test that lacks what it needs fails
    staticcheck:
      # Without QF1008, which would turn owner.Ref.String() into owner.String() and hide which name is meant.
      checks: [all, -QF1008, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022]
    nolintlint:
      require-explanation: true
      require-specific: true
    # The order of the packages is in docs/architecture.md, and a test in cmd/unmoor holds it.
    depguard:
      rules:
        product:
          files: ["**/cmd/unmoor/**", "**/internal/**", "**/wait/**", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/test, desc: only tests may import the test harness}
        managers:
          files: ["**/cmd/**", "**/internal/**", "!**/internal/owners/owners.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/, desc: only the list in package owners names a manager}
        decisions:
          files: ["**/internal/teardown/cascade/*.go", "**/internal/teardown/plan/*.go", "**/internal/teardown/needs/*.go", "**/internal/teardown/selection/*.go", "!$test"]
          deny:
            - {pkg: context, desc: a decision asks the snapshot, and has no client}
        wait:
          files: ["**/wait/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal, desc: the public waiter stands alone}
            - {pkg: github.com/unmoor-dev/unmoor/wait/helmwait, desc: not in a lower row}
        object:
          files: ["**/internal/object/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor, desc: the bottom row imports nothing of this module}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/unmoor-dev/unmoor]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
