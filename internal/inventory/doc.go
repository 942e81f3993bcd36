// Package inventory is the only code that says whose an object is, and whether a unit is gone.
//
// [Of] gives each object that has to do with a unit one [Verdict], with its evidence. [Inventory.State] gives the
// verdict on the unit. Both are functions of a snapshot, and do no I/O. docs/ownership.md has the verdicts for users.
//
// # Where marks count
//
// A release's namespaces are those of its records, of its owner, of its manifests' objects, and the one that it installs
// into. In other namespaces, lookalikes are looked for only in the kinds of the manifests. Whoever can write Secrets in a
// namespace can forge its records, so outside that namespace only an object's own marks count. Where two APIs serve one
// UID, such as an OpenShift Project and its Namespace, the rules of the built-in kind apply.
//
// # Who wrote the marks
//
// Their field manager counts as Helm if its name has "helm" in it, or if it also wrote the records. With no record left,
// any program may have had Helm's SDK. So unless the program is known not to, as kubectl and Velero are, the object keeps
// the release from being gone, and its deletion needs --delete-foreign. So does every marked object if one is a workload
// in the release's own namespace, since a restore leaves a release like that.
//
// Hooks have no marks. An object with a hook's name is a lookalike if another release names it too, its label names
// another release, or Helm did not make it during one of this release's runs.
//
// # Other managers
//
// A Kustomization or an Application applies an object if its status lists the object, or if it exists and the object's
// marks name it. With no such kind in this cluster, the marks count as another cluster's, unless Helm has written the
// object since. The sign of a manager that is only recognized counts for the release if it is on the records, the owner,
// the manifest or every object. The controller still repairs such a HelmRelease, because Flux runs its Helm.
//
// # When a release is gone
//
// The Pods of workloads that are already deleted are members. With no record, a Pod whose owner is gone is waited for,
// unless its label names another release. Only a teardown waits for what hooks have left, and for crds/. An owner above a
// claim that cannot be read makes the release unknown, and so does a list that keeps failing for a reason that may pass.
package inventory
