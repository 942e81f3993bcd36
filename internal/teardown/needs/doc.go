// Package needs works out the one relation "A needs B", where B is deleted in a teardown. If A is deleted too, the
// relation orders the two. If A stays, it still uses the target.
//
// [Of] is a function of a snapshot, and does no I/O. docs/in-use.md has the table of providers.
//
// # Which workload is which controller
//
// Kubernetes does not say, so the roles of the workload's account decide. For a user who may not list role bindings,
// only the bindings of the release count. A workload is:
//
//   - the operator of a kind, if its own role lets it write that kind's status; or if it may watch the kind, and its release
//     brought the CRD or its image is named for the API group. If its release brought the CRD and no workload has such a
//     right, it counts as the operator of the instances that have a finalizer.
//   - the controller of a finalizer, if it may edit the object, and wrote the finalizer or operates its API group.
//   - the controller of a class, if it may write the status of Ingresses or Gateways, and is in the release of the class or
//     names its controller. The default IngressClass also serves Ingresses with no class.
//   - a load balancer controller, if it may write the status of all Services, and may not create any. It does not serve a
//     Service whose class is another's.
//
// # Order
//
// A need moves a user to its provider's stage, or earlier, and splits that stage into steps. To need an object is to need
// its owners: an operator outlives its instances, even if a custom resource owns it. These needs only give an order:
//
//   - A workload, its claim, the claim's volume and its VolumeAttachments come before the storage driver, the other
//     workloads of its release, and that storage system's resources.
//   - An owner comes before the account, kubeconfig and project that its manager needs.
//   - An instance and its operator come before the CRD.
//   - A Pod with a finalizer comes before the workloads that may edit Pods, or else all others of that stage.
//   - A workload comes before an object with a finalizer that it names, in a path or as its Secret, and may not edit.
//   - A custom resource comes before what it names outside metadata and status, and the owner of that.
//   - A workload comes before its account, roles, Secrets and ConfigMaps.
//   - An aggregating ClusterRole comes before its parts, or Kubernetes makes it again.
//
// Among custom resources, those with no cleanup are deleted last, since a reference that is only implied is missed. After
// the binding of a policy with a parameter, the run waits two seconds, until the API server has stopped enforcing it.
//
// # Cycles
//
// Releases with a cycle in dependsOn pass the stages together. Between other releases, a declared order wins over a need,
// and a stronger need over a weaker; the objects that need the earlier release are deleted with it, before their provider.
// Between objects a mount wins, then a policy's binding, a webhook, an operator, and a class.
package needs
