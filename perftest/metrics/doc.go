// Package metrics holds what a run produces: a [Result], a [Request] for each
// call to the model, and a [Verdict] for each SLO. It is plain data, with no
// I/O and no clock. Read statistics from a Result with package assertions.
//
// In JSON, durations are whole nanoseconds.
package metrics
