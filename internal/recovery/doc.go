// Package recovery makes a wedged Helm release upgradable again, under plain Helm, Flux or k3s.
//
// [Observe] takes a snapshot, [Decide] turns it into a plan without any I/O, and [Apply] carries the plan out.
// [MayBeWedged] and [Classify] are for callers that only want to know. docs/recovery.md has the repairs.
//
// An edited record keeps its old status in its description. Removed APIs are rewritten in the newest and the last deployed
// record, hooks too; an API whose discovery fails is not taken for a removed one. A dry run tries the plan's writes on
// the server, so it names a webhook that would reject them. Rights are checked before the first write.
//
// # Hooks
//
// A finished hook Job or Pod without the policy before-hook-creation would fail the next upgrade, or pass for its hook, so
// the repair removes it. Hooks carry no marks, and a record can name anything. So a Job or Pod is deleted only if it has
// Helm's hook annotation, is in the release's own namespace, has no owner, is no older than the history, and is named by no
// other release stored there.
//
// A first install that is marked uninstalled still counts as installed for scan, wait and delete; helm uninstall would
// leave its objects. Under an owner it is marked failed, because Flux unlocks such a record and upgrades by itself, and
// does not install over one.
//
// # Rollback
//
// The rollback is Helm's own, but each of its requests passes through unmoor, and may write only objects that the plan
// names. An edit or a delete gets a precondition; only a server-side apply that creates can have none. unmoor does the
// pruning itself. It runs the rollback hooks, and waits up to the Helm timeout for readiness. After an interrupted
// uninstall it returns to the same revision, whose deleted objects are made again. A rollback that is killed leaves a
// pending-rollback record, which is judged like any other lock.
//
// There is no rollback if no revision was ever deployed, if that revision's APIs had to be rewritten, if a record claims
// to be another release's, or if the release has an owner.
//
// # Owners
//
// A HelmRelease is fenced, so that one deleted meanwhile cannot vanish and leave its release. It is also suspended if
// several records change or a hook is stopped. Flux could uninstall if its next action has uninstall remediation armed, or
// if the release or its chart is being renamed; an OCIRepository does not report a chart's name. Nothing is written to a
// HelmChart. Where its CRD does not list the policy retry, the advice is abort.
package recovery
