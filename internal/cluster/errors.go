package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/unmoor-dev/unmoor/internal/object"
)

// ErrAbsent means that the server said of this very object that it does not exist. A 404 for anything else, such as
// its namespace or a path that a proxy does not know, is not ErrAbsent.
var ErrAbsent = errors.New("it does not exist")

// ErrChanged means that a write's precondition failed: the object was changed or replaced since it was read.
// Read it again and decide again.
var ErrChanged = errors.New("it changed since it was read")

// Absent reports whether an error from a read means that there is no such object.
func Absent(err error) bool {
	return errors.Is(err, ErrAbsent) || errors.Is(err, ErrNotServed)
}

// MayPass reports whether a read that has failed, after its retries, could still succeed later with nobody acting.
func MayPass(err error) bool {
	return passing(err) || errors.Is(err, ErrNoAnswer) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// Overloaded reports whether a server answered that it is away or overloaded.
func Overloaded(err error) bool {
	return code(err) != 0 && outage(err)
}

// about names the object in an error, and turns the server's answer into one of this package's errors where it can.
func about(action string, kind Kind, ref object.Ref, err error) error {
	switch {
	case err == nil:
		return nil
	case absent(kind, ref, err):
		err = ErrAbsent
	case apierrors.IsConflict(err):
		err = ErrChanged
	case apierrors.IsInvalid(err):
		err = withoutValues(err)
	}
	return fmt.Errorf("%s %s: %w", action, ref, err)
}

func absent(kind Kind, ref object.Ref, err error) bool {
	details := status(err).Details
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		details != nil && details.Name == ref.Name && (details.Kind == kind.Resource || details.Kind == kind.Kind)
}

// withoutValues rewrites a validation error, whose message quotes the rejected values, to name only the fields.
func withoutValues(err error) error {
	s := status(err)
	if s.Details == nil {
		return err
	}
	var fields []string
	for _, cause := range s.Details.Causes {
		if cause.Field != "" {
			fields = append(fields, fmt.Sprintf("%s (%s)", cause.Field, cause.Type))
		}
	}
	if len(fields) == 0 {
		return err
	}
	s.Message, s.Details = "the server rejects "+strings.Join(fields, ", "), nil
	return &apierrors.StatusError{ErrStatus: s}
}

func status(err error) metav1.Status {
	var answer apierrors.APIStatus
	if errors.As(err, &answer) {
		return answer.Status()
	}
	return metav1.Status{}
}

func code(err error) int32 {
	return status(err).Code
}

func cutStream(err error) bool {
	var stream http2.StreamError
	return errors.As(err, &stream)
}
