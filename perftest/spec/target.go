// Package spec declares what a test asks for: an [Endpoint], a [Scenario] and their parts.
// Package perftest has an alias of each type, so you need not import this one.
package spec

import "testing"

// A Target is what a scenario runs against: an [Endpoint] or a [Simulated].
type Target interface{ target() }

func (Endpoint) target() {}

// Simulated is a target that is built and run in virtual time, inside a [testing/synctest] bubble.
// Minutes of load take seconds and give the same nanoseconds on every machine. It shows
// buffering, queueing, retries, timeouts and lost cancellation, but not CPU cost.
//
// The function is called afresh for each run, and returns an endpoint from perftest.Serve or one with a
// Backend. It must make its channels and timers itself, use no real socket, and end its goroutines
// by t.Cleanup or t.Context, or name them in perftest.AllowGoroutines. It cannot call t.Run or t.Parallel. Benchmarks cannot be simulated.
type Simulated func(t testing.TB) Endpoint

func (Simulated) target() {}

// A Pair is two targets to compare. Both are Simulated, or neither is.
type Pair struct {
	Base, Candidate Target
	// Blocks is how many times the scenario runs on each side before the first verdict:
	// an even number, at least 4. The default is 10.
	Blocks int
	// MaxBlocks, if higher, lets the blocks double until every SLO is decided, up to this many.
	MaxBlocks int
}
