// Package assertions declares SLOs and reads statistics from a Result.
//
// A metric gives a statistic, and a statistic gives an SLO or a value:
//
//	assertions.TTFT().P(90).AtMost(300 * time.Millisecond)
//	assertions.TTFT().P(90).Of(result)
//
// Latencies start when a request was due, not when it was sent. In percentiles, Min and Max a
// failed request is infinitely slow; means are over the successes. A request for which a metric
// is undefined is left out of it. An SLO that cannot be judged is inconclusive, and fails the test.
package assertions
