// Package measure turns a Result into numbers. Its table of metrics is the one
// that assertions, benchmark output and reports all read. It has no I/O and no clock.
package measure

import (
	"slices"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Metric is a row of the table. It belongs to each request, to the whole run, or, for ITL, to neither.
type Metric struct {
	Name           string
	Unit           Unit
	HigherIsBetter bool
	// TwoSided says that a limit either way makes sense. HigherIsBetter then serves only comparisons and Goodput.
	TwoSided bool
	// Length says how the metric moves with the length of replies: 1 in proportion, -1 inversely, at most.
	Length float64
	Needs  Need
	// CoversFailures says that an SLO on this metric is a judgement of the failed requests.
	CoversFailures bool

	// Request gives a request's value, or false where it has none.
	Request func(*metrics.Request) (float64, bool)
	// run gives the value for the requests in a scope.
	run func(*scope) (float64, error)
}

// A Need is something that a metric rests on.
type Need uint8

// The needs, as bits.
const (
	Stream  Need = 1 << iota // streamed replies
	Output                   // the count of output tokens
	Input                    // the count of input tokens
	Priced                   // a price
	Metered                  // Endpoint.Upstreams
	Pace                     // the times between a reply's tokens
)

// The table.
var (
	TTFT              = &Metric{Name: "TTFT", Needs: Stream, Request: nanos((*metrics.Request).TTFT)}
	TTFAnswer         = &Metric{Name: "TTFAnswer", Needs: Stream, Request: nanos((*metrics.Request).TTFAnswer)}
	E2E               = &Metric{Name: "E2E", Length: 1, Request: nanos((*metrics.Request).E2E)}
	TPOT              = &Metric{Name: "TPOT", Needs: Stream | Output | Pace, Request: nanos((*metrics.Request).TPOT)}
	NTPOT             = &Metric{Name: "NTPOT", Length: -1, Needs: Output, Request: nanos((*metrics.Request).NTPOT)}
	ITL               = &Metric{Name: "ITL", Needs: Stream | Pace}
	Stall             = &Metric{Name: "Stall", Needs: Stream | Pace, Request: nanos((*metrics.Request).Stall)}
	Speed             = &Metric{Name: "Speed", Unit: TokensPerSec, HigherIsBetter: true, Needs: Stream | Output | Pace, Request: (*metrics.Request).Speed}
	RequestThroughput = &Metric{Name: "RequestThroughput", Length: 1, Unit: TokensPerSec, HigherIsBetter: true, Needs: Output, Request: (*metrics.Request).RequestThroughput}
	OutputTokens      = &Metric{Name: "OutputTokens", Unit: Count, TwoSided: true, HigherIsBetter: true, Needs: Output, Request: requestOutput}
	InputTokens       = &Metric{Name: "InputTokens", Unit: Count, TwoSided: true, Needs: Input, Request: requestInput}

	OutputTokensPerSec = &Metric{Name: "Output tokens/s", Length: 1, Unit: TokensPerSec, HigherIsBetter: true, Needs: Output, run: perSecond(outputBy)}
	InputTokensPerSec  = &Metric{Name: "Input tokens/s", Length: -1, Unit: TokensPerSec, HigherIsBetter: true, Needs: Input, run: perSecond(inputBy)}
	TotalTokensPerSec  = &Metric{Name: "Total tokens/s", Length: -1, Unit: TokensPerSec, HigherIsBetter: true, Needs: Input | Output, run: perSecond(outputBy, inputBy)}
	RequestRate        = &Metric{Name: "Requests/s", Length: -1, Unit: RequestsPerSec, HigherIsBetter: true, run: perSecond(finishedBy)}
	ErrorRate          = &Metric{Name: "ErrorRate", Unit: Share, CoversFailures: true, run: errorRate}
	Goodput            = &Metric{Name: "Goodput", Unit: Share, HigherIsBetter: true, CoversFailures: true, run: goodShare}
	GoodputPerSec      = &Metric{Name: "Goodput/s", Length: -1, Unit: RequestsPerSec, HigherIsBetter: true, CoversFailures: true, run: goodPerSecond}
	CachedShare        = &Metric{Name: "Cached input", TwoSided: true, Unit: Share, HigherIsBetter: true, run: cachedShare}
	CostPerMtokOut     = &Metric{Name: "$/Mtok output", Length: -1, Unit: Dollars, Needs: Priced | Output, run: costOut}
	CostPerMtokIn      = &Metric{Name: "$/Mtok input", Length: 1, Unit: Dollars, Needs: Priced | Input, run: costIn}
	MtokPerDollar      = &Metric{Name: "Mtok/$", Length: 1, Unit: MtokPerUSD, HigherIsBetter: true, Needs: Priced | Output, run: mtokPerDollar}
	CostPerRequest     = &Metric{Name: "$/request", Length: 1, Unit: Dollars, Needs: Priced, run: costPerRequest}
	UpstreamCalls      = &Metric{Name: "Upstream calls/request", Unit: Count, TwoSided: true, Needs: Metered, run: callsPerRequest}
)

// Distributions lists the metrics that have percentiles, and Totals those that
// have one value for a run and take no limits, in the order that reports show them.
var (
	Distributions = []*Metric{TTFT, TTFAnswer, TPOT, ITL, Stall, E2E, NTPOT, Speed, RequestThroughput}
	Totals        = []*Metric{
		OutputTokensPerSec, InputTokensPerSec, TotalTokensPerSec, RequestRate, ErrorRate,
		CachedShare, CostPerMtokOut, CostPerMtokIn, MtokPerDollar, CostPerRequest, UpstreamCalls,
	}
)

// Distribution returns the one of Distributions with this name, or nil.
func Distribution(name string) *Metric {
	if i := slices.IndexFunc(Distributions, func(m *Metric) bool { return m.Name == name }); i >= 0 {
		return Distributions[i]
	}
	return nil
}

// A Headline is a statistic that every summary shows. Key is its benchmark unit and test attribute.
type Headline struct {
	Key  string
	Stat Stat
}

// Headlines are the figures that sum up a run.
var Headlines = []Headline{
	{"p50-ttft-ns", TTFT.P(50)},
	{"p90-ttft-ns", TTFT.P(90)},
	{"p50-tpot-ns", TPOT.P(50)},
	{"p90-tpot-ns", TPOT.P(90)},
	{"max-stall-ns", Stall.Stat(Max)},
	{"p50-e2e-ns", E2E.P(50)},
	{"tok/s", OutputTokensPerSec.Stat(Total)},
	{"req/s", RequestRate.Stat(Total)},
	{"error-rate", ErrorRate.Stat(Total)},
	{"$/Mtok", CostPerMtokOut.Stat(Total)},
}

func nanos(f func(*metrics.Request) (time.Duration, bool)) func(*metrics.Request) (float64, bool) {
	return func(q *metrics.Request) (float64, bool) {
		d, ok := f(q)
		return float64(d), ok
	}
}

func requestOutput(q *metrics.Request) (float64, bool) {
	return float64(q.OutputTokens), q.Failure == nil && !q.Cancelled
}

func requestInput(q *metrics.Request) (float64, bool) {
	return float64(q.InputTokens), q.Failure == nil
}
