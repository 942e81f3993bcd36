package audit

import (
	"fmt"
	"strings"
)

const (
	// BackgroundGroup marks the cluster's own machinery, whose reads, Events and Leases are not recorded.
	BackgroundGroup = "test:background"
	// ActorGroupPrefix starts the name of a group that carries Request.Actor.
	ActorGroupPrefix = "test:actor:"
	// HarnessUser is the user of the clients with which a test itself reads and writes.
	HarnessUser = "harness"
	// ControllerManagerUser is the user of every built-in controller.
	ControllerManagerUser = "system:kube-controller-manager"
)

var writeVerbs = []string{"create", "update", "patch", "delete", "deletecollection"}

// Policy returns the audit policy that a Log needs.
func Policy(bodies bool) string {
	level := "Metadata"
	if bodies {
		level = "RequestResponse"
	}
	return fmt.Sprintf(`apiVersion: audit.k8s.io/v1
kind: Policy
omitManagedFields: true
rules:
- level: None
  users: [system:apiserver]
- level: None
  userGroups: [%[1]q]
  resources:
  - {group: "", resources: [events]}
  - {group: events.k8s.io}
  - {group: coordination.k8s.io}
- level: None
  users: [%[4]q]
  verbs: [deletecollection]
- level: %[2]s
  verbs: [%[3]s]
- level: None
  userGroups: [%[1]q]
- level: Metadata
`, BackgroundGroup, level, strings.Join(writeVerbs, ", "), ControllerManagerUser)
}
