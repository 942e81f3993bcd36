package recovery

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/unmoor-dev/unmoor/internal/object"
)

func TestOpenShiftsRBACCounts(t *testing.T) {
	for group, want := range map[string]bool{"rbac.authorization.k8s.io": true, "authorization.openshift.io": true, "iam.example.com": false} {
		if got := isRBAC(object.NewRef(schema.GroupKind{Group: group, Kind: "RoleBinding"}, "a", "b")); got != want {
			t.Errorf("%s: got %t", group, got)
		}
	}
	if grantOf([]byte(`{"userNames": ["a"]}`)) == grantOf([]byte(`{"userNames": ["b"]}`)) {
		t.Error("a binding to another user is the same grant")
	}
}
