package faults

import (
	"cmp"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A fault is what goes wrong in one replay. It may keep state, and so serves once.
type fault struct {
	// kind is the row of the tally, and at says where a fault of that kind strikes, if not everywhere.
	kind, at string
	inject   func(*call) bool
	// passing is whether the run has to ride the fault out, and succeed.
	passing bool
	// slow faults can wait out one of unmoor's own time limits, and are left out of samples.
	slow bool
}

func (f fault) String() string {
	if f.at == "" {
		return f.kind
	}
	return f.kind + ":" + f.at
}

// kills returns a SIGKILL before and after each write.
func kills(clean recording) []fault {
	var all []fault
	for _, w := range clean.writes {
		all = append(all, killBefore(w), killAfter(w))
	}
	return all
}

// troubles returns every other fault that has something to strike in the recorded run.
func troubles(clean recording, random *rand.Rand) []fault {
	anyOf := func(writes []write) write {
		// Parallel writes land in any order, and the seed alone must decide.
		sorted := slices.SortedFunc(slices.Values(writes), func(a, b write) int { return cmp.Compare(a.String(), b.String()) })
		return sorted[random.IntN(len(sorted))]
	}
	sure := slices.DeleteFunc(slices.Clone(clean.writes), func(w write) bool { return slices.Contains(generated, w.resource) })
	all := []fault{throttled(clean), failing(clean), lostReplies(clean), conflicts(clean), expiredTokens(), failsForGood(anyOf(sure))}
	if edits := slices.DeleteFunc(slices.Clone(sure), func(w write) bool { return w.verb == "create" }); len(edits) > 0 {
		all = append(all, conflictsForGood(anyOf(edits)))
	}
	if clean.verbs["watch"] {
		all = append(all, cutWatches(), expiredWatches(), silentWatch())
	}
	var groups, replaced []string
	for _, w := range sure {
		if w.group != "" && !slices.Contains(groups, w.group) {
			groups, all = append(groups, w.group), append(all, discoveryDown(w.group))
		}
	}
	slices.SortFunc(sure, func(a, b write) int { return cmp.Compare(a.String(), b.String()) })
	for _, w := range sure {
		if sort := w.verb + w.resource; replaceable(w) && !slices.Contains(replaced, sort) {
			replaced, all = append(replaced, sort), append(all, recreated(w))
		}
	}
	slices.SortFunc(all, func(a, b fault) int { return cmp.Compare(a.String(), b.String()) })
	return all
}

func killBefore(w write) fault {
	return fault{kind: "kill-before", at: w.String(), inject: func(c *call) bool {
		if c.write == w {
			c.kill()
		}
		return c.write == w
	}}
}

func killAfter(w write) fault {
	return fault{kind: "kill-after", at: w.String(), inject: func(c *call) bool {
		if !c.isWrite() {
			return false
		}
		if reply := c.forward(); accepted(reply) && c.write == w {
			c.kill()
		} else {
			c.answer(reply)
		}
		return true
	}}
}

func (c *call) kill() {
	c.strike()
	c.proxy.halt()
	c.hang()
}

// firstTryAt reports whether the call is the first try at one of a clean run's writes. A run that starts over makes
// more writes than those, and striking them too would make a passing fault a lasting one.
func (c *call) firstTryAt(clean recording) bool {
	return c.try == 1 && slices.Contains(clean.writes, c.write)
}

// throttled answers the first try at each write, and the first read of each sort, with 429 and Retry-After.
func throttled(clean recording) fault {
	const pause = 1
	var told sync.Map
	return fault{kind: "429", passing: true, inject: func(c *call) bool {
		key := c.verb
		if c.isWrite() {
			key = c.write.String() + c.object
		}
		when, again := told.LoadOrStore(key, time.Now())
		if waited := time.Since(when.(time.Time)); again && c.try == 2 && slices.Contains(clean.writes, c.write) && waited < pause*time.Second {
			c.proxy.T.Errorf("%s was tried again after %s, against a Retry-After of %d s", c.write, waited, pause)
		}
		if again || c.isWrite() && !c.firstTryAt(clean) {
			return false
		}
		c.strike()
		c.refuse(apierrors.NewTooManyRequests("slow down", pause))
		return true
	}}
}

var errStorage = apierrors.NewInternalError(errors.New("the storage did not answer"))

// failing answers the first try at each write and at each read, discovery too, with 500.
func failing(clean recording) fault {
	return fault{kind: "500", passing: true, inject: func(c *call) bool {
		if c.try > 1 || c.isWrite() && !c.firstTryAt(clean) {
			return false
		}
		c.strike()
		c.refuse(errStorage)
		return true
	}}
}

// failsForGood answers every try at one write with 500.
func failsForGood(w write) fault {
	return fault{kind: "500-for-good", at: w.String(), slow: true, inject: func(c *call) bool {
		if c.write == w {
			c.strike()
			c.refuse(errStorage)
		}
		return c.write == w
	}}
}

// lostReplies lets each write land, and cuts its stream before the reply.
func lostReplies(clean recording) fault {
	return fault{kind: "lost-reply", passing: true, inject: func(c *call) bool {
		if !c.isWrite() {
			return false
		}
		// The repeat of a write that landed has the next number, and is turned away by its precondition.
		reply := c.forward()
		if accepted(reply) && slices.Contains(clean.writes, c.write) {
			c.strike()
			c.cut()
		}
		c.answer(reply)
		return true
	}}
}

// expiredTokens ends the first page of each list after one object, and lets the token for the next page expire. It does
// that once for each list, since the shared cluster can have more than a page of volumes.
func expiredTokens() fault {
	var expired sync.Map
	return fault{kind: "expired-continue", passing: true, inject: func(c *call) bool {
		query := c.request.URL.Query()
		switch {
		case c.verb != "list":
		case query.Has("continue"):
			query.Del("continue")
			if _, again := expired.LoadOrStore(c.request.URL.Path+"?"+query.Encode(), true); again {
				return false
			}
			c.strike()
			c.refuse(apierrors.NewResourceExpired("the continue token is too old"))
			return true
		case query.Has("limit") && c.try == 1:
			query.Set("limit", "1")
			c.request.URL.RawQuery = query.Encode()
		}
		return false
	}}
}

// onWatches opens the watches that strikes picks, and leaves their events to stream.
func onWatches(kind string, strikes func(*call) bool, stream func(*call)) fault {
	return fault{kind: kind, passing: true, inject: func(c *call) bool {
		if c.verb != "watch" || !strikes(c) {
			return false
		}
		c.strike()
		c.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(c.ResponseWriter).Flush()
		stream(c)
		return true
	}}
}

// resumes spares a watch that stands in for a list, since a controller that never gets one has nothing to work from.
func resumes(c *call) bool { return !c.request.URL.Query().Has("sendInitialEvents") || c.try == 1 }

func cutWatches() fault { return onWatches("cut-watch", resumes, (*call).cut) }

func expiredWatches() fault {
	return onWatches("expired-watch", resumes, func(c *call) {
		_ = json.NewEncoder(c).Encode(map[string]any{"type": "ERROR", "object": statusOf(apierrors.NewResourceExpired("too old resource version"))})
	})
}

// silentWatch keeps the run's first watch open, and tells it nothing. It spares informers, which have a timeout of
// their own that is longer than any test.
func silentWatch() fault {
	var used atomic.Bool
	f := onWatches("silent-watch", func(c *call) bool { return !c.request.URL.Query().Has("timeoutSeconds") && !used.Swap(true) }, (*call).hang)
	f.slow = true
	return f
}

// discoveryDown reports a group as the API server does one whose backend fails: stale, and without resources.
func discoveryDown(group string) fault {
	return fault{kind: "discovery-down", at: group, inject: func(c *call) bool {
		if c.request.URL.Path != "/apis" {
			return false
		}
		c.request.Header.Del("Accept-Encoding")
		reply := c.forward()
		var document apidiscoveryv2.APIGroupDiscoveryList
		if json.Unmarshal(reply.Body.Bytes(), &document) == nil {
			for _, item := range document.Items {
				for i := range item.Versions {
					if c.proxy.portable(item.Name) == group {
						c.strike()
						item.Versions[i].Freshness, item.Versions[i].Resources = apidiscoveryv2.DiscoveryFreshnessStale, nil
					}
				}
			}
			reply.Body.Reset()
			reply.Header().Del("Content-Length")
			_ = json.NewEncoder(reply.Body).Encode(document)
		}
		c.answer(reply)
		return true
	}}
}
