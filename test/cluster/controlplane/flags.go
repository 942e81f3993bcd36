package controlplane

import (
	"net"
	"strings"
)

// controllers are those that bear on rollouts, Jobs, volumes and deletion. The
// two endpoint controllers cannot work with loopback Pods; the node stands in for them.
var controllers = []string{
	"clusterrole-aggregation-controller",
	"cronjob-controller",
	"daemonset-controller",
	"deployment-controller",
	"garbage-collector-controller",
	"job-controller",
	"namespace-controller",
	"persistentvolume-binder-controller",
	"persistentvolume-protection-controller",
	"persistentvolumeclaim-protection-controller",
	"replicaset-controller",
	"replicationcontroller-controller",
	"root-ca-certificate-publisher-controller",
	"serviceaccount-controller",
	"serviceaccount-token-controller",
	"statefulset-controller",
	"ttl-after-finished-controller",
}

func (p *Plane) etcdFlags(clientURL, peerURL string) []string {
	return []string{
		"--data-dir=" + p.path("etcd"),
		"--listen-client-urls=" + clientURL,
		"--advertise-client-urls=" + clientURL,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--unsafe-no-fsync",
		"--quota-backend-bytes=8000000000",
		"--logger=zap",
		"--log-level=error",
	}
}

func (p *Plane) apiServerFlags(etcdURL string) []string {
	host, port, _ := net.SplitHostPort(p.address)
	return []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + host,
		"--advertise-address=" + host,
		"--secure-port=" + port,
		"--tls-cert-file=" + p.path("serving.crt"),
		"--tls-private-key-file=" + p.path("shared.key"),
		"--client-ca-file=" + p.path("ca.crt"),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + p.path("shared.key"),
		"--service-account-signing-key-file=" + p.path("shared.key"),
		"--service-cluster-ip-range=127.1.0.0/16",
		"--enable-aggregator-routing",
		"--egress-selector-config-file=" + p.path("egress.yaml"),
		// The API server may not publish its own loopback address either.
		"--endpoint-reconciler-type=none",
		// No controller would lift the taint that this puts on a new Node.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--allow-privileged",
		"--audit-policy-file=" + p.path("audit.yaml"),
		"--audit-log-path=" + p.path("audit.log"),
		"--audit-log-mode=blocking",
		"--audit-log-maxsize=1000000", // Megabytes: never rotate.
		"--profiling=false",
	}
}

func (p *Plane) controllerManagerFlags() []string {
	return []string{
		"--kubeconfig=" + p.path("controllers.kubeconfig"),
		"--controllers=" + strings.Join(controllers, ","),
		"--service-account-private-key-file=" + p.path("shared.key"),
		"--root-ca-file=" + p.path("ca.crt"),
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=2000",
		"--kube-api-burst=4000",
		"--pvclaimbinder-sync-period=2s",
	}
}
