// Package controllers finds the controller behind a finalizer or a Service, and says whether it works, is unfit or is
// gone. It is a function of the facts, and does no I/O.
//
// A workload is tied to a finalizer by the field manager that added it, a Lease that its Pod holds, RBAC written for the
// kind's API, and the release that brought the CRD.
//
// A controller is gone if nothing is tied, there is evidence of a removal, and there is no doubt. Evidence is that the
// CRD's release is uninstalled, that the operator's workload in that release is absent, or that a binding for the kind
// names an account that is absent. Each of these is a doubt:
//
//   - Roles, bindings, workloads, Pods, Leases or records could not all be read.
//   - A user, a group, an account with no Pod or another workload has rights written for the kind.
//   - A workload has rights to everything, and is not known to be something else.
//   - The CRD came from a crds/ folder that no record has, and an installed release has subcharts, whose crds/ are in no record.
//   - A Lease that is named for the controller, or for the domain of its finalizer, is being renewed.
//   - The controller wrote to the object in the last two minutes, after its deletion began.
//
// So a third party's finalizer on a custom kind is never called gone. An operator outside the cluster is unknown too,
// unless it runs with an administrator's credentials, holds no Lease, and its CRD's release was uninstalled.
//
// The backend of a webhook or an APIService is working with a ready endpoint, unfit if its Service selects a workload that
// is down, and gone if the Service is absent or selects nothing. A URL, or a Service with no selector and no endpoint, is
// unknown.
package controllers
