// Package teardown deletes releases, their owners, CRDs, namespaces and other objects in a safe order, and confirms
// that they are gone.
//
// It only joins the packages below it, in one direction: observe reads, selection, cascade, needs and plan decide,
// and run acts. docs/deleting.md has the stages.
//
// # Changes during a run
//
// Each delete carries the UID that the plan saw, and an object that has been edited since is judged again first. If it has
// another owner or is marked to be kept, or a CRD or a namespace holds something new, there is a new plan under the same
// flags, at most five times. A plan that then needs another flag stops the run. A stall leaves all that could still
// finish its stage, and a wait that cannot end stops within seconds.
//
// Data that gets an owner which the plan deletes leads to a new plan too, also while a finalizer holds that owner. The
// kinds of data are listed before each stage and during waits, and every kind after hooks and after a long wait.
//
// # Hooks
//
// Hooks run by Helm's weights and policies. Without --run-hooks they must be Jobs, Pods, ConfigMaps, Secrets or
// ServiceAccounts in the namespace of the records. On resume, a Job that succeeded is skipped, one that still runs is
// waited for, and the other objects are made again. Unlike Helm, unmoor replaces an old hook object whatever its policy,
// and never replaces data, a namespace or a CRD.
//
// # Owners
//
// The owner stays held after a stall, or its manager would delete the operator and purge the history. Before the owner is
// deleted, what the plan keeps gets the keep policy in the record's manifest, which is what helm uninstall reads. An
// install Job of k3s that still runs is stopped first, since no hold stops it. Flux's source HelmChart and k3s's
// cluster-admin binding are deleted with the owner. "reconcile: disabled" on a live owner does not stop its parent from
// making it again, since that mark is deleted with it.
//
// # What is stored
//
// Every later release has to read these annotations.
//
//   - unmoor.dev/teardown, on the newest record: JSON with "done", the last hook event that finished; "owners", the
//     UIDs of up to 5,000 objects whose dependents or volumes may outlast them; and "noHooks" and "keepHistory", the flags
//     of the last run, for advice to repeat.
//   - unmoor.dev/one-of-several, "true" on each of several targets or its newest record, so that a resumed run takes a
//     missing target for deleted, and not misspelt. Owners get none.
//   - unmoor.dev/selected-by, the selection of --all or -l, on a record whose labels change and on a namespace or claim
//     that may outlast its target, so that a resumed run still finds the target.
//   - unmoor.dev/kept, "true" on data that --keep-data keeps and on a Secret that stays with it, if they have marks or an
//     owner. Such an object does not keep its release from being gone, until the release is installed again. In the
//     newest record's manifest it stands beside a helm.sh/resource-policy that unmoor added, which --delete-data overrides.
//   - unmoor.dev/claimed-by, on a claim that is a release's by way of a StatefulSet or an owner: NAMESPACE/NAME of the
//     release, so that a resumed run still finds the claim. With no record to hold a journal, it is on the claim's volume
//     too, and may be KIND/NAMESPACE/NAME of the target.
//   - unmoor.dev/rescue, on the volume of a claim that is being rescued: JSON with the "claim" and the old reclaim "policy".
//   - unmoor.dev/forgotten-with, on the newest record while forget removes its owner: that owner.
//   - unmoor.dev/disarmed, on a held Kustomization or Application: the settings that are put back if the hold is removed.
package teardown
