package cluster_test

import (
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestOperatorWorksOnlyWhileItRuns(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	op := operator.New(e, operator.Options{Webhook: true, Lease: true, Widgets: map[string]operator.Spec{"a": {}}})
	op.Install("op")
	equal(t, "provisioned", op.Provisioned(), []string{e.Namespace + "/a"})
	e.AwaitPresent("lease/" + operator.Name)

	op.Scale(0)
	e.Kubectl("delete", op.Ref("a"), "--wait=false").Exits(1).Says("no endpoints available")

	op.Scale(1)
	e.Kubectl("delete", op.Ref("a"), "--timeout=2m").OK()
	equal(t, "provisioned", op.Provisioned(), nil)
	last := e.RequestsBy(string(e.AwaitReady(operator.Selector, 1)[0].UID)).Writes()[0]
	equal(t, "the operator's user", last.User, "system:serviceaccount:"+e.Namespace+":"+operator.Name)
}

func TestOperatorSaysWhatItsCleanupNeeds(t *testing.T) {
	t.Parallel()
	e := cluster.Shared(t)
	op := operator.New(e, operator.Options{CRDsDir: true, Widgets: map[string]operator.Spec{
		"database": {Secret: "login"}, "table": {Widget: "server"}, "pool": {BlockedBecause: "it has volumes"},
	}})
	op.Install("op")

	e.Delete(op.Ref("database"), op.Ref("table"), op.Ref("pool"))

	for name, want := range map[string]string{
		"database": `secrets "login" not found`, "table": op.Type + ` "server" not found`, "pool": "it has volumes",
	} {
		equal(t, name, e.AwaitCondition(op.Ref(name), operator.BlockedCondition, "True").Message, want)
	}
	e.Apply("{apiVersion: v1, kind: Secret, metadata: {name: login}}\n")
	op.Create(e, "server", operator.Spec{})
	e.Patch(op.Ref("pool"), "spec: {blockedBecause: null}")
	e.AwaitAbsent(op.Ref("database"), op.Ref("table"), op.Ref("pool"))
	equal(t, "provisioned", op.Provisioned(), []string{e.Namespace + "/server"})
}
