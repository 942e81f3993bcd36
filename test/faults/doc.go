// Package faults replays unmoor's flows with a fault between the real binary and the real API server.
//
// A flow is recorded once without faults, which gives its writes and its end state. Each replay then sets the flow
// up afresh, runs it under one fault, runs it again until it has the recorded end state, and once more to see that
// nothing is written. docs/reliability.md lists the flows and the faults.
//
// By default a seeded sample runs. FAULTS=all runs every replay, and FAULTS=TEXT those whose name starts with TEXT.
// FAULT_SEED changes the sample, and the writes that lasting faults strike.
package faults
