package judge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// Sustained judges whether a run shows that the server can keep up with its rate. Latency SLOs
// alone do not: a short run at any rate is one burst, which a queue absorbs.
func Sustained(r *metrics.Result) metrics.Verdict {
	v := metrics.Verdict{Subject: metrics.SubjectLoad, Name: "Rate sustained", Got: "-", Want: ">= 98%"}
	var served []*metrics.Request
	var tokens int
	for i := range r.Requests {
		if q := &r.Requests[i]; q.Failure == nil && !q.Cancelled {
			served, tokens = append(served, q), tokens+q.OutputTokens
		}
	}
	n := len(served)
	if n < 10 {
		return inconclusive(v, metrics.ReasonTooFewSamples, "it needs 10 requests that succeed")
	}
	slices.SortStableFunc(served, func(a, b *metrics.Request) int { return cmp.Compare(a.Due, b.Due) })
	// latencies are those of a reply of average length, so that long ones do not look like a queue.
	latencies := func(part []*metrics.Request) (sorted []time.Duration) {
		for _, q := range part {
			latency := q.Done - q.Due
			if tpot, ok := q.TPOT(); ok {
				latency = q.First - q.Due + tpot*time.Duration(tokens/n-1)
			}
			sorted = append(sorted, latency)
		}
		slices.Sort(sorted)
		return sorted
	}
	if lasted, reply := served[n-1].Due-served[0].Due, latencies(served[:n/10])[n/20]; lasted < 2*reply {
		return inconclusive(v, metrics.ReasonTooFewSamples, fmt.Sprintf("the load lasted %s, under twice a reply's %s: set %v in place of %v, or raise it",
			text.Duration(lasted), text.Duration(reply), setting.Duration, setting.Requests))
	}

	// The first third is left out: there the server is still filling.
	third := n / 3
	before, after := latencies(served[third:2*third]), latencies(served[n-third:])
	growth, over := max(0, after[third/2]-before[third/2]), served[n-third+third/2].Due-served[third+third/2].Due
	share := float64(over) / float64(max(1, over+growth))
	v.Status, v.Got = metrics.Pass, measure.Share.Format(share)
	if apart := after[third/4] > before[third-1-third/4]; apart && share < 0.98 {
		decide(&v, infer.Fail)
		v.Detail = fmt.Sprintf("latency rose by %s in %s, so a queue was growing", text.Duration(growth), text.Duration(over))
	}
	return v
}

// Served judges whether the server took a rate, and did not shed it. usual is the share of requests that fail at low loads too.
// Up to 5% more may fail, or as many as an SLO on a share of failures allows, but never most.
func Served(r *metrics.Result, slos []spec.SLO, usual float64) metrics.Verdict {
	allowed := min(usual+0.05, 0.5)
	for _, slo := range slos {
		if t, ok := thresholdIn(slo); ok && t.stat.Metric.CoversFailures {
			if share, counted := t.allowedShare(); counted && share < 0.5 {
				allowed = max(allowed, share)
			}
		}
	}
	failed, n := FailedShare(r), len(r.Requests)
	v := metrics.Verdict{
		Status: metrics.Pass, Subject: metrics.SubjectLoad, Name: "Rate sustained",
		Got: measure.Share.Format(1 - failed), Want: ">= " + measure.Share.Format(1-allowed),
	}
	if d, _ := infer.Binomial(n, int(math.Round(failed*float64(n))), allowed, 0.99); d == infer.Fail || failed > 0.5 {
		decide(&v, infer.Fail)
		v.Detail = "the other requests failed, so the server was shedding this load"
	}
	return v
}

// FailedShare is the share of r's requests that failed.
func FailedShare(r *metrics.Result) float64 { return failedShare(r, measure.Stat{}) }

// LoadReached judges whether a step of a sweep or search really put its load on the server.
func LoadReached(r *metrics.Result, trace bool) metrics.Verdict {
	v := metrics.Verdict{Status: metrics.Pass, Subject: metrics.SubjectLoad, Name: "Load reached", Got: "no", Want: r.Scenario.Load}
	if why := measure.Shortfall(r, 1); why != "" && !trace {
		return inconclusive(v, metrics.ReasonLoadNotReached, why)
	}
	return v
}
