# Two k9s plugins for the selected object. Neither changes anything.
# Copy this file into the plugins folder that "k9s info" shows. They need unmoor, sh and less on the PATH.
# Names reach the shell as arguments, never as part of the script.
plugins:
  unmoor-why:
    shortCut: Shift-Y
    description: unmoor why
    scopes: [all]
    command: sh
    background: false
    args: [-c, &script 'unmoor "$@" 2>&1 | less', sh, why, "$RESOURCE_NAME.$RESOURCE_GROUP/$NAME", --namespace=$NAMESPACE, --context=$CONTEXT]
  unmoor-delete-dry-run:
    shortCut: Shift-Q
    description: unmoor delete --dry-run
    scopes: [all]
    command: sh
    background: false
    args: [-c, *script, sh, delete, --dry-run, "$RESOURCE_NAME.$RESOURCE_GROUP/$NAME", --namespace=$NAMESPACE, --context=$CONTEXT]
