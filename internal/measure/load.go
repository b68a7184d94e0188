package measure

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/montanaflynn/stats"

	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Shortfall says why the server never had r's load, or returns "". An open loop
// must last for this share of a reply's time: until then fewer requests are in flight than its rate leads to.
func Shortfall(r *metrics.Result, shareOfReply float64) string {
	s := r.Scenario
	if s.Users > s.Requests && s.Requests > 0 {
		return fmt.Sprintf("only %d of the %d users had a request to send: raise %v", s.Requests, s.Users, setting.Requests)
	}
	due, _, latency := served(r, "")
	if s.Users > 0 || len(due) < 2 || r.StoppedEarly || r.Incomplete != "" {
		return ""
	}
	reply, _ := stats.PercentileNearestRank(latency, 10) // one that did not queue
	from, _ := Span(r)
	var last time.Duration
	for i := range r.Requests {
		last = max(last, r.Requests[i].Due)
	}
	if lasted := last - from; float64(lasted) < shareOfReply*reply {
		return fmt.Sprintf("the requests were all due within %s, and a reply takes %s, so the server met one burst and not %s: "+
			"set %v to several replies' time, in place of %v", text.Duration(lasted), Nanos.Format(reply), s.Load, setting.Duration, setting.Requests)
	}
	return ""
}

// Overload says how far the server fell behind an open loop, over the run or in a stage, or returns "" if it did not clearly do so.
func Overload(r *metrics.Result) (why string) {
	for _, stage := range append([]string{""}, r.Scenario.Stages...) {
		why = cmp.Or(why, overload(r, stage))
	}
	return why
}

func overload(r *metrics.Result, stage string) string {
	due, begun, _ := served(r, stage)
	n := len(due)
	if r.Scenario.Users > 0 || n < 20 {
		return ""
	}
	waits := make([]time.Duration, n)
	for i := range waits {
		waits[i] = begun[i] - due[i]
	}
	early, late := slices.Sorted(slices.Values(waits[:n/4])), slices.Sorted(slices.Values(waits[n-n/4:]))
	if late[len(late)/8] <= early[len(early)*3/4] { // waits that only vary are no queue
		return ""
	}
	slices.Sort(due)
	slices.Sort(begun)
	// The middle half, so that a few slow replies change nothing.
	offered, taken := due[3*n/4]-due[n/4], begun[3*n/4]-begun[n/4]
	if 2*taken < 3*offered || taken-offered < time.Second {
		return ""
	}
	rate := func(over time.Duration) string {
		return RequestsPerSec.Format(float64(3*n/4-n/4) / max(over, 1).Seconds())
	}
	return fmt.Sprintf("the server began replies at %s while requests came at %s, so a queue was growing and latency depends on how long the load lasts: lower the rate",
		rate(taken), rate(offered))
}

// served gives the times of the requests that succeeded, in one stage or in all.
func served(r *metrics.Result, stage string) (due, begun []time.Duration, latency []float64) {
	for i := range r.Requests {
		if q := &r.Requests[i]; q.Failure == nil && !q.Cancelled && (stage == "" || q.Stage == stage) {
			due, begun, latency = append(due, q.Due), append(begun, streamStart(q)), append(latency, float64(q.Done-q.Due))
		}
	}
	return due, begun, latency
}
