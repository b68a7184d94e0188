package spec

import (
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Scenario is the load to put on a target. It needs a Load, a Workload, and Requests or Duration.
type Scenario struct {
	// Name labels messages, reports and benchmarks.
	Name string
	// Labels say what was measured, such as {"flags": "--max-num-seqs 64"}.
	// They are stored with the Result and shown in headings, and change no verdict or baseline.
	Labels   map[string]string
	Load     Load
	Workload Workload
	// ExactSizes trims or pads each synthetic prompt to exactly its declared size as the server counts it, chat template
	// included. The server's /tokenize is asked before the run, so it needs one: vLLM, SGLang and llama.cpp have it.
	ExactSizes bool

	// The run stops issuing after Requests, or after Duration, whichever comes first.
	// Requests in flight then finish.
	Requests int
	Duration time.Duration
	// StopWhenDecided also ends the run once a sequential test has decided all its SLOs, at their
	// Confidence or else 0.95. Requests is then the ceiling. Max, mean and cost SLOs cannot pass early,
	// and a Poisson or Bursty load can only fail early.
	StopWhenDecided bool

	// Warmup requests are sent first. They are in no metric, but count against the budget.
	Warmup int
	// Timeout limits one request, from when it was due. The default is 5 minutes.
	Timeout time.Duration
	// CancelShare is the share of requests, from 0 to 1, whose user hangs up in the first half of
	// the reply, within 16 token events. That is no error: such a request has a TTFT and a stall, but no E2E or TPOT.
	CancelShare float64
	// Seed fixes arrivals, sizes and who cancels. The words of prompts also change between live runs.
	Seed uint64
}

// An SLO judges a Result. Users can write their own. Check must not change the Result.
type SLO interface {
	Check(*metrics.Result) metrics.Verdict
}
