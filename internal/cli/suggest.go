package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/finding"
)

// carried are the connection flags that a suggested command repeats, each with Helm's name for it, if Helm has one.
// A token or a password is never repeated.
var carried = []struct{ flag, helm string }{
	{"kubeconfig", "kubeconfig"},
	{"context", "kube-context"},
	{"cluster", ""},
	{"user", ""},
	{"server", "kube-apiserver"},
	{"certificate-authority", "kube-ca-file"},
	{"client-certificate", ""},
	{"client-key", ""},
	{"tls-server-name", "kube-tls-server-name"},
	{"insecure-skip-tls-verify", "kube-insecure-skip-tls-verify"},
	{"as", "kube-as-user"},
	{"as-uid", ""},
	{"as-group", "kube-as-group"},
}

// inContext returns a command that acts on the same cluster, as the same user, as this run.
func (a *app) inContext(command advice.Command) advice.Command {
	return command.InContext(a.withConnection)
}

func (a *app) withConnection(command []string) []string {
	if command[0] == "unmoor" {
		command = append(a.program(), command[1:]...)
	}
	toHelm := command[0] == "helm" && command[1] != "unmoor"
	// A command that names a context is for another cluster. Given a second one, the last would win.
	elsewhere := slices.Contains(command, "--context")
	for _, c := range carried {
		flag, name := a.connection.flags.Lookup(c.flag), c.flag
		if toHelm {
			name = c.helm
		}
		if !flag.Changed || name == "" || elsewhere && c.flag != "kubeconfig" {
			continue
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if word := "--" + name + "=" + value; !slices.Contains(command, word) {
				command = append(command, word)
			}
		}
	}
	return command
}

// localize puts the commands of findings in this run's context, and what each can lose in its caution. Call it before
// findings are printed or encoded; a second call changes nothing.
func (a *app) localize(lists ...[]finding.Finding) {
	for _, findings := range lists {
		finding.Walk(findings, func(f *finding.Finding) {
			f.Command = a.inContext(f.Command)
			if loses := f.Command.Loses(); !strings.Contains(f.Caution, loses) {
				f.Caution = strings.TrimSpace(loses + " " + f.Caution)
			}
		})
	}
}

// again returns this run's own command, with more flags, and without credentials.
func (a *app) again(flags ...string) advice.Command {
	command := a.program()
	args := a.Args[1:]
	for i := 0; i < len(args); i++ {
		name, _, joined := strings.Cut(args[i], "=")
		switch {
		case name != "--token" && name != "--password":
			command = append(command, args[i])
		case !joined:
			i++
		}
	}
	// What came from Helm's variables may not be there when the command is pasted.
	given := func(name string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
	}
	short := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-n") })
	if a.connection.flags.Changed("namespace") && !short && !given("--namespace") {
		command = append(command, "-n", *a.connection.kube.Namespace)
	}
	for _, word := range a.withConnection([]string{"unmoor"})[len(a.program()):] {
		if name, _, _ := strings.Cut(word, "="); !given(name) {
			command = append(command, word)
		}
	}
	return advice.Again(append(command, flags...))
}
