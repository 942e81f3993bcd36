package cluster

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
)

// T is the part of testing.TB that this package needs.
type T interface {
	Helper()
	Name() string
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Script runs steps with a T, outside any test, and returns their failures.
func Script(name string, steps func(T)) error {
	s := &script{name: name}
	s.step(func() { steps(s) })
	for len(s.cleanups) > 0 {
		last := len(s.cleanups) - 1
		cleanup := s.cleanups[last]
		s.cleanups = s.cleanups[:last]
		s.step(cleanup)
	}
	return s.err
}

type script struct {
	name string

	mu       sync.Mutex
	err      error
	cleanups []func()
}

// step gives f a goroutine that Fatalf may end.
func (*script) step(f func()) {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
}

func (*script) Helper() {}

func (s *script) Name() string { return s.name }

func (s *script) Errorf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = errors.Join(s.err, fmt.Errorf(format, args...))
}

func (s *script) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *script) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}
