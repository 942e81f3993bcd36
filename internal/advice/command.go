// Package advice builds every command that unmoor suggests, each with what it can lose. No other package can make a
// [Command]. A test fails unless a scenario has run each of them as it is printed.
package advice

import (
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Command is a command to paste. It prints quoted for a POSIX shell, so that no text from a cluster can add a word or a
// command of its own. The zero value is no command.
type Command struct {
	// steps run one after the other, each only if the one before has succeeded.
	steps [][]string
	loses string
	// looks is whether it changes nothing.
	looks bool
}

// safe returns a command that can lose nothing.
func safe(words ...string) Command {
	return Command{steps: [][]string{words}}
}

func unmoor(verb string, target object.Ref, flags ...string) Command {
	return safe(slices.Concat([]string{"unmoor", verb}, target.Args(), flags)...)
}

// kubectl takes a verb of several words, such as "rollout restart".
func kubectl(verb string, target object.Ref, flags ...string) Command {
	return safe(slices.Concat([]string{"kubectl"}, strings.Fields(verb), target.Args(), flags)...)
}

// FieldManager is the name under which a suggested edit is written. A Flux Kustomization undoes each edit whose field
// manager is one of kubectl's own.
const FieldManager = "unmoor-advice"

const lasting = "--field-manager=" + FieldManager

func merge(target object.Ref, patch string) Command {
	return kubectl("patch", target, lasting, "--type=merge", "-p", patch)
}

// several names objects of one namespace.
func several(objects []object.Ref) []string {
	var words []string
	for _, ref := range objects {
		words = append(words, ref.Args()[0])
	}
	return append(words, objects[0].Args()[1:]...)
}

func (c Command) losing(what string) Command {
	c.loses = what
	return c
}

func (c Command) looking() Command {
	c.looks = true
	return c
}

// Looks reports whether the command changes nothing.
func (c Command) Looks() bool {
	return c.looks
}

// Loses says, in whole sentences, what running the command can lose. It is empty if that is nothing.
func (c Command) Loses() string {
	return c.loses
}

// IsZero reports whether there is no command.
func (c Command) IsZero() bool {
	return len(c.steps) == 0
}

// IsUnmoorOn reports whether it is a command of unmoor's on one target.
func (c Command) IsUnmoorOn(target object.Ref) bool {
	args := target.Args()
	return !c.IsZero() && c.steps[0][0] == "unmoor" && len(c.steps[0]) >= 2+len(args) && slices.Equal(c.steps[0][2:2+len(args)], args)
}

// InContext returns the command with the words of each step as adapt returns them, for the user's connection flags.
func (c Command) InContext(adapt func(words []string) []string) Command {
	c.steps = slices.Clone(c.steps)
	for i, words := range c.steps {
		c.steps[i] = adapt(slices.Clone(words))
	}
	return c
}

// String returns the command as one line.
func (c Command) String() string {
	lines := make([]string, len(c.steps))
	for i, step := range c.steps {
		words := make([]string, len(step))
		for j, word := range step {
			words[j] = quote(object.Clean(word))
		}
		lines[i] = strings.Join(words, " ")
	}
	return strings.Join(lines, " && ")
}

// MarshalText makes a command one string in JSON.
func (c Command) MarshalText() ([]byte, error) {
	return []byte(c.String()), nil
}

// NeedsNoQuotes reports whether a shell takes a word as it is.
func NeedsNoQuotes(word string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,@+="
	// zsh expands a word that begins with "=".
	return word != "" && word[0] != '=' && strings.Trim(word, plain) == ""
}

func quote(word string) string {
	if NeedsNoQuotes(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
