version: "2"

run:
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
    # A package imports only from the rows below its own. Each rule is one row, from the top.
    depguard:
      rules:
        product:
          files: ["**/cmd/unmoor/**", "**/internal/**", "**/wait/**", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/test, desc: only tests may import the test harness}
        controllers:
          files: ["**/internal/controller/*.go", "**/internal/sweep/*.go", "**/internal/unblock/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/cli$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/controller$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/sweep$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/unblock$, desc: not in a lower row}
        diagnosis:
          files: ["**/internal/diagnose/*.go", "**/internal/drain/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/cli$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/controller$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/sweep$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/unblock$, desc: not in a lower row}
        actions:
          files: ["**/internal/recovery/*.go", "**/internal/teardown/*.go", "**/internal/uninstalljob/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/cli$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/controller$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/sweep$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/unblock$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/diagnose$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/drain$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/recovery$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/teardown$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/uninstalljob$, desc: not in a lower row}
        owners:
          files: ["**/internal/owners/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/cli$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/controller$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/sweep$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/unblock$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/diagnose$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/drain$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/recovery$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/teardown$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/uninstalljob$, desc: not in a lower row}
        managers:
          files: ["**/internal/manager/flux/*.go", "**/internal/manager/k3s/*.go", "**/internal/hold/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/cli$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/controller$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/sweep$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/unblock$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/diagnose$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/drain$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/recovery$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/teardown$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/uninstalljob$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/owners$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/flux$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/k3s$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/hold$, desc: not in a lower row}
        facts:
          files: ["**/internal/manager/*.go", "**/internal/inventory/*.go", "**/internal/hooks/*.go", "**/internal/writer/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/cli$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/controller$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/sweep$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/unblock$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/diagnose$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/drain$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/recovery$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/teardown$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/uninstalljob$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/owners$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/flux$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/k3s$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/hold$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/inventory$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/hooks$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/writer$, desc: not in a lower row}
        storage:
          files: ["**/internal/history/*.go", "**/internal/backup/*.go", "**/internal/report/*.go", "**/internal/manifestfile/*.go", "**/wait/helmwait/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/cli$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/controller$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/sweep$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/unblock$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/diagnose$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/drain$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/recovery$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/teardown$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/uninstalljob$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/owners$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/flux$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/k3s$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/hold$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/inventory$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/hooks$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/writer$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/history$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/backup$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/report$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manifestfile$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/wait/helmwait$, desc: not in a lower row}
        base:
          files: ["**/internal/cluster/*.go", "**/internal/finding/*.go", "!$test"]
          deny:
            - {pkg: github.com/unmoor-dev/unmoor/internal/cli$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/controller$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/sweep$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/unblock$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/diagnose$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/drain$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/recovery$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/teardown$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/uninstalljob$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/owners$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/flux$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager/k3s$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/hold$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manager$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/inventory$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/hooks$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/writer$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/history$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/backup$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/report$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/manifestfile$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/wait/helmwait$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/cluster$, desc: not in a lower row}
            - {pkg: github.com/unmoor-dev/unmoor/internal/finding$, desc: not in a lower row}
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
