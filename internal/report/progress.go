package report

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/unmoor-dev/unmoor/internal/object"
)

const (
	liveInterval  = 100 * time.Millisecond
	plainInterval = 5 * time.Second
)

// Progress tells what is happening now. On a terminal the status is one line that is drawn over; elsewhere it is a
// plain line, printed when it has changed and at most every few seconds. It is safe for concurrent use.
type Progress struct {
	printer *Printer

	mu      sync.Mutex
	status  string
	printed string
	since   time.Time
	frame   int
	timer   *time.Timer
}

// NewProgress returns progress that writes to out, which is normally standard error.
func NewProgress(out io.Writer) *Progress {
	return &Progress{printer: NewPrinter(out)}
}

// Step prints a line that stays, and ends the status.
func (p *Progress) Step(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	p.printer.Hang(Plain, "", "  ", text)
}

// Status replaces the status. It is cheap enough to call for every object.
func (p *Progress) Status(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status = text
	if p.timer == nil {
		p.since = time.Now()
		p.timer = time.AfterFunc(p.interval(), p.draw)
	}
}

// Done ends the status. Call it before writing to the same terminal by any other way.
func (p *Progress) Done() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
}

func (p *Progress) live() bool {
	return p.printer.width > 0
}

func (p *Progress) interval() time.Duration {
	if p.live() {
		return liveInterval
	}
	return plainInterval
}

func (p *Progress) clear() {
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.live() && p.printed != "" {
		p.printer.write("\r" + ansi.EraseLineRight)
	}
	p.timer, p.status, p.printed = nil, "", ""
}

func (p *Progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	switch {
	case p.live():
		p.frame++
		line := fmt.Sprintf("%c %s %s", `|/-\`[p.frame%4], time.Since(p.since).Round(time.Second), object.Clean(p.status))
		p.printer.write("\r" + p.printer.paint(Faint, ansi.Truncate(line, p.printer.width-1, "…")) + ansi.EraseLineRight)
	case p.status != p.printed:
		p.printer.Hang(Plain, "  ", "  ", p.status)
	}
	p.printed = p.status
	p.timer.Reset(p.interval())
}
