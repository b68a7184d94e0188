package measure

import (
	"fmt"
	"time"

	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Noise is the lateness that even an idle machine shows now and then. Less casts no doubt on a verdict.
const Noise = 10 * time.Millisecond

// hiccup is the delay that a busy machine may put on a short run once. It is no shortfall of load,
// though it can still cast doubt on a verdict that is close.
const hiccup = 250 * time.Millisecond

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
	switch users := min(r.Scenario.Users, len(r.Requests)); {
	case lost/time.Duration(len(r.Requests)) <= Noise:
	case users > 0 && lost/time.Duration(users) > hiccup:
		h.Delivered = 1 - float64(lost)/float64(busy)
	case users == 0 && lastSent-lastReady > hiccup:
		h.Delivered = float64(lastReady) / float64(lastSent)
	}
	return h
}

// Slow reports whether the generator was ever later than an idle machine would be.
func (h Health) Slow() bool { return h.LongestLag > Noise || h.pauses.LongestPause > Noise }

// UnderDelivered reports whether the server was given clearly less load than declared.
func (h Health) UnderDelivered() bool { return h.Delivered < 0.9 }

// Doubt says why a verdict was withheld, and what to do.
func (h Health) Doubt() string {
	return h.String() + ", which could change the outcome: give it more CPU, lower the load or shard the run"
}

// String says how late the generator was.
func (h Health) String() string {
	s := fmt.Sprintf("the load generator ran late (send lag up to %s, paused for up to %s",
		text.Duration(h.LongestLag), text.Duration(h.pauses.LongestPause))
	if h.UnderDelivered() {
		s += fmt.Sprintf(", sent %.0f%% of the declared load", 100*h.Delivered)
	}
	return s + ")"
}
