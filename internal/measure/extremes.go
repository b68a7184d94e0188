package measure

import (
	"cmp"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	// Late arrivals come in a burst. A server that is 90% busy needs this many times their lateness to clear it.
	backlogLasts = 9
)

// BestCase returns r as it would be without the generator's delay, if that delay only hurt the server's figures.
func BestCase(r *metrics.Result) *metrics.Result { return corrected(r, bestRequests(r), -1) }

// WorstCase is [BestCase] if the delay only helped them.
func WorstCase(r *metrics.Result) *metrics.Result { return corrected(r, worstRequests(r), 1) }

func corrected(r *metrics.Result, requests []metrics.Request, sign time.Duration) *metrics.Result {
	c := *r
	c.Requests, c.Gaps = requests, nil
	disturbed := disturbances(r)
	for _, g := range r.Gaps {
		c.Gaps = append(c.Gaps, disturbed[[2]string{g.Part, g.Stage}].shift(g, sign))
	}
	return &c
}

// TimedOutLate reports whether q timed out after the generator had used up a tenth or more of its time.
func TimedOutLate(r *metrics.Result, q *metrics.Request) bool {
	return q.Failure != nil && q.Failure.Kind == metrics.FailureTimeout && !r.Virtual &&
		q.SendLag()+q.Doubt > max(Noise, (q.Done-q.Due)/10) && max(q.SendLag(), r.Generator.LongestPause) > Noise
}

func bestRequests(r *metrics.Result) []metrics.Request {
	all := slices.Clone(r.Requests)
	from, to := Span(r)
	// A closed loop loses throughput while it is paused. An open one keeps its schedule.
	var lostShare float64
	if r.Scenario.Users > 0 && to > from {
		lostShare = min(1, max(float64(r.Generator.Paused)/float64(to-from), 1-HealthOf(r).Delivered))
	}
	backlog := backlogs(r)
	for i := range all {
		q := &all[i]
		due := q.Due
		if TimedOutLate(r, q) {
			succeed(q)
		}
		begun := q.Done
		if q.Events > 0 {
			begun = q.First
		}
		early := min(backlog[i]+q.Doubt, begun-q.Due)
		q.Due += early
		if q.Done > begun {
			q.Done = max(begun+time.Duration(q.OutputTokens), q.Done-q.Doubt) // TPOT stays above zero
		}
		q.Silence = max(0, q.Silence-q.Doubt)
		move(q, -early-time.Duration(lostShare*float64(due-from)))
	}
	return all
}

// succeed makes q a whole reply that took next to no time.
func succeed(q *metrics.Request) {
	n := max(q.AskedOutput, q.Events, 2)
	q.Failure, q.Answered, q.Silence = nil, true, 0
	q.InputTokens, q.OutputTokens, q.HiddenTokens, q.Events = q.AskedInput, n, 0, n
	q.First, q.FirstAnswer, q.Done = q.Due, q.Due, q.Due+time.Duration(n)
}

// backlogs gives each request's send lag or, if that is more, its wait behind others that were sent late.
func backlogs(r *metrics.Result) []time.Duration {
	order, waits := make([]int, len(r.Requests)), make([]time.Duration, len(r.Requests))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(r.Requests[a].Sent, r.Requests[b].Sent) })
	var cleared time.Duration
	for _, i := range order {
		q := &r.Requests[i]
		cleared = max(cleared, q.Sent+backlogLasts*q.SendLag())
		waits[i] = (cleared - q.Sent) / backlogLasts
	}
	return waits
}

func worstRequests(r *metrics.Result) []metrics.Request {
	all := slices.Clone(r.Requests)
	for i := range all {
		q := &all[i]
		// Reading late never shortens TTFT or E2E, but it bunches the tokens that were waiting.
		if q.Events > 0 {
			q.First = max(q.Sent, q.First-q.Doubt)
			q.Silence += q.Doubt
		}
		if r.Scenario.Users == 0 {
			continue
		}
		// A user that saw its last reply end late might have spent that time in the server's queue.
		before, found := slices.BinarySearchFunc(all, q.ID-r.Scenario.Users, func(q metrics.Request, id int) int { return cmp.Compare(q.ID, id) })
		q.Due -= r.Requests[i].First - q.First // so that its TTFT is no less than was seen
		if found {
			q.Due -= all[before].Doubt
		}
	}
	return all
}

// A disturbance is what pauses may have done to the gaps of one part and stage.
type disturbance struct {
	gaps        int           // how many had an end in a pause, estimated on the high side
	each, total time.Duration // the most by which one, and their sum, may be wrong
}

func disturbances(r *metrics.Result) map[[2]string]disturbance {
	all := map[[2]string]disturbance{}
	for i := range r.Requests {
		q := &r.Requests[i]
		if q.Doubt == 0 || q.Failure != nil || q.Events < 2 {
			continue
		}
		paused := q.Doubt
		if q.Doubt > load.Wakeups*r.Generator.LongestPause { // the doubt is at its cap, so it may have met every pause
			paused += r.Generator.Paused
		}
		share := 2 * float64(paused) / float64(max(1, q.Done-q.First)) // the start of a pause is not seen
		key, gaps := [2]string{q.Part, q.Stage}, int(min(float64(q.Events-1), 2+share*float64(q.Events)))
		d := all[key]
		all[key] = disturbance{d.gaps + gaps, max(d.each, q.Doubt), d.total + q.Doubt}
	}
	return all
}

// shift moves g as far as it can go, down for a sign of -1 and up for 1.
// No percentile moves by more than d.each, or by more than d.gaps ranks.
func (d disturbance) shift(g metrics.Gaps, sign time.Duration) metrics.Gaps {
	if d.gaps == 0 {
		return g
	}
	from := slices.Clone(g.Buckets)
	if sign < 0 {
		slices.Reverse(from)
	}
	var shifted Sketch
	ahead, skip := from, d.gaps // the gap that is d.gaps ranks on is number skip of ahead
	for _, b := range from {
		for left := b.Count; left > 0; {
			for len(ahead) > 0 && skip >= ahead[0].Count {
				ahead, skip = ahead[1:], skip-ahead[0].Count
			}
			change, count := d.each, left
			if len(ahead) > 0 {
				change, count = min(change, (ahead[0].Longest-b.Longest).Abs()), min(left, ahead[0].Count-skip)
			}
			shifted.put(b.Longest+sign*change, count)
			left, skip = left-count, skip+count
		}
	}
	shifted.total = max(0, g.Total+sign*d.total)
	return shifted.Gaps(g.Part, g.Stage)
}
