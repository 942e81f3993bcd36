package release_test

import (
	"fmt"
	"testing"

	"github.com/unmoor-dev/unmoor/internal/object"
	"github.com/unmoor-dev/unmoor/internal/release"
	"github.com/unmoor-dev/unmoor/internal/snapshot"
	"github.com/unmoor-dev/unmoor/test/paper"
)

func TestStoredElsewhereAmongManyNamesakes(t *testing.T) {
	var c paper.Cluster
	for i := range 300 {
		c.AddRelease(fmt.Sprintf("tenant-%03d", i), "web")
	}
	c.AddRelease("the-last", "web").Namespace = "shop"

	for target, want := range map[string]string{"shop": "the-last", "empty": ""} {
		rounds := 0
		got := paper.Decide(t, &c, func(s *snapshot.Snapshot) (string, error) {
			rounds++
			found, _, err := release.StoredElsewhere(s, object.Marks{Name: "web", Namespace: target})
			return found.StorageNamespace, err
		})

		if got != want || rounds > 3 {
			t.Errorf("for %s: found it in %q after %d rounds, want %q after 3", target, got, rounds, want)
		}
	}
}
