package bench

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/history"
)

// record returns a revision as Helm stores it, for set-ups that are too large for Helm itself.
func record(namespace, name string, revision int, status, manifest string) *corev1.Secret {
	payload := fmt.Appendf(nil, `{"name": %q, "namespace": %q, "version": %d, "info": {"status": %q},
		"chart": {"metadata": {"name": "app", "version": "1.0.0"}}, "manifest": %q}`, name, namespace, revision, status, manifest)
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, revision), Labels: map[string]string{
			"owner": "helm", "name": name, "version": strconv.Itoa(revision), "status": status, "modifiedAt": "1700000000",
		}},
		Type: "helm.sh/release.v1", Data: map[string][]byte{"release": []byte(history.Pack(payload))},
	}
}
