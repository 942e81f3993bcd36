// Package wait waits for Kubernetes objects to become ready, to finish or to
// be deleted, and says why when they do not.
//
// A failed object is not waited for: the wait ends once the others have
// settled, and reports each one's latest state. Give an [Object] its UID to
// wait for that one and not a namesake, and the ResourceVersion of its creation
// to get the outcome of a Job that is gone before the wait begins.
// [WithStatusReaders] adds rules for your own kinds, and [Readiness] judges an
// object that you have read.
//
// # What counts as gone
//
// Every object is [Present], [Absent] or [Unknown], and unknown is never
// success. It is absent if a complete, consistent list lacks it; on NotFound
// for that very object, or a watch's word of its deletion; if another UID has
// its name; or if its kind is not served, and no CRD or aggregated API could
// hold it.
//
// It is unknown after a failed page, a Forbidden, or a 404 for its namespace or
// from a proxy; if its API's discovery fails or its APIService is down; if its
// CRD serves no version; or if CRDs and APIServices may not be listed.
//
// # Readiness
//
// kstatus decides, by status.observedGeneration and the conditions Ready,
// Reconciling and Stalled. A paused Deployment and a started Job are ready. A
// Pod in phase Failed fails, although kstatus calls it Current.
//
// A custom resource is not ready while its observedGeneration is behind, as a
// number or as digits in a string, or while Ready is for an earlier generation.
// If observedGeneration is a hash, the conditions alone count. A status whose
// shape cannot be read, such as conditions in a map, fails at once.
//
// It also needs each sign of readiness in its CRD's printer columns. A sign is
// a condition or a boolean whose name ends in Ready, Available, Healthy,
// Programmed, Established, Accepted, Synced, Reconciled, ReconcileSuccess,
// Installed, Applied, Discovered, Succeeded or Complete, or is readyToUse.
// Names such as NotReady and UpdateAvailable are none. Succeeded=False fails.
// Columns of -o wide count only if no other has a sign. The rule was checked
// against the CRDs of 22 public projects, without their controllers, and has
// these exceptions:
//
//   - kstatus alone judges what is paused, by spec.paused, spec.suspend or the
//     annotation of Crossplane, Cluster API or Strimzi; and Kyverno's
//     DeletingPolicy, whose column is never set.
//   - A HelmRepository of type oci, a hibernated CloudNativePG Cluster, and an
//     inactive Crossplane definition or revision only have to exist.
//   - With spec.schedule, Complete does not count.
//   - ACK's resources need ACK.ResourceSynced, CloudNativePG's Cluster Ready, a
//     SealedSecret Synced, and KEDA's CloudEventSource Active.
//   - An ObjectBucketClaim needs the phase Bound, and CloudNativePG's Backup
//     the phase completed.
//
// A user who may not read the CRD gets kstatus's answer and these exceptions,
// and a note that says so.
//
// # Rights and requests
//
// Objects of one kind and namespace share a list, in pages of 500, and, if that
// does not settle them, a watch, which lists again every minute. Past 32
// namespaces, a kind gets one list across the cluster, if that is allowed. A
// wait for deletion reads only metadata, and so does any wait for Secrets and
// ConfigMaps. Each custom kind costs one read of its CRD.
//
// Without the right to watch, a wait polls the list, slowing to every 2 s.
// Without the right to list, it polls each object. With no right it fails after
// 2 s, unless it could read the object before. It retries a 401 until the
// timeout, and outlasts expired watches, API server restarts and CRDs that
// arrive or leave meanwhile. Naming a workload's Pods needs the right to list
// them, and may take 2 s beyond the timeout.
package wait
