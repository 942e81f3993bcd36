package recovery

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/history"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// RollbackGrants means that a rollback would create or change RBAC objects.
const RollbackGrants finding.ID = "rollback-grants"

// isRBAC goes by the kind alone, since OpenShift serves the same objects under a group of its own.
func isRBAC(ref object.Ref) bool {
	return slices.Contains([]string{object.Role.Kind, object.RoleBinding.Kind, object.ClusterRole.Kind, object.ClusterRoleBinding.Kind}, ref.Kind) &&
		(ref.Group == object.Role.Group || ref.Group == "authorization.openshift.io")
}

// grantOf returns what an RBAC object in JSON grants, in a form that is equal for a manifest and what the server makes
// of it. It is empty if the object cannot be read.
func grantOf(raw []byte) string {
	var grant struct {
		Metadata struct {
			Labels map[string]string `json:"labels,omitempty"`
		} `json:"metadata"`
		Kind        string                  `json:"kind"`
		Rules       []rbacv1.PolicyRule     `json:"rules,omitempty"`
		Aggregation *rbacv1.AggregationRule `json:"aggregationRule,omitempty"`
		Subjects    []rbacv1.Subject        `json:"subjects,omitempty"`
		Role        rbacv1.RoleRef          `json:"roleRef"`
		// These two are OpenShift's.
		Users  []string `json:"userNames,omitempty"`
		Groups []string `json:"groupNames,omitempty"`
	}
	if json.Unmarshal(raw, &grant) != nil {
		return ""
	}
	// A label can aggregate a ClusterRole into another. Helm adds one of its own.
	if delete(grant.Metadata.Labels, object.ManagedByLabel); grant.Kind != object.ClusterRole.Kind {
		grant.Metadata.Labels = nil
	}
	if grant.Aggregation != nil {
		grant.Rules = nil // Kubernetes fills them.
	}
	grant.Role.APIGroup = ""
	for i := range grant.Subjects {
		grant.Subjects[i].APIGroup = ""
	}
	text, _ := json.Marshal(grant) // What was decoded encodes.
	return string(text)
}

// readGrants leaves out what is absent or cannot be read, which then counts as a change.
func readGrants(ctx context.Context, c cluster.Reader, refs []object.Ref) map[object.Ref]string {
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool { return !isRBAC(ref) })
	read := make([]string, len(refs))
	cluster.Each(ctx, refs, func(i int, ref object.Ref) error {
		live, err := c.GetObject(ctx, ref)
		if err == nil {
			raw, _ := live.MarshalJSON() // What was decoded encodes.
			read[i] = grantOf(raw)
		}
		return err
	})
	grants := map[object.Ref]string{}
	for i, ref := range refs {
		grants[ref] = read[i]
	}
	return grants
}

// changesGrant reports whether applying an object in JSON would create or change a grant.
func changesGrant(live map[object.Ref]string, ref object.Ref, raw []byte) bool {
	return isRBAC(ref) && (live[ref] == "" || live[ref] != grantOf(raw))
}

// checkGrants refuses to grant, with the user's rights, what whoever wrote the record asks for.
func (p *Plan) checkGrants(s Snapshot, r rollback) {
	changed := slices.DeleteFunc(slices.Clone(r.hooks), func(ref object.Ref) bool { return !isRBAC(ref) })
	entries, _ := history.ParseManifest(r.to.Payload.Manifest) // Helm applies nothing that the plan does not name.
	for _, entry := range entries {
		if ref, err := entry.In(s.APIs, s.History.Marks().Namespace); err == nil && changesGrant(s.Grants, ref, entry.JSON) {
			changed = append(changed, ref)
		}
	}
	if len(changed) > 0 {
		p.refuse(finding.Finding{
			ID: RollbackGrants, Object: s.Release, Objects: changed, Flags: []string{"--allow-grants"},
			Summary: "The rollback would create or change RBAC objects, with your rights",
			Fix:     "Anyone who may write this namespace's records decides what they grant. Read them first:",
			Command: advice.ShowRevision(s.Release, r.to.Revision),
		})
	}
}
