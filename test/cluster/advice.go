package cluster

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/unmoor-dev/unmoor/test/cluster/binaries"
)

// adviceShapes tell the commands of package advice apart, by the name of the function that builds each.
var adviceShapes = map[string]string{
	"Again":              `^unmoor (delete|recover|restore|forget) `,
	"CreateNamespace":    `^kubectl create namespace `,
	"Delete":             `^unmoor delete [^-]`,
	"DeleteClaimUser":    `^kubectl delete pod/`,
	"DeleteInstances":    `^unmoor delete --instances-only `,
	"DeleteLeftover":     `^kubectl delete (job|clusterrolebinding)`,
	"DeleteOwnerAlone":   `^kubectl delete .* --cascade=orphan`,
	"DeleteRemote":       `^unmoor delete release/.* --context REMOTE-CLUSTER`,
	"Check":              `^unmoor check `,
	"MigrateStorage":     `^kubectl annotate .* && kubectl patch .*storedVersions`,
	"Replace":            `^unmoor delete .* --keep-data`,
	"ReplaceSetAlone":    `^kubectl delete statefulset.* --cascade=orphan`,
	"Describe":           `^kubectl describe `,
	"DetachData":         `^unmoor delete .* --keep-data`,
	"Finish":             `^unmoor delete [^-]`,
	"ForcePods":          `^kubectl delete pod/.* --force`,
	"Grant":              `kubectl create clusterrolebinding `,
	"Keep":               `^kubectl annotate .*=keep`,
	"KeepHistory":        `^kubectl patch .*"keepHistory":true`,
	"List":               `^kubectl get `,
	"Logs":               `^kubectl logs `,
	"PreviewDelete":      `^unmoor delete .* --dry-run`,
	"PreviewUnblock":     `^unmoor unblock .* --dry-run`,
	"Reapply":            `^helm rollback `,
	"Recover":            `^unmoor recover `,
	"RecoverAfter":       `^unmoor recover .* --wait --timeout=\d+m`,
	"Restart":            `^kubectl rollout restart `,
	"RetainWhenScaled":   `^kubectl patch .*"whenScaled":"Retain"`,
	"Resume":             `^kubectl patch .*"suspend":null`,
	"ResumeByAnnotation": `^kubectl annotate .*-$`,
	"Restore":            `^unmoor restore `,
	"Forget":             `^unmoor forget `,
	"SetFailurePolicy":   `^kubectl patch .*"failurePolicy"`,
	"ShowHooks":          `^helm get hooks `,
	"ShowRevision":       `^helm get all `,
	"Start":              `^kubectl scale `,
	"StopBlocking":       `^kubectl patch .*blockOwnerDeletion`,
	"StopConversion":     `^kubectl patch .*"conversion"`,
	"StopPruning":        `^kubectl annotate .*(prune=disabled|Prune=false)`,
	"Sweep":              `^unmoor sweep`,
	"Unblock":            `^unmoor unblock `,
	"Wait":               `^unmoor wait `,
	"Why":                `^unmoor why `,
}

var (
	asks      = regexp.MustCompile(`^unmoor (delete|recover|unblock|sweep|restore|forget)\b`)
	suggested = regexp.MustCompile(`(?m)^\s*\$ (.*)$`)
	shell     = binaries.Binary{Name: "sh", Path: func() (string, error) { return "/bin/sh", nil }}
)

// Follow runs a command that unmoor suggested, in a shell and as it was printed. With no terminal to answer on, unmoor
// gets --yes. Advice names the function of package advice that built the command. The test fails if anything then
// writes to another tenant's objects or volume, which Follow puts in the cluster.
func (e *Env) Follow(advice, command string) *Result {
	e.T.Helper()
	if !isAdvice(advice, command) {
		e.T.Fatalf("want a command of advice.%s, got %q", advice, command)
	}
	if asks.MatchString(command) {
		command += " --yes"
	}
	tenant := e.In(Once(e, "bystanders", e.addBystanders))
	tenant.Planted("namespace/"+tenant.Namespace, "configmap/settings", "pvc/data", "pv/"+tenant.Field("pvc/data", "spec", "volumeName"))
	return e.Shell(command)
}

// Shell runs a script that finds unmoor, kubectl and helm in its PATH, and nothing else.
func (e *Env) Shell(script string) *Result {
	e.T.Helper()
	return e.StartShell(script).Wait()
}

// StartShell is Shell in the background.
func (e *Env) StartShell(script string) *Command {
	e.T.Helper()
	bin, err := os.MkdirTemp(e.Home, "bin")
	e.Check(err)
	for _, binary := range []binaries.Binary{binaries.Unmoor, binaries.Kubectl, binaries.Helm} {
		path, err := binary.Path()
		e.Check(err)
		e.Check(os.Symlink(path, filepath.Join(bin, binary.Name)))
	}
	return e.WithEnv("PATH="+bin).Start(shell, "-c", script)
}

// Follow is [Env.Follow] for the first command of that kind in a run's text.
func (r *Result) Follow(advice string) *Result {
	r.env.T.Helper()
	for _, match := range suggested.FindAllStringSubmatch(r.Output(), -1) {
		if isAdvice(advice, match[1]) {
			return r.env.Follow(advice, match[1])
		}
	}
	r.env.T.Fatalf("want a command of advice.%s from %s", advice, r)
	return nil
}

func isAdvice(advice, command string) bool {
	shape, known := adviceShapes[advice]
	return known && regexp.MustCompile(shape).MatchString(command) && strings.Contains(shape, "--dry-run") == strings.Contains(command, "--dry-run")
}

// addBystanders returns the namespace of a tenant whose objects have names that scenarios use too.
func (e *Env) addBystanders() string {
	tenant := e.CreateNamespace("bystander")
	tenant.Apply(ConfigMap("settings") + Claim("data"))
	e.Eventually("the bystander's claim to be bound", func() bool { return tenant.Field("pvc/data", "status", "phase") == "Bound" })
	return tenant.Namespace
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	notRun     = regexp.MustCompile(`^\s*(# Example|make |go )`)
)

// Manual returns the shell blocks of a page of the docs, apart from those that are marked as examples or build unmoor.
// The path is from the repository's root, and the test runs three folders below that.
func (e *Env) Manual(page string) (scripts []string) {
	e.T.Helper()
	text, err := os.ReadFile(filepath.Join("../../..", page))
	e.Check(err)
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		if !notRun.MatchString(block[1]) {
			scripts = append(scripts, "set -e\n"+block[1])
		}
	}
	if len(scripts) == 0 {
		e.T.Fatalf("%s has no command to run", page)
	}
	return scripts
}
