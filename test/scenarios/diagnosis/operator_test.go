package diagnosis_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestOperatorGone(t *testing.T) {
	for name, c := range map[string]struct {
		options  operator.Options
		evidence string
	}{
		"templated CRD": {operator.Options{Files: keptCRD}, "/op, which is no longer installed"},
		"crds folder":   {operator.Options{CRDsDir: true}, "crds/ folder"},
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Shared(t)
			op, team := installOperator(e, c.options, "a", "b")
			uninstallOperator(e)
			namespace := "namespace/" + team.Namespace
			e.Delete(namespace)
			team.AwaitTerminating(op.Ref("a"), op.Ref("b"))

			d := why(e, namespace)

			d.has("namespace-terminating", "Do not force the namespace")
			d.has("object-held", "2 Widget objects")
			gone := d.has("controller-gone", op.Finalizer, operator.Name, c.evidence, "left behind")
			e.Follow("Unblock", gone.Command).OK().Says("confirmed gone")
			e.AwaitAbsent(namespace)
			backups, err := filepath.Glob(filepath.Join(e.StateHome(), "unmoor", "*.yaml"))
			e.Check(err)
			if len(backups) != 1 {
				t.Fatalf("want one backup, got %v", backups)
			}
			info, err := os.Stat(backups[0])
			e.Check(err)
			if info.Mode().Perm() != 0o600 {
				t.Errorf("the backup has mode %v", info.Mode())
			}
			e.CreateNamespace(team.Namespace)
			e.Kubectl("apply", "-f", backups[0]).OK()
			team.Present(op.Ref("a"), op.Ref("b"))
		})
	}
}

func TestOperatorUnfit(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{}, "a", "b", "c")
	unfit := func(widget string) diagnosis {
		t.Helper()
		team.Delete(op.Ref(widget))
		d := why(team, op.Ref(widget))
		d.has("controller-unfit", "Deployment "+e.Namespace+"/"+operator.Name)
		team.Unmoor("unblock", op.Ref(widget), "--finalizer", op.Finalizer, "--assume-dead", "--yes").Exits(3).Says("controller-unfit").WroteNothing()
		return d
	}

	op.Scale(0)
	e.Follow("Start", unfit("a").has("scaled-to-zero").Command).OK()
	team.AwaitAbsent(op.Ref("a"))

	e.Delete("clusterrolebinding/" + op.Group)
	e.Eventually("the operator to lose its rights", func() bool {
		return e.Kubectl("auth", "can-i", "update", op.Type, "--as", "system:serviceaccount:"+e.Namespace+":"+operator.Name).Code != 0
	})
	e.Follow("Reapply", unfit("b").has("rights-lost", "ClusterRoleBinding "+op.Group).Command).OK()
	team.AwaitAbsent(op.Ref("b"))

	op.Scale(0)
	e.Patch("deployment/"+operator.Name, "spec: {replicas: 1, template: {metadata: {annotations: {"+cluster.CrashLoop+"}}}}")
	e.Eventually("a crash loop", func() bool {
		pods := e.Pods(operator.Selector)
		return len(pods) == 1 && len(pods[0].Status.ContainerStatuses) > 0 && pods[0].Status.ContainerStatuses[0].RestartCount > 0
	})
	e.Follow("Logs", unfit("c").has("pod-failing", "crash-looping").Command).OK()
	if left := op.Provisioned(); len(left) != 1 {
		t.Errorf("want the operator to have cleaned up all but c, got %v", left)
	}
}

func TestBlockedOnPurpose(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{Lease: true})
	op.Create(team, "pool", operator.Spec{BlockedBecause: "it still has \x1b[31m3 volumes"})
	team.Delete(op.Ref("pool"))
	team.AwaitCondition(op.Ref("pool"), operator.BlockedCondition, "True")

	why(team, op.Ref("pool")).has("controller-working", "it still has 3 volumes", "Lease", "keeps its finalizer")

	team.Unmoor("unblock", op.Ref("pool"), "--finalizer", op.Finalizer, "--assume-dead", "--yes").
		Exits(3).Says("controller-working", "it still has 3 volumes").WroteNothing().Follow("Why").Exits(2)
	op.Scale(0)
	e.Delete("lease/" + operator.Name) // It would speak for the operators of later tests, which have the same name.
}

