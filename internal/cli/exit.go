package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/report"
)

// status is an exit status. A command returns one as its error once it has reported the reason itself; any other
// error is printed on one line, and is statusError.
type status int

const (
	statusOK status = iota
	statusError
	statusStuck
	statusRefused
	statusBlind
)

func (s status) Error() string {
	return fmt.Sprintf("exit status %d", int(s))
}

// and returns the status of a run to which both apply: the lowest that is not zero.
func (s status) and(other status) status {
	if s == statusOK || other != statusOK && other < s {
		return other
	}
	return s
}

// finish ends a command: under -o json it writes the document, which embeds a [report.Header].
func finish[T any](a *app, document T, s status) error {
	a.progress.Done()
	if a.output == "json" {
		a.answered = true
		if err := report.JSON(a.Out, document); err != nil {
			return err
		}
	}
	if s == statusOK {
		return nil
	}
	return s
}

type errorDocument struct {
	report.Header
	Message string `json:"message"`
}

func (a *app) exitStatus(err error) int {
	var s status
	if err == nil || errors.As(err, &s) {
		return int(s)
	}
	_, _ = fmt.Fprintln(a.Err, "error:", object.Clean(strings.Join(strings.Fields(err.Error()), " ")))
	if !a.answered {
		_ = finish(a, errorDocument{report.NewHeader("Error"), err.Error()}, statusError) // The error is already out.
	}
	return int(statusError)
}
