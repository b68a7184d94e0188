// Package perftest puts a streaming LLM endpoint under load from go test, and holds it to SLOs.
//
// A [Scenario] says what to send, a [Target] where, and package assertions what must hold.
// One declaration runs three ways:
//
//   - [Simulated]: your handlers and a mock model over real net/http in virtual time. It gives the
//     same nanoseconds on every run, and cannot see CPU cost.
//   - Local: the same handlers from [Serve], on loopback and the real clock.
//   - Live: an [Endpoint] such as that of [FromEnv], under a [Budget].
//
// [Run] and [Bench] judge one scenario, [Compare] two targets, and [Sweep] and [Capacity] a range of
// loads. [Measure] is the core without package testing.
package perftest