// An operator on a laptop or in a management cluster has no workload here, and may only be between two runs.
func TestOperatorOutsideIsNeverGone(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{Files: keptCRD}, "a")
	uninstallOperator(e)
	outside := cluster.Identity{User: "widget-operator@management"}
	e.GrantClusterWide(outside, cluster.Allow(op.Group, []string{"widgets"}, "update"))
	team.Delete(op.Ref("a"))

	unknown := why(team, op.Ref("a")).lacks("controller-gone").has("controller-unknown", outside.User)

	team.Unmoor("unblock", op.Ref("a"), "--finalizer", op.Finalizer, "--yes").Exits(3).Says("Flags needed: --assume-dead").WroteNothing()
	previewAndUnblock(team, unknown)
	team.Absent(op.Ref("a"))
}

func TestTenantSeesWhatItCanAndItsBlindSpots(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{Files: keptCRD}, "a")
	uninstallOperator(e)
	tenant := team.As(team.User(cluster.Allow("*", []string{"widgets"}, "*"), cluster.Allow("", []string{"configmaps"}, "get", "list")))
	if d := diagnose(tenant, 4, "scan"); d.State != "clear" || len(d.BlindSpots) == 0 {
		t.Errorf("want nothing but blind spots from %s", d.run)
	}
	team.Delete(op.Ref("a"))

	d := scan(tenant).lacks("controller-gone")

	d.has("object-held", "Widget")
	d.has("controller-unknown", "could be read")
	tenant.Unmoor("why", "namespace/"+team.Namespace).Exits(4).Says("Widget", "Not seen (forbidden): ").WroteNothing()
	tenant.Unmoor("unblock", op.Ref("a"), "--finalizer", op.Finalizer, "--yes").Exits(3).Says("--assume-dead").WroteNothing()
	why(team, op.Ref("a")).has("controller-gone")
}

func TestOperatorDead(t *testing.T) {
	e := cluster.Shared(t)
	op := operator.New(e, operator.Options{Webhook: true, Widgets: map[string]operator.Spec{"a": {}}})
	op.Install("op")
	op.Scale(0)
	unblock := []string{"unblock", op.Ref("a"), "--finalizer", op.Finalizer, "--yes"}

	var d diagnosis
	e.Eventually("the teardown to get as far as the Widget", func() bool {
		d = shortfall(e, "delete", "release/op", "--yes", "--timeout=5s")
		return e.Get(op.Ref("a")).GetDeletionTimestamp() != nil
	})

	d.has("controller-unfit", "Deployment "+e.Namespace+"/"+operator.Name)
	d.has("scaled-to-zero")
	e.Absent("validatingwebhookconfiguration/" + op.Group)
	e.Unmoor(append(unblock, "--assume-dead")...).Exits(3).Says("remove it first").WroteNothing()

	e.Delete("deployment/" + operator.Name)
	gone := why(e, "release/op").has("controller-gone", operator.Name+", of the CRD's Release")
	e.Follow("Unblock", gone.Command).OK()
	e.Unmoor("delete", "release/op", "--yes").OK()
	e.Absent(op.Ref("a"), op.CRD, "clusterrolebinding/"+op.Group)
	if records := e.Statuses("op"); records != "" {
		t.Errorf("want no record, got %s", records)
	}
}

func TestCRDBlocked(t *testing.T) {
	e := cluster.Shared(t)
	op, team := installOperator(e, operator.Options{Files: keptCRD}, "a")
	op.Create(e, "b", operator.Spec{})
	uninstallOperator(e)
	e.Delete(op.CRD)
	team.AwaitTerminating(op.Ref("a"))
	e.AwaitTerminating(op.Ref("b"))

	d := why(e, op.CRD)

	d.has("crd-terminating", "instances would stay in etcd")
	d.has("object-held", team.Namespace+" a", e.Namespace+" b")
	e.Unmoor("unblock", op.CRD, "--finalizer", "customresourcecleanup.apiextensions.k8s.io", "--assume-dead", "--yes").
		Exits(3).Says("finalizer-built-in").WroteNothing()
	e.Follow("Unblock", d.has("controller-gone").Command).OK()
	e.AwaitAbsent(op.CRD)
}
