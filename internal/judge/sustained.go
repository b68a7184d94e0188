package judge

import (
	"fmt"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Sustained judges whether a run shows that the server can keep up with its rate. Latency SLOs
// alone do not: a short run at any rate is one burst, which a queue absorbs.
func Sustained(r *metrics.Result) metrics.Verdict {
	n := len(r.Requests)
	due, done, took := make([]time.Duration, n), make([]time.Duration, n), make([]time.Duration, n)
	for i := range r.Requests {
		q := &r.Requests[i]
		due[i], done[i], took[i] = q.Due, q.Done, q.Done-q.Due
	}
	v := metrics.Verdict{Name: "Rate sustained", Got: "-", Want: ">= 90%"}
	if n < 10 {
		return unsure(v, "it needs 10 requests")
	}
	first := took[:n/10]
	for _, times := range [][]time.Duration{due, done, first} {
		slices.Sort(times)
	}
	if lasted, reply := due[n-1]-due[0], first[len(first)/2]; lasted < 2*reply {
		return unsure(v, fmt.Sprintf("the load lasted %s, under twice a reply's %s: set Scenario.Duration in place of Requests, or raise it",
			text.Duration(lasted), text.Duration(reply)))
	}
	// The ends are left out, where long and short replies spread the finishing times.
	middle := func(times []time.Duration) float64 { return float64(times[n-1-n/10] - times[n/10]) }
	share := min(1, middle(due)/max(1, middle(done)))
	if v.Status, v.Got = metrics.Pass, measure.Share.Format(share); share < 0.9 {
		v.Status, v.Detail = metrics.Fail, "replies ended more slowly than requests came, so a queue was growing"
	}
	return v
}
