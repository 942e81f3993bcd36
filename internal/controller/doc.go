// Package controller runs in the cluster. It repairs wedged releases, keeps guarded owners fenced, follows deletions
// to a confirmed uninstall, and gives up its holds when it stops. docs/controller.md is its manual.
//
// # Repairs
//
// A release is looked at when its records' labels show a wedge, or when Flux reports a failure, which is all that shows of
// a remote release. A healthy release costs no request. A pending record is left to Flux while Flux reports an action in
// progress, and a plain release in uninstalling is left alone.
//
// A repair that fails is tried again after a second, doubling to ten minutes. Repairs that follow one another without the
// release getting healthy are a minute apart, doubling to six hours. A new leader starts these counts afresh.
//
// # Holds
//
// The owner of unmoor's own release is never fenced. A command may take over any hold, and its term is honoured for at most
// an hour after the owner's last write. On a Kustomization or an Application, the controller only removes the hold of a
// command that has died. If that owner is being deleted, its fence is removed at the fence timeout, and its objects stay.
//
// # Deletions
//
// Once the manager has finished with a fenced owner, what is left decides:
//
//   - Nothing, or a release that another owner has: the fence is removed.
//   - Only Pods that are ending, or records that cannot be read: the fence stays.
//   - Records, objects, k3s's binding, or kinds that cannot be listed: an uninstall Job runs. If none can, the fence is
//     removed with a Warning, unless all those objects are being deleted.
//   - An owner that someone else suspended or that is to be ignored, or objects that Flux installed under an earlier
//     release name: the fence is removed with a Warning.
//
// The fence is also removed once its Job has failed on something that cannot be confirmed, or while the owner's namespace
// is being deleted. None stays past the fence timeout, counted from the owner's deletionTimestamp.
//
// A Job belongs to its owner's UID, by the label unmoor.dev/owner-uid. It stops when that owner is gone or another has taken
// the release, and refuses if nothing shows that Flux installed the release. One that stalls is tried three times, and one
// that refuses once. A failed Job keeps its log until the fence is removed.
//
// k3s takes any finished helm-delete-NAME Job for the present uninstall. So one is removed if its owner reference names
// another UID; or, with no reference, if its HelmChart does not exist or was not being deleted when the Job was made.
//
// # Stopping
//
// The drain leaves guard fences, and the fence of a deleted owner whose release is not confirmed gone. If the owners cannot
// be listed until shortly before its end, it removes the holds in the cache, and says that there may be more. The Lease is given up
// last. Package drain has the timings.
package controller
