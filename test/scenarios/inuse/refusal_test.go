package inuse_test

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/unmoor-dev/unmoor/test/cluster"
	"github.com/unmoor-dev/unmoor/test/cluster/operator"
)

func TestInUse(t *testing.T) {
	t.Parallel()
	// Each installs the release "provider", and gives a team one user of it. It returns that user's TYPE/NAME.
	for name, setUp := range map[string]func(e, team *cluster.Env) string{
		"an Ingress of its class": func(e, team *cluster.Env) string {
			install(e, "provider", ingressClass(e.Namespace), cluster.Deployment("proxy"))
			team.Apply(ingress("theirs", e.Namespace))
			return "ingress/theirs"
		},
		"a claim of its driver": func(e, team *cluster.Env) string {
			disks := e.Provisioner()
			install(e, "provider", disks.Manifest)
			team.Apply(disks.Claim("theirs"))
			team.VolumeOf("pvc/theirs")
			return "pvc/theirs"
		},
		"an instance of its operator": func(e, team *cluster.Env) string {
			op := operator.New(e, operator.Options{CRDsDir: true})
			op.Install("provider")
			op.Create(team, "theirs", operator.Spec{})
			return op.Ref("theirs")
		},
		"a resource that names its shared one": func(e, team *cluster.Env) string {
			e.Apply(strings.Replace(cluster.CRD("Signer", e.Group()), "Namespaced", "Cluster", 1) + cluster.CRD("Badge", e.Group()))
			team.Apply(object(e.Group()+"/v1", "Badge", "name: theirs", "spec: {signerRef: {kind: Signer, name: main}}"))
			install(e, "provider", object(e.Group()+"/v1", "Signer", "name: main", ""))
			return "badges." + e.Group() + "/theirs"
		},
		"a workload of its priority": func(e, team *cluster.Env) string {
			install(e, "provider", object("scheduling.k8s.io/v1", "PriorityClass", "name: "+e.Namespace, "value: 10"))
			team.Apply(cluster.WithPodSpec(cluster.Deployment("theirs"), "priorityClassName: "+e.Namespace))
			team.AwaitCondition("deployment/theirs", "Available", "True")
			return "deployment/theirs"
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := cluster.Parallel(t)
			team := e.In(e.NewNamespace())
			user := setUp(e, team)

			refused := remove(e, "release/provider").Exits(3).WroteNothing().Says("[in-use]", team.Namespace+"/theirs", "Flags needed: --even-if-in-use")
			if lines := strings.Split(refused.Stdout, "\n"); lines[0] != "Still in use by 1 object outside the target:" || !strings.Contains(lines[1], team.Namespace) {
				t.Errorf("the plan does not open with its users:\n%s", refused.Stdout)
			}

			remove(e, "release/provider", "--even-if-in-use").OK().Says("Still in use by 1 object")
			team.Present(user)
		})
	}
}

func TestNobodyUsesIt(t *testing.T) {
	e := cluster.Parallel(t)
	disks := e.Provisioner()
	op := operator.New(e, operator.Options{CRDsDir: true, Widgets: map[string]operator.Spec{"own": {}}, Files: map[string]string{
		"templates/more.yaml": disks.Manifest + ingressClass(e.Namespace) + ingress("own", e.Namespace),
	}})
	op.Install("provider")
	e.In(e.NewNamespace()).Apply(ingress("theirs", "another") + cluster.Claim("theirs"))

	remove(e, "release/provider").OK().Omits("in use")
}

func TestUsersThatCannotBeListed(t *testing.T) {
	e := cluster.Parallel(t)
	install(e, "provider", ingressClass(e.Namespace))
	user := e.User(cluster.Everything)
	e.GrantClusterWide(user, cluster.Allow("networking.k8s.io", []string{"ingressclasses"}, "*"), cluster.Allow("", []string{"persistentvolumeclaims"}, "list"))

	remove(e.As(user), "release/provider").Exits(3).WroteNothing().Says("[users-unknown]", "IngressClass "+e.Namespace)

	remove(e.As(user), "release/provider", "--even-if-in-use").OK()
}

func TestWebhookThatWouldLoseItsBackend(t *testing.T) {
	e := cluster.Parallel(t)
	webhook := e.Webhook("guard", "configmaps", "UPDATE", func(*admissionv1.AdmissionRequest) error { return nil })

	remove(e, "deployment/guard").Exits(3).WroteNothing().Says("[in-use]", "ValidatingWebhookConfiguration")

	remove(e, "deployment/guard", webhook).OK()
}
