package cluster

import (
	"io"
	"os/exec"

	"github.com/creack/pty"

	"github.com/unmoor-dev/unmoor/test/invariants"
)

// WithTerminal runs commands on a terminal of this width, where the text of WithStdin is typed. All that the
// terminal shows is then the result's Stdout.
func (e *Env) WithTerminal(columns uint16) *Env {
	return e.Tolerating(invariants.NoEscapes).WithEnv("TERM=xterm-256color").with(func(e *Env) { e.columns = columns })
}

// Type types text on the terminal of a command that was started WithTerminal.
func (c *Command) Type(text string) {
	c.env.T.Helper()
	_, err := io.WriteString(c.keyboard, text)
	c.env.Check(err)
}

// attachTerminal gives a command a terminal, and returns what to call once it has started.
func (c *Command) attachTerminal(cmd *exec.Cmd) (started func()) {
	e := c.env
	screen, terminal, err := pty.Open()
	e.Check(err)
	e.Check(pty.Setsize(screen, &pty.Winsize{Rows: 50, Cols: e.columns}))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	_, err = io.WriteString(screen, e.stdin)
	e.Check(err)
	c.keyboard = screen
	c.trailing.Go(func() {
		defer screen.Close()
		_, _ = io.Copy(&c.stdout, screen) // It ends with an error when the program closes its side.
	})
	return func() { terminal.Close() }
}
