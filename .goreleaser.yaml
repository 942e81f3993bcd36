# make dist runs this, and sets VERSION and DOWNLOAD_URL.
version: 2
project_name: unmoor

snapshot:
  version_template: "{{ .Env.VERSION }}"

builds:
  - main: ./cmd/unmoor
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/unmoor-dev/unmoor/internal/cli.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

# An unpacked archive is also the Helm plugin.
archives:
  - name_template: "unmoor_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - LICENSE
      - README.md
      - {src: packaging/*, strip_parent: true}

checksum:
  name_template: checksums.txt

krews:
  - skip_upload: true
    repository: {owner: unmoor-dev, name: krew-index}
    url_template: "{{ .Env.DOWNLOAD_URL }}/{{ .ArtifactName }}"
    short_description: Get Helm releases unstuck, and delete them safely
    description: unmoor gets Helm releases out of stuck states, takes them down in a safe order, and proves that they are gone.

changelog:
  disable: true
