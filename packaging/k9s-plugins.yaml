# Two k9s plugins for the selected object or Helm release. Neither changes anything.
# Copy this file into a folder "plugins", beside the plugins.yaml that "k9s info" names. They need unmoor, sh and less.
# Names reach the shell as arguments, never as part of the script.
plugins:
  unmoor-why:
    shortCut: Shift-Y
    description: unmoor why
    scopes: [all]
    command: env
    background: false
    args:
      - KUBECONFIG=$KUBECONFIG
      - sh
      - -c
      - &script 'case "$0" in helm./*) unmoor "$@" "release/${0#*/}";; *) unmoor "$@" "$0";; esac 2>&1 | less'
      - $RESOURCE_NAME.$RESOURCE_GROUP/$NAME
      - why
      - --namespace=$NAMESPACE
      - --context=$CONTEXT
  unmoor-delete-dry-run:
    shortCut: Shift-Q
    description: unmoor delete --dry-run
    scopes: [all]
    command: env
    background: false
    args: [KUBECONFIG=$KUBECONFIG, sh, -c, *script, $RESOURCE_NAME.$RESOURCE_GROUP/$NAME, delete, --dry-run, --namespace=$NAMESPACE, --context=$CONTEXT]
