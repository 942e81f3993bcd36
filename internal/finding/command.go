package finding

import (
	"slices"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Command is a command to paste, as its words. It prints quoted for a POSIX shell, so that no text from a cluster
// can add a word or a command of its own.
type Command []string

// Unmoor returns an unmoor command on one object.
func Unmoor(verb string, target object.Ref, flags ...string) Command {
	return slices.Concat(Command{"unmoor", verb}, target.Args(), flags)
}

// Delete returns the unmoor command that deletes some objects of one namespace.
func Delete(objects []object.Ref) Command {
	command := Command{"unmoor", "delete"}
	for _, ref := range objects {
		command = append(command, ref.Args()[0])
	}
	return append(command, objects[0].Args()[1:]...)
}

// Kubectl returns a kubectl command on one object. The verb may have several words, as "rollout restart" does.
func Kubectl(verb string, target object.Ref, flags ...string) Command {
	return slices.Concat(Command{"kubectl"}, strings.Fields(verb), target.Args(), flags)
}

// String returns the command as one line.
func (c Command) String() string {
	words := make([]string, len(c))
	for i, word := range c {
		words[i] = quote(object.Clean(word))
	}
	return strings.Join(words, " ")
}

// MarshalText makes a command one string in JSON.
func (c Command) MarshalText() ([]byte, error) {
	return []byte(c.String()), nil
}

func quote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,@+="
	// zsh expands a word that begins with "=".
	if word != "" && word[0] != '=' && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
