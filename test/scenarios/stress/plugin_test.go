package stress_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

// withPlugin gives commands a kubeconfig whose credential plugin runs a script before it answers.
func withPlugin(e *cluster.Env, script string) *cluster.Env {
	credentials := e.Credentials()
	answer, err := json.Marshal(map[string]any{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": map[string]string{
		"clientCertificateData": string(credentials.Config.CertData), "clientKeyData": string(credentials.Config.KeyData),
	}})
	e.Check(err)
	config, err := clientcmd.LoadFromFile(credentials.Kubeconfig)
	e.Check(err)
	config.AuthInfos["test"] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: "/bin/sh", Args: []string{"-c", script + "; cat " + e.File("answer", string(answer))},
	}}
	e.Check(clientcmd.WriteToFile(*config, credentials.Kubeconfig))
	return e.WithEnv("KUBECONFIG=" + credentials.Kubeconfig)
}

func TestCredentialPlugin(t *testing.T) {
	t.Parallel()
	scenario(t, "that is slow", func(e *cluster.Env) {
		withPlugin(e, "sleep 2").Unmoor("why", "serviceaccount/default").OK()
	})
	scenario(t, "that hangs until the timeout", func(e *cluster.Env) {
		withPlugin(e, "exec sleep 600").Unmoor("delete", "release/web", "--yes", "--timeout=2s").Exits(1).Says("no answer")
	})
	// While its children are killed, the next request that waited for credentials has time to run the plugin again.
	scenario(t, "that hangs and has children", func(e *cluster.Env) {
		withPlugin(e, "for i in $(seq 50); do sleep 600 >/dev/null & done; wait").Unmoor("delete", "release/web", "--yes", "--timeout=2s").Exits(1).Says("no answer")
	})
	scenario(t, "that hangs until SIGTERM", func(e *cluster.Env) {
		started := filepath.Join(e.Home, "started")
		run := withPlugin(e, "touch "+started+"; exec sleep 600").StartUnmoor("wait", "release/web", "--timeout=1h")
		run.Await("the plugin", func() bool { _, err := os.Stat(started); return err == nil })

		run.Signal(syscall.SIGTERM)

		if code := run.Wait().Code; code == 0 {
			e.T.Errorf("it succeeded: %s", run)
		}
	})
}
