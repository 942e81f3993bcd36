package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

func TestASilentWatchIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, began := watch.NewRaceFreeFake(), time.Now()
		events, err := endingWhenSilent(t.Context(), time.Minute, func(ctx context.Context) (watch.Interface, error) {
			context.AfterFunc(ctx, source.Stop)
			return source, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(50*time.Second, func() { source.Add(nil) })

		seen := 0
		for range events.ResultChan() {
			seen++
		}

		if took := time.Since(began); seen != 1 || took != 110*time.Second {
			t.Errorf("it ended after %s and %d events, want a minute after its one event", took, seen)
		}
	})
}

func TestOneWorkerAtATimeReadsLargeRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heavy := make(chan struct{}, 1)
		charge := func(patience time.Duration, bytes int) error {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			t.Cleanup(cancel)
			return recordLimits(ctx, heavy).Charge(bytes)
		}
		first, small, second := charge(time.Minute, allowance+1), charge(time.Second, allowance), charge(time.Second, allowance+1)
		if first != nil || small != nil || !errors.Is(second, context.DeadlineExceeded) {
			t.Errorf("got %v, %v and %v; want only the second large one to wait", first, small, second)
		}
		if err := charge(time.Hour, allowance+1); err != nil {
			t.Errorf("after the first has ended: %v", err)
		}
	})
}

func TestForgedAnnotationsAreNotCached(t *testing.T) {
	forged := map[string]string{}
	for i := range 100 {
		forged[fmt.Sprint("unmoor.dev/", i)] = strings.Repeat("x", 2000)
	}
	if size := len(fmt.Sprint(ours(forged))); size > 10_000 {
		t.Errorf("%d bytes are kept", size)
	}
}
