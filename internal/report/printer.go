// Package report turns results into text for a terminal, into JSON, and into progress. All cluster text passes
// through it, and is cleaned of terminal escapes here.
package report

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// Tone is what a piece of text means. On a terminal it is a colour, which never carries meaning alone.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Heading
	Good
	Warn
	Bad
	Faint
	Code
)

// Printer writes text to one stream. It wraps to the width of a terminal, and never wraps anything else.
type Printer struct {
	// Verbose turns folding off.
	Verbose bool

	out    io.Writer
	width  int
	styles map[Tone]lipgloss.Style
}

// NewPrinter returns a printer that uses colour if out is a terminal and NO_COLOR is not set.
func NewPrinter(out io.Writer) *Printer {
	p := &Printer{out: out, width: terminalWidth(out)}
	if p.width > 0 && os.Getenv("NO_COLOR") == "" {
		base := lipgloss.NewRenderer(out).NewStyle()
		colour := func(number string) lipgloss.Style { return base.Foreground(lipgloss.Color(number)) }
		p.styles = map[Tone]lipgloss.Style{
			Heading: base.Bold(true), Good: colour("2").Bold(true), Warn: colour("3"), Bad: colour("1").Bold(true),
			Faint: base.Faint(true), Code: colour("6"),
		}
	}
	return p
}

// IsTerminal reports whether there is a terminal to read an answer from.
func IsTerminal(in io.Reader) bool {
	file, ok := in.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// terminalWidth is zero for anything but a terminal that can move its cursor.
func terminalWidth(out io.Writer) int {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// Folds reports whether what is routine should be counted and not named: on a terminal, unless the printer is verbose.
func (p *Printer) Folds() bool {
	return p.width > 0 && !p.Verbose
}

// Linef prints one paragraph. Spaces that begin the format indent all of its lines.
func (p *Printer) Linef(tone Tone, format string, args ...any) {
	text := strings.TrimLeft(format, " ")
	indent := format[:len(format)-len(text)]
	p.Hang(tone, indent, indent, fmt.Sprintf(text, args...))
}

// Hang prints one paragraph, with first before its first line and rest before the others. Code is never wrapped,
// so that it can be pasted.
func (p *Printer) Hang(tone Tone, first, rest, text string) {
	lines := []string{object.Clean(text)}
	if p.width > 0 && tone != Code {
		lines = wrap(lines[0], max(p.width-ansi.StringWidth(first), 20))
	}
	for _, line := range lines {
		p.write(first + p.paint(tone, line) + "\n")
		first = rest
	}
}

// Prompt prints a question, and stays on its line.
func (p *Printer) Prompt(question string) {
	p.write(p.paint(Heading, object.Clean(question)))
}

// Blank prints an empty line.
func (p *Printer) Blank() {
	p.write("\n")
}

// Table prints rows in aligned columns. The last column wraps under itself.
func (p *Printer) Table(indent string, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], ansi.StringWidth(object.Clean(cell)))
		}
	}
	for _, row := range rows {
		var lead strings.Builder
		lead.WriteString(indent)
		for i, cell := range row[:len(row)-1] {
			cell = object.Clean(cell)
			lead.WriteString(cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2))
		}
		p.Hang(Plain, lead.String(), strings.Repeat(" ", ansi.StringWidth(lead.String())), row[len(row)-1])
	}
}

func (p *Printer) paint(tone Tone, text string) string {
	if style, ok := p.styles[tone]; ok {
		return style.Render(text)
	}
	return text
}

// write drops errors: a closed pipe must not stop a teardown halfway, and the exit status still tells the result.
func (p *Printer) write(text string) {
	_, _ = io.WriteString(p.out, text)
}

// wrap breaks at spaces only, so that names and flags stay whole.
func wrap(text string, width int) []string {
	lines := []string{""}
	for word := range strings.FieldsSeq(text) {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case ansi.StringWidth(*last)+1+ansi.StringWidth(word) > width:
			lines = append(lines, word)
		default:
			*last += " " + word
		}
	}
	return lines
}
