package cli

import (
	"strings"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/object"
)

func parsed(t *testing.T, line string, variables map[string]string) *app {
	t.Helper()
	a := &app{Process: Process{Args: strings.Fields(line), Getenv: func(name string) string { return variables[name] }}}
	cmd, args, err := a.rootCommand().Find(a.arguments())
	if err == nil {
		err = cmd.ParseFlags(args)
	}
	if err == nil {
		err = a.connection.adopt(a.Getenv)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestResumingKeepsTheUser(t *testing.T) {
	a := parsed(t, "unmoor delete release/web --assume-dead --token secret", map[string]string{"HELM_KUBEASUSER": "tenant", "HELM_NAMESPACE": "shop"})
	if got, want := a.again().String(), "unmoor delete release/web --assume-dead -n shop --as=tenant"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCommandForAnotherClusterGetsNoSecondContext(t *testing.T) {
	a := parsed(t, "unmoor sweep --context hub --server https://hub.invalid --kubeconfig all", nil)
	got := a.inContext(advice.DeleteRemote(object.NewRef(object.Release, "", "web"))).String()
	if want := "unmoor delete release/web --context REMOTE-CLUSTER --kubeconfig=all"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
