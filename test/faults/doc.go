// Package faults replays unmoor's flows with a fault between the real binary and the real API server.
//
// A flow is recorded once without faults, which gives its writes and its end state. Each replay then sets the flow
// up afresh, runs it under one fault, runs it again until it has the recorded end state, and once more to see that
// nothing is written. End states are compared by the harness's own reads: names, finalizers, record statuses,
// suspensions and unmoor's annotations. The harness itself is tested against kubectl, playing a careless tool.
//
// A replay has one kind of fault, and only in its first run:
//
//   - kill-before: SIGKILL before a write; a replay for each write
//   - kill-after: SIGKILL after a write lands, before its reply; likewise
//   - 429: the first try at each write, and one read of each verb, gets 429 with Retry-After
//   - 500: the first try at each write and each read gets 500
//   - lost-reply: each write lands, and its stream is cut
//   - conflict: someone edits each object just before the write to it
//   - recreated: an object is replaced just before the write to it; a replay for each verb and type
//   - expired-continue: each list is split into pages, and its token expires
//   - cut-watch: every watch is cut
//   - expired-watch: every watch ends with 410
//   - silent-watch: one watch, not an informer's, stays open and says nothing
//   - discovery-down: a group that the flow writes to fails discovery for the whole run; a replay for each
//   - 500-for-good: every try at one write gets 500
//   - conflict-for-good: every try at one write meets a conflict
//
// A run may try one write at most 100 times; a controller or a sweep ten more for each second that it has. The garbage
// collector races unmoor for dependents, so counts differ by a few from run to run. Leases are not counted as writes.
//
// By default a seeded sample runs. FAULTS=all runs every replay, and FAULTS=TEXT those whose name starts with TEXT.
// FAULT_SEED changes the sample, and the writes that lasting faults strike.
package faults
