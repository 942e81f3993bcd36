package manager

import "testing"

func TestSameNameInAnotherClusterSupplantsNothing(t *testing.T) {
	remote := func(secret string) Owner {
		return Owner{ReleaseName: "web", Remote: secret != "", KubeConfig: SecretKey{Name: secret}}
	}
	old := remote("east")
	old.UID = "old"
	for secret, want := range map[string]bool{"east": true, "west": false, "": false} {
		if got := remote(secret).Supplants(old); got != want {
			t.Errorf("with the kubeconfig %q: got %t", secret, got)
		}
	}
}
