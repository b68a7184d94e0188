package measure

import (
	"fmt"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Noise is the lateness that even an idle machine shows now and then. Less casts no doubt on a verdict.
const Noise = 10 * time.Millisecond

// Health is how well the generator kept to its schedule.
type Health struct {
	// LongestLag is the worst send lag.
	LongestLag time.Duration
	// Delivered is the share of the declared load that was sent: achieved over offered rate
	// in an open loop, and in a closed one the share of users' time not lost to send lag.
	Delivered float64

	pauses metrics.Generator
}

// HealthOf reads the generator's health from r.
func HealthOf(r *metrics.Result) Health {
	h := Health{Delivered: 1, pauses: r.Generator}
	if r.Virtual || len(r.Requests) == 0 {
		return h
	}
	from, _ := Span(r)
	var lost, busy, lastReady, lastSent time.Duration
	for i := range r.Requests {
		q := &r.Requests[i]
		lag := q.SendLag()
		h.LongestLag = max(h.LongestLag, lag)
		lost, busy = lost+lag, busy+q.Done-q.Due
		lastReady, lastSent = max(lastReady, q.Sent-lag-from), max(lastSent, q.Sent-from)
	}
	// The mean is tested so that one hiccup in a short run does not count as a shortfall.
	switch behind := lost/time.Duration(len(r.Requests)) > Noise; {
	case behind && r.Scenario.Users > 0:
		h.Delivered = 1 - float64(lost)/float64(busy)
	case behind && lastSent-lastReady > 10*Noise:
		h.Delivered = float64(lastReady) / float64(lastSent)
	}
	return h
}

// Slow reports whether the generator was ever later than an idle machine would be.
func (h Health) Slow() bool { return h.LongestLag > Noise || h.pauses.LongestPause > Noise }

// Short reports whether the server was given clearly less load than declared.
func (h Health) Short() bool { return h.Delivered < 0.9 }

// String says what was slow, and what to do.
func (h Health) String() string {
	s := fmt.Sprintf("the generator, not the server, was slow (send lag up to %s, paused for up to %s",
		text.Duration(h.LongestLag), text.Duration(h.pauses.LongestPause))
	if h.Short() {
		s += fmt.Sprintf(", sent %.0f%% of the declared load", 100*h.Delivered)
	}
	return s + "): give it more CPU, lower the load or shard the run"
}

// Extremes returns r as it would be if the generator's lateness had only hurt it, and only helped it.
func Extremes(r *metrics.Result) (best, worst *metrics.Result) {
	b, w := *r, *r
	b.Requests, w.Requests = slices.Clone(r.Requests), slices.Clone(r.Requests)
	from, to := Span(r)
	// A closed loop loses throughput while it is paused. An open one keeps its schedule.
	var lostShare float64
	if r.Scenario.Users > 0 && to > from {
		lostShare = min(1, max(float64(r.Generator.Paused)/float64(to-from), 1-HealthOf(r).Delivered))
	}
	for i := range r.Requests {
		q := &b.Requests[i]
		begun := q.Done
		if q.Events > 0 {
			begun = q.First
		}
		early := min(q.SendLag()+q.Doubt, begun-q.Due)
		q.Due += early
		if q.Done > begun {
			q.Done = max(begun+time.Duration(q.OutputTokens), q.Done-q.Doubt) // TPOT stays above zero
		}
		q.Silence = max(0, q.Silence-q.Doubt)
		move(q, -early-time.Duration(lostShare*float64(r.Requests[i].Due-from)))

		// Reading late never shortens TTFT or E2E, but it bunches the tokens that were waiting.
		if q = &w.Requests[i]; q.Events > 0 {
			q.First = max(q.Sent, q.First-q.Doubt)
			q.Silence += q.Doubt
		}
	}
	b.Gaps, w.Gaps = shiftGaps(r.Gaps, -r.Generator.LongestPause), r.Gaps
	return &b, &w
}

func shiftGaps(all []metrics.Gaps, by time.Duration) []metrics.Gaps {
	all = slices.Clone(all)
	for i := range all {
		all[i].Buckets = slices.Clone(all[i].Buckets)
		for j := range all[i].Buckets {
			all[i].Buckets[j].Longest += by
		}
	}
	return all
}
