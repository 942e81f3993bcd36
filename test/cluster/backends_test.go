package cluster_test

import (
	"errors"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

func TestWebhooksLiveAndDead(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	e.Apply(cluster.ConfigMap("precious") + cluster.ConfigMap("plain"))
	e.Webhook("guard", "configmaps", "DELETE", func(r *admissionv1.AdmissionRequest) error {
		if r.Name == "precious" {
			return errors.New("it is precious")
		}
		return nil
	})
	e.DeadWebhook("dead", "configmaps", "UPDATE")

	e.Kubectl("delete", "cm/precious", "cm/plain").Exits(1).Says("denied the request: it is precious")
	e.Absent("cm/plain")
	e.Kubectl("label", "cm/precious", "a=b").Exits(1).Says(`no endpoints available for service "dead"`)

	e.Apply(cluster.Deployment("dead")) // A played Pod, which serves nothing.
	e.Eventually("the harness to turn the API server away", func() bool {
		return strings.Contains(e.Kubectl("label", "cm/precious", "a=b").Exits(1).Stderr, "502 Bad Gateway")
	})
}

func TestDeadAPIs(t *testing.T) {
	t.Parallel()
	e := cluster.Private(t)
	e.Apply(cluster.CRD("Gadget", e.Group()) + "---\n{apiVersion: " + e.Group() + "/v1, kind: Gadget, metadata: {name: a}}")

	t.Run("collector", func(t *testing.T) {
		e := e.For(t)
		e.NoticeCRDs()
		e.Apply(cluster.ConfigMap("owner") + "---\n{apiVersion: " + e.Group() + "/v1, kind: Gadget, metadata: {name: owned}}")
		e.Patch("gadget/owned", "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "+string(e.Get("cm/owner").GetUID())+"}]}")
		e.Delete("cm/owner")
		e.AwaitAbsent("gadget/owned")
	})
	t.Run("converter", func(t *testing.T) {
		e := e.For(t)
		e.BreakConverter("gadgets." + e.Group())
		e.Kubectl("delete", "--raw", "/apis/"+e.Group()+"/v2/namespaces/"+e.Namespace+"/gadgets/a").Exits(1).Says("conversion webhook")
	})
	t.Run("APIService", func(t *testing.T) {
		e := e.For(t)
		e.DeadAPIService("metrics.example.com")
		e.Kubectl("get", "--raw", "/apis/metrics.example.com/v1").Exits(1).Says("ServiceUnavailable")
	})
}
