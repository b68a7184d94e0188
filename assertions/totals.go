package assertions

import "github.com/streamslo/streamslo/internal/measure"

func total(m *measure.Metric, limits ...Limit) Stat[float64] {
	s := m.Stat(measure.Total)
	for _, l := range limits {
		s.Limits = append(s.Limits, l.limit)
	}
	return Stat[float64]{s}
}

// ErrorRate is the share of requests that failed, from 0 to 1.
// With an SLO on it, a failed request no longer fails the test by itself.
func ErrorRate() Stat[float64] { return total(measure.ErrorRate) }

// Goodput is the share of all requests that succeeded within every limit, from 0 to 1.
// With an SLO on it, a failed request no longer fails the test by itself.
func Goodput(limits ...Limit) Stat[float64] { return total(measure.Goodput, limits...) }

// GoodputPerSec is [Goodput] as requests a second.
func GoodputPerSec(limits ...Limit) Stat[float64] { return total(measure.GoodputPerSec, limits...) }

// OutputTokensPerSec is the output tokens of the successful requests over the run's window,
// which lasts from the first request's due time until the last request ends.
func OutputTokensPerSec() Stat[float64] { return total(measure.OutputTokensPerSec) }

// InputTokensPerSec is the input tokens of the successful requests over the run's window.
func InputTokensPerSec() Stat[float64] { return total(measure.InputTokensPerSec) }

// TotalTokensPerSec is the sum of [InputTokensPerSec] and [OutputTokensPerSec].
func TotalTokensPerSec() Stat[float64] { return total(measure.TotalTokensPerSec) }

// RequestsPerSec is the requests that ran to a successful end over the run's window.
func RequestsPerSec() Stat[float64] { return total(measure.RequestRate) }

// CachedShare is the share of input tokens that the server says came from its prefix cache.
func CachedShare() Stat[float64] { return total(measure.CachedShare) }

// CostPerMtokOut is the run's bill in dollars for a million output tokens. It needs a price.
// The whole bill is charged to output, unless Price.OutputWeight splits it.
func CostPerMtokOut() Stat[float64] { return total(measure.CostPerMtokOut) }

// CostPerMtokIn is the run's bill in dollars for a million input tokens. It needs a price.
// The whole bill is charged to input, unless Price.OutputWeight splits it.
func CostPerMtokIn() Stat[float64] { return total(measure.CostPerMtokIn) }

// MtokPerDollar is the millions of output tokens that a dollar of the bill bought. It needs a price.
func MtokPerDollar() Stat[float64] { return total(measure.MtokPerDollar) }

// CostPerRequest is the run's bill in dollars over the requests that did not fail. It needs a price.
// With Endpoint.Upstreams, the bill is for every call that the service made to a model.
func CostPerRequest() Stat[float64] { return total(measure.CostPerRequest) }

// UpstreamCallsPerRequest is all of a service's model calls over all its requests. Unlike [UpstreamCalls], it need not know whose each was.
func UpstreamCallsPerRequest() Stat[float64] { return total(measure.CallsPerRequest) }
