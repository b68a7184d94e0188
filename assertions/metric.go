package assertions

import (
	"time"

	"github.com/streamslo/streamslo/internal/measure"
)

// A Metric has many values in a run: one for each request, or for ITL each gap.
type Metric[T time.Duration | float64] struct{ metric *measure.Metric }

// TTFT is the time to the first token of any kind: content, reasoning, refusal or tool call.
func TTFT() Metric[time.Duration] { return Metric[time.Duration]{measure.TTFT} }

// TTFAnswer is the time to the first token that is not reasoning.
func TTFAnswer() Metric[time.Duration] { return Metric[time.Duration]{measure.TTFAnswer} }

// E2E is the time to the end of the reply.
func E2E() Metric[time.Duration] { return Metric[time.Duration]{measure.E2E} }

// TPOT is the time per output token: (E2E - TTFT) / (tokens - 1).
func TPOT() TPOTMetric { return TPOTMetric{Metric[time.Duration]{measure.TPOT}} }

// NTPOT is E2E over the output tokens.
func NTPOT() Metric[time.Duration] { return Metric[time.Duration]{measure.NTPOT} }

// ITL is each gap between token events, pooled over the run. Its percentiles may be up to 1% high.
func ITL() Metric[time.Duration] { return Metric[time.Duration]{measure.ITL} }

// Stall is a request's longest silence between its first token and its end.
func Stall() Metric[time.Duration] { return Metric[time.Duration]{measure.Stall} }

// Speed is 1 / TPOT: tokens a second for one user. Its slow end is P(10), not P(90).
func Speed() Metric[float64] { return Metric[float64]{measure.Speed} }

// RequestThroughput is a request's output tokens over its E2E, in tokens a second.
func RequestThroughput() Metric[float64] { return Metric[float64]{measure.RequestThroughput} }

// OutputTokens is the length of a reply that ran to its end, hidden reasoning included. Failed requests are left out.
// In a comparison, and as a [Metric.Limit], fewer is worse.
func OutputTokens() Metric[float64] { return Metric[float64]{measure.OutputTokens} }

// InputTokens is the size of a prompt as the server counted it. Failed requests are left out.
// In a comparison, and as a [Metric.Limit], more is worse.
func InputTokens() Metric[float64] { return Metric[float64]{measure.InputTokens} }

// Overhead is the part of a request's TTFT that was not a wait for a model. A retry's back-off, a slow tool
// and a token that is held back are overhead, and the model's queue is not.
// The service's model must be a mock from perftest.Serve, or behind a perftest.Meter.
func Overhead() Metric[time.Duration] { return Metric[time.Duration]{measure.Overhead} }

// UpstreamCalls is the model calls that a service made for one request, retries and calls after the reply included.
// Failed requests count too. In a comparison, and as a [Metric.Limit], more is worse.
func UpstreamCalls() Metric[float64] { return Metric[float64]{measure.UpstreamCalls} }

// P is the q-th percentile by nearest rank, for q from 1 to 100. An SLO on it needs enough
// requests for it to differ from the extreme: 10 for P(90), 100 for P(99).
func (m Metric[T]) P(q float64) Stat[T] { return Stat[T]{m.metric.P(q)} }

// Max is the highest value.
func (m Metric[T]) Max() Stat[T] { return Stat[T]{m.metric.Stat(measure.Max)} }

// Min is the lowest value.
func (m Metric[T]) Min() Stat[T] { return Stat[T]{m.metric.Stat(measure.Min)} }

// Mean is the average over the requests that succeeded.
func (m Metric[T]) Mean() Stat[T] { return Stat[T]{m.metric.Stat(measure.Mean)} }

// Limit is the worst value that a request may have and still count in [Goodput]:
// a ceiling for a time, and a floor for a speed.
func (m Metric[T]) Limit(worst T) Limit {
	return Limit{measure.Limit{Metric: m.metric, Value: toFloat(worst)}}
}

// TPOTMetric is the [Metric] that [TPOT] returns.
type TPOTMetric struct{ Metric[time.Duration] }

// TokenMean is the average in which every token weighs the same, so long replies count for more.
func (m TPOTMetric) TokenMean() Stat[time.Duration] {
	return Stat[time.Duration]{m.metric.Stat(measure.TokenMean)}
}

// A Limit is a condition on one request. [Metric.Limit] makes one.
type Limit struct{ limit measure.Limit }
