package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// program returns the words by which the user runs unmoor: its name, or that of the tool whose plugin it is.
// Suggested commands and help use them, since a plugin's own binary is not on the PATH under that name.
func (a *app) program() []string {
	switch {
	case strings.HasPrefix(filepath.Base(a.Args[0]), "kubectl"):
		return []string{"kubectl", "unmoor"}
	case a.Getenv("HELM_PLUGIN_NAME") == "unmoor":
		return []string{"helm", "unmoor"}
	}
	return []string{"unmoor"}
}

// arguments returns what to parse. kubectl asks a plugin for completions by running it under another name.
func (a *app) arguments() []string {
	if strings.HasPrefix(filepath.Base(a.Args[0]), "kubectl_complete-") {
		return append([]string{cobra.ShellCompRequestCmd}, a.Args[1:]...)
	}
	return a.Args[1:]
}

// nameProgram makes help speak of the program as the user runs it.
func (a *app) nameProgram(root *cobra.Command) {
	name := strings.Join(a.program(), " ")
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: name}
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, " unmoor ", " "+name+" ")
	}
}
