package cli

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unmoor-dev/unmoor/internal/advice"
	"github.com/unmoor-dev/unmoor/internal/backup"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// completionLimit bounds how long a press of Tab can hang.
const completionLimit = 3 * time.Second

type completer func(ctx context.Context, args []string, typed string) []string

// addCompletions offers live names wherever a command takes a target.
func (a *app) addCompletions(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		if strings.Contains(cmd.Use, "TARGET") {
			cmd.ValidArgsFunction = complete(a.targetNames)
		} else if cmd.Name() == "restore" {
			cmd.ValidArgsFunction = a.backupNames
		}
		targets := func(ctx context.Context, _ []string, typed string) []string { return a.targetNames(ctx, nil, typed) }
		for flag, names := range map[string]completer{
			"except": targets, "only": targets, "strategy": oneOf("unlock", "rollback"), "for": oneOf("ready", "jobs", "hooks", "deleted"),
		} {
			if cmd.Flags().Lookup(flag) != nil {
				cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete(names)))
			}
		}
	}
	for flag, names := range map[string]completer{
		"output":  oneOf("text", "json"),
		"context": a.contextNames,
		"namespace": func(ctx context.Context, _ []string, _ string) []string {
			return a.targetNames(ctx, []string{"namespaces"}, "")
		},
	} {
		cobra.CheckErr(root.RegisterFlagCompletionFunc(flag, complete(names)))
	}
}

func oneOf(values ...string) completer {
	return func(context.Context, []string, string) []string { return slices.Clone(values) }
}

// backupNames offers the backups in the default folder. With none that matches, the shell offers files.
func (a *app) backupNames(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	offered, _ := complete(func(context.Context, []string, string) []string {
		dir, _ := backup.DefaultDir(a.Getenv) // With no folder there is nothing to offer.
		paths, _ := filepath.Glob(filepath.Join(dir, "[0-9]*.yaml"))
		return paths
	})(cmd, args, typed)
	return offered, cobra.ShellCompDirectiveDefault
}

func complete(names completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionLimit)
		defer cancel()
		// Some kinds allow any name, and a shell's completion script may evaluate what it is offered.
		offered := slices.DeleteFunc(names(ctx, args, typed), func(name string) bool {
			return !strings.HasPrefix(name, typed) || !advice.NeedsNoQuotes(name)
		})
		slices.Sort(offered)
		if len(offered) > 0 && strings.HasSuffix(offered[0], "/") {
			return offered, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return offered, cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) contextNames(context.Context, []string, string) []string {
	config, _ := a.connection.kube.ToRawKubeConfigLoader().RawConfig() // With none, there is nothing to offer.
	return slices.Collect(maps.Keys(config.Contexts))
}

// targetNames offers types, or the names of a type once that has been typed.
func (a *app) targetNames(ctx context.Context, args []string, typed string) []string {
	s, err := a.connect(ctx)
	if err != nil {
		return nil
	}
	typ, _, hasType := strings.Cut(typed, "/")
	prefix := typ + "/"
	if !hasType && len(args) > 0 && !strings.Contains(args[0], "/") {
		typ, prefix, hasType = args[0], "", true
	}
	if !hasType {
		return s.typeNames(ctx)
	}
	refs, err := s.resolve(ctx, []target{{typ: typ}})
	if err != nil {
		return nil
	}
	names := s.names(ctx, refs[0], refs[0].Namespace)
	for i := range names {
		names[i] = prefix + names[i]
	}
	return names
}

func (s *session) typeNames(ctx context.Context) []string {
	apis, err := s.APIs(ctx)
	if err != nil {
		return nil
	}
	names := []string{strings.ToLower(object.Release.Kind) + "/"}
	for _, kind := range apis.Stored() {
		name := strings.ToLower(kind.Kind)
		if resolved, err := apis.Resolve(name); err != nil || resolved.GroupKind != kind.GroupKind || (target{typ: name}).isRelease() {
			name += "." + kind.Group
		}
		names = append(names, name+"/")
	}
	return names
}
