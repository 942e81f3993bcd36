package cluster

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/unmoor-dev/unmoor/test/cluster/node"
)

// Chart writes a chart from file names and texts, and returns its directory.
// Chart.yaml, unless given, names it "app" at version 1.0.0.
func (e *Env) Chart(files map[string]string) string {
	e.T.Helper()
	all := map[string]string{"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n"}
	maps.Copy(all, files)
	dir := unique("chart")
	for name, text := range all {
		e.File(filepath.Join(dir, name), text)
	}
	return filepath.Join(e.Home, dir)
}

// Pod annotations for Deployment and HookJob, as lines of YAML. Package node says what they do.
const (
	RunUntilTold     = node.BehaviorAnnotation + ": " + node.Run
	NeverReady       = node.BehaviorAnnotation + ": " + node.NeverReady
	CrashLoop        = node.BehaviorAnnotation + ": " + node.CrashLoop
	ImagePullFailure = node.BehaviorAnnotation + ": " + node.ImagePullFailure
	Unschedulable    = node.BehaviorAnnotation + ": " + node.Unschedulable
	Fails            = node.ExitCodeAnnotation + `: "1"`
	NeverTerminates  = node.NeverTerminatesAnnotation + `: "true"`
)

// ConfigMap is the manifest of a ConfigMap. Like those below, it starts a new YAML document.
func ConfigMap(name string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  key: value\n", name)
}

// Deployment is the manifest of a Deployment with one Pod, labelled app=NAME.
func Deployment(name string, podAnnotations ...string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
spec:
  selector:
    matchLabels: {app: %[1]s}
  template:
    metadata:
      labels: {app: %[1]s}
      annotations: { %[2]s }
    spec:
      containers:
      - {name: main, image: example.test/%[1]s-app}
`, name, strings.Join(podAnnotations, ", "))
}

// Service is the manifest of a Service with port 443, for Pods labelled app=NAME.
func Service(name string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Service\nmetadata:\n  name: %[1]s\nspec:\n  selector: {app: %[1]s}\n  ports: [{port: 443}]\n", name)
}

// HookJob is the manifest of a Job that Helm runs at events, such as "pre-install,pre-upgrade".
// Its one Pod is labelled app=NAME, has the image example.test/NAME-hook, and is not retried.
func HookJob(name, events string, podAnnotations ...string) string {
	return fmt.Sprintf(`---
apiVersion: batch/v1
kind: Job
metadata:
  name: %[1]s
  annotations:
    helm.sh/hook: %[2]s
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app: %[1]s}
      annotations: { %[3]s }
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: example.test/%[1]s-hook}
`, name, events, strings.Join(podAnnotations, ", "))
}
