package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
)

// selecting holds the flags by which a command takes types in place of targets.
type selecting struct {
	selector                        string
	hasSelector, all, allNamespaces bool
}

func (f *selecting) addFlags(flags *pflag.FlagSet, verb string) {
	flags.StringVarP(&f.selector, "selector", "l", "", verb+" the objects of the given types that match these labels")
	flags.BoolVar(&f.all, "all", false, verb+" every object of the given types")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "With -l or --all, look in every namespace")
}

func (f *selecting) selects() bool {
	return f.hasSelector || f.all
}

// types checks the flags, and returns the types among the arguments if there is a selection.
func (f *selecting) types(args []string, example string) ([]string, labels.Selector, error) {
	switch {
	case f.allNamespaces && !f.selects():
		return nil, nil, errors.New("-A needs -l or --all")
	case !f.selects():
		return nil, nil, nil
	case f.hasSelector && f.all:
		return nil, nil, errors.New("give -l or --all, not both")
	case len(args) != 1 || strings.Contains(args[0], "/") || slices.Contains(strings.Split(args[0], ","), ""):
		return nil, nil, errors.New("-l and --all take types and no names, as in: " + example)
	}
	selector, err := labels.Parse(f.selector)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("-l %q is not a label selector: %w", f.selector, err)
	case f.hasSelector && selector.Empty():
		return nil, nil, errors.New("-l is empty; for every object, give --all")
	}
	return strings.Split(args[0], ","), selector, nil
}
