package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/finding"
	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
)

// question is the last screen before a write. It has to be enough by itself, and to fit in 24 rows.
type question struct {
	// action completes "This will", and target is what it is done to.
	action, target string
	// effects are said in order. Those with objects are what the user can lose.
	effects []effect
	// lost is what no restore brings back. It is empty if a restore undoes all.
	lost string
	// final is whether no restore applies.
	final bool
	// name, if set, is the only answer that confirms.
	name string
}

type effect struct {
	label, text string
	objects     []object.Ref
}

// ask shows a question, and reports whether the answer confirms it.
func (a *app) ask(ctx context.Context, s *session, w *writing, q question) bool {
	a.unbounded.Store(true) // Time at a prompt does not count.
	q.print(report.NewPrinter(a.Err), s.where, w.noBackup)
	answer := make(chan string, 1)
	// A read from a terminal cannot be cancelled. After an interrupt this one ends with the process.
	go func() {
		line, _ := bufio.NewReader(a.In).ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case <-ctx.Done():
		report.NewPrinter(a.Err).Blank()
		return false
	case line := <-answer:
		return q.confirmedBy(line)
	}
}

func (q question) confirmedBy(answer string) bool {
	if q.name != "" {
		return answer == q.name
	}
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}

// print puts the cluster and the target last, where long lists cannot push them off the screen.
func (q question) print(p *report.Printer, where string, noBackup bool) {
	const indent = "                 "
	row := func(tone report.Tone, label, text string) {
		p.Hang(tone, fmt.Sprintf("  %-*s", len(indent)-2, label), indent, text)
	}
	p.Linef(report.Heading, "This will %s.", q.action)
	for _, e := range q.effects {
		if len(e.objects) > 0 {
			row(report.Bad, e.label, e.text+": "+report.Briefly(e.objects))
		} else if e.text != "" {
			row(report.Plain, e.label, e.text)
		}
	}
	switch {
	case q.final:
	case noBackup:
		row(report.Warn, "Undo", "None, because of --no-backup")
	case q.lost != "":
		row(report.Warn, "Undo", "The unmoor restore command that is printed at the end. It cannot bring back "+q.lost)
	default:
		row(report.Plain, "Undo", "The unmoor restore command that is printed at the end")
	}
	row(report.Heading, "Cluster", where)
	row(report.Heading, "Target", q.target)
	if q.name != "" {
		p.Prompt(fmt.Sprintf("Type %s to continue: ", q.name))
	} else {
		p.Prompt("Continue? [y/N] ")
	}
}

// someRefs names a few targets, and counts the rest.
func someRefs(refs []object.Ref) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.String()
	}
	return finding.Some(names)
}
