package graph

import (
	"errors"
	"slices"
	"sync"
	"testing"
)

func TestRunStopsOnlyWhatFollowsAFailure(t *testing.T) {
	// 1 and 2 follow 0, 3 follows 1, and 4 follows 2. Neither 1 nor 2 ends until the other has begun.
	g, broken := Graph{{1, 2}, {3}, {4}, nil, nil}, errors.New("broken")
	ran := make([]bool, len(g))
	var both sync.WaitGroup
	both.Add(2)

	failures := g.Run(func(node int) error {
		if ran[node] = true; node == 1 || node == 2 {
			both.Done()
			both.Wait()
		}
		if node == 1 {
			return broken
		}
		return nil
	})

	if want := []bool{true, true, true, false, true}; !slices.Equal(failures, []Failure{{1, broken}}) || !slices.Equal(ran, want) {
		t.Errorf("the failures are %v, and these ran: %v", failures, ran)
	}
}
