# Helm's older plugin format, which both Helm 3 and Helm 4 read.
name: unmoor
version: 0.1.0
usage: get releases unstuck, take them down in order, and prove that they are gone
description: |-
  unmoor gets Helm releases out of stuck states, takes them down in a safe order,
  and proves that they are gone. See helm unmoor help.
# Helm 3.17 and older take only an entry that names the system, and Helm 4 refuses command beside platformCommand.
platformCommand:
  - os: windows
    command: ${HELM_PLUGIN_DIR}/unmoor.exe
  - os: linux
    command: ${HELM_PLUGIN_DIR}/unmoor
  - os: darwin
    command: ${HELM_PLUGIN_DIR}/unmoor
