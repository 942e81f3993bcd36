package manager

import (
	"strings"
	"testing"
)

func TestInlineConfig(t *testing.T) {
	const server = "server: 'https://127.0.0.1:1'"
	for _, c := range []struct{ cluster, user, want string }{
		{server, "token: hunter2", ""},
		{"", "token: hunter2", "no server"},
		{server, "exec: {command: hunter2}", "exec"},
		{server, "auth-provider: {name: hunter2}", "auth-provider"},
		{server, "tokenFile: hunter2", "file"},
		{server, "client-certificate: hunter2", "file"},
		{server, "client-key: hunter2", "file"},
		{server + ", certificate-authority: hunter2", "", "file"},
		{server + ", proxy-url: hunter2", "", "proxy-url"},
		{server, "token: [hunter2]", "not valid"},
	} {
		config, err := inlineConfig([]byte("apiVersion: v1\nkind: Config\ncurrent-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n" +
			"clusters: [{name: c, cluster: {" + c.cluster + "}}]\nusers: [{name: u, user: {" + c.user + "}}]"))
		switch {
		case c.want == "" && (err != nil || config.BearerToken != "hunter2"):
			t.Errorf("%+v: got %v, want the token", c, err)
		case c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%+v: got %v, want a refusal that quotes nothing", c, err)
		}
	}
}
