package ownership_test

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

const projectGroup = "project.example.com"

// serveProjects adds an aggregated API that serves each Namespace again as a Project, as OpenShift does.
func serveProjects(e *cluster.Env) {
	e.T.Helper()
	const root = "/apis/" + projectGroup + "/v1"
	apiServer, err := url.Parse(e.Config.Host)
	e.Check(err)
	transport, err := rest.TransportFor(e.Config)
	e.Check(err)
	projects := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), ModifyResponse: asProjects,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(apiServer)
			r.Out.URL.Path = strings.Replace(r.In.URL.Path, root+"/projects", "/api/v1/namespaces", 1)
			inJSON := slices.DeleteFunc(strings.Split(r.In.Header.Get("Accept"), ","), func(media string) bool { return !strings.Contains(media, "json") })
			r.Out.Header = http.Header{"Accept": {strings.Join(inJSON, ",")}, "Content-Type": r.In.Header["Content-Type"]}
		},
	}
	mux := http.NewServeMux()
	mux.Handle(root+"/projects", projects)
	mux.Handle(root+"/projects/", projects)
	mux.HandleFunc(root, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "%s/v1", "resources": [
			{"name": "projects", "singularName": "project", "kind": "Project", "verbs": ["get", "list", "watch", "patch", "delete"]}]}`, projectGroup)
	})
	e.Backend("projects", mux)
	e.Apply(e.APIService(projectGroup, "projects"))
	e.Eventually("Projects to be served", func() bool { return e.Exists("projects." + projectGroup + "/default") })
}

// asProjects changes the kind in an answer line by line, since a watch has no end.
func asProjects(response *http.Response) error {
	rename := strings.NewReplacer(
		`"kind":"Namespace","apiVersion":"v1"`, `"kind":"Project","apiVersion":"`+projectGroup+`/v1"`,
		`"kind":"NamespaceList","apiVersion":"v1"`, `"kind":"ProjectList","apiVersion":"`+projectGroup+`/v1"`)
	original := response.Body
	renamed, out := io.Pipe()
	response.Body, response.ContentLength = renamed, -1
	response.Header.Del("Content-Length")
	go func() {
		defer original.Close()
		for lines := bufio.NewReader(original); ; {
			line, readErr := lines.ReadString('\n')
			if _, err := rename.WriteString(out, line); err != nil || readErr != nil {
				out.CloseWithError(readErr)
				return
			}
		}
	}()
	return nil
}

// An alias of every Namespace would be in every other test's plans, so this one has a cluster of its own.
func TestAliasKind(t *testing.T) {
	t.Parallel()
	home := cluster.Private(t)
	serveProjects(home)
	refusals := func(e *cluster.Env, target string) (ids []string) {
		for _, refusal := range remove(e, refuses, target).Refusals {
			ids = append(ids, refusal.ID)
		}
		slices.Sort(ids)
		return ids
	}
	wantSameRefusals := func(e *cluster.Env, name string) {
		if want, got := refusals(e, "namespace/"+name), refusals(e, "project/"+name); !slices.Equal(got, want) {
			e.T.Errorf("project/%s is refused for %v, and its namespace for %v", name, got, want)
		}
	}

	t.Run("protected", func(t *testing.T) { wantSameRefusals(home.For(t), "kube-node-lease") })

	t.Run("with data and a release", func(t *testing.T) {
		e := home.Cluster.Env(t)
		install(e, "web", claim("data", "")+clusterRole(e.Namespace))

		wantSameRefusals(e, e.Namespace)
		remove(e, succeeds, "project/"+e.Namespace, "--delete-data")

		e.Absent("namespace/"+e.Namespace, "clusterrole/"+e.Namespace)
	})

	// The Project has the release's marks, and no manifest names it.
	t.Run("of a namespace that the manifest keeps", func(t *testing.T) {
		e := home.Cluster.Env(t)
		kept := e.In(e.Namespace + "-kept")
		install(e, "web", manifest("v1", "Namespace", kept.Namespace, "annotations: {helm.sh/resource-policy: keep}", ""))
		e.Patch("namespace/"+kept.Namespace, "metadata: {annotations: {helm.sh/resource-policy: null}}")
		kept.Plant(claim("data", ""))

		remove(e, succeeds, "release/web")

		e.Present("namespace/" + kept.Namespace)
	})
}
