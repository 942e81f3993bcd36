package recovery

import (
	"errors"
	"testing"
)

func TestHelmsErrorsLoseTheirValues(t *testing.T) {
	for text, want := range map[string]string{
		`Secret "a" is invalid: data[x]: Invalid value: "hunter2": no`:              `Secret "a" is invalid: data[x]`,
		"Claim \"a\" is invalid: spec: Forbidden: immutable\n- hunter2":             `Claim "a" is invalid: spec`,
		"failed to create typed patch object (a): .data.x: expected string, got 22": "failed to create typed patch object",
		"Job shop/undo failed: BackoffLimitExceeded":                                "Job shop/undo failed: BackoffLimitExceeded",
	} {
		if got := withoutValues(errors.New(text)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
