package cluster

import (
	"fmt"
	"maps"
	"os"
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

// ChartOf is Chart for one template.
func (e *Env) ChartOf(manifests ...string) string {
	e.T.Helper()
	return e.Chart(map[string]string{"templates/all.yaml": strings.Join(manifests, "")})
}

// Package returns the archive that helm package makes of a chart's directory.
func (e *Env) Package(chart string) []byte {
	e.T.Helper()
	dir := filepath.Join(e.Home, unique("package"))
	e.Helm("package", chart, "--destination", dir).OK()
	entries, err := os.ReadDir(dir)
	e.Check(err)
	archive, err := os.ReadFile(filepath.Join(dir, entries[0].Name()))
	e.Check(err)
	return archive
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

// Claim is the manifest of a PersistentVolumeClaim of the default StorageClass.
func Claim(name string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: %s\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n", name)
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

// LingeringHookJob is a HookJob that Helm deletes only once it has seen it succeed, and never before the next run.
func LingeringHookJob(name, events string, podAnnotations ...string) string {
	return strings.Replace(HookJob(name, events, podAnnotations...), "    helm.sh/hook:", "    helm.sh/hook-delete-policy: hook-succeeded\n    helm.sh/hook:", 1)
}
