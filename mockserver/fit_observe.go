package mockserver

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	minFitReplies = 5
	// The search replays every token some hundreds of times.
	maxFitTokens = 5_000_000
)

// A timing is what was measured of one request.
type timing struct {
	sent, first, done, silence time.Duration
	words, tokens, events      int
	// next is the request that its user sent afterwards, or 0. led says that this is some request's next.
	next int
	led  bool
}

// observed is one run as a fit needs it.
type observed struct {
	name, load string
	requests   []timing // in order of sending
	gaps       []metrics.Gaps
	seen       timings
	// The most requests in flight, replies under way, and words that awaited a first token.
	inFlight, decoding, backlog int
}

func (o *observed) solo() bool { return o.inFlight == 1 }

func observe(results []*metrics.Result) ([]*observed, error) {
	var runs []*observed
	var tokens, solos int
	for i, r := range results {
		if r == nil {
			return nil, fmt.Errorf("result %d is nil: check the error that came with it", i+1)
		}
		name := fmt.Sprintf("result %d (%s)", i+1, text.Clean(r.Scenario.Load))
		if err := suitable(r); err != nil {
			return nil, fmt.Errorf("%s %w", name, err)
		}
		if first := results[0].Target.Model; r.Target.Model != first {
			return nil, fmt.Errorf("%s is of model %q and result 1 of %q: fit one twin for each", name, r.Target.Model, first)
		}
		run := newObserved(name, r)
		for _, q := range run.requests {
			tokens += min(q.tokens, maxFitTokens+1)
			if tokens > maxFitTokens {
				return nil, errors.New("the results hold over 5 million output tokens: some dozens of requests a run are enough")
			}
		}
		runs = append(runs, run)
		if run.solo() {
			solos++
		}
	}
	switch solos {
	case 0:
		return nil, errors.New("no result shows the server with one request at a time: add a run of Users(1)")
	case len(runs):
		return nil, errors.New("no result has requests that overlap, so nothing shows how load slows the server: add a run of several users")
	}
	return runs, nil
}

// suitable's errors follow the result's name.
func suitable(r *metrics.Result) error {
	if r.Incomplete != "" {
		return fmt.Errorf("was cut short (%s): measure it again", text.Clean(r.Incomplete))
	}
	var input, cached float64
	var paced int
	for i := range r.Requests {
		switch q := &r.Requests[i]; {
		case q.Failure != nil:
			return fmt.Errorf("has a failed request (%s): use a load that the server can carry, and add Faults to the twin afterwards", text.Clean(q.Failure.String()))
		case q.Cancelled:
			return errors.New("has cancelled requests: measure with no CancelShare")
		case q.Events == 0:
			return errors.New("has a reply that was not streamed, and so no token times: measure without NoStream")
		case q.Sent < 0 || q.First < q.Sent || q.Done < q.First || q.Done > forever:
			return fmt.Errorf("is damaged (the times of request %d are out of order): measure it again", q.ID)
		default:
			input, cached = input+float64(q.InputTokens), cached+float64(q.CachedTokens)
			if q.Events > 1 && q.OutputTokens-q.HiddenTokens > 1 {
				paced++
			}
		}
	}
	if paced < minFitReplies {
		return fmt.Errorf("has too few replies of two or more token events (%d, and %d are needed): raise Requests, or ask for longer replies", paced, minFitReplies)
	}
	if cached > input/2 {
		return fmt.Errorf("had %.0f%% of its prompts served from a cache, which hides the cost of prefill: use prompts that differ, such as those of fixtures.Varied", 100*cached/input)
	}
	return nil
}

func newObserved(name string, r *metrics.Result) *observed {
	o := &observed{name: name, load: text.Clean(r.Scenario.Load), gaps: r.Gaps}
	for _, q := range r.Requests {
		o.requests = append(o.requests, timing{
			sent: q.Sent, first: q.First, done: q.Done, silence: q.Silence,
			words:  min(max(cmp.Or(q.AskedInput, q.InputTokens), 1), maxFitTokens),
			tokens: max(q.OutputTokens-q.HiddenTokens, 1), events: q.Events,
		})
	}
	slices.SortStableFunc(o.requests, func(a, b timing) int {
		return cmp.Or(cmp.Compare(a.sent, b.sent), cmp.Compare(a.first, b.first))
	})
	if r.Scenario.Users > 0 {
		o.chain()
	}
	o.seen = timingsOf(o.requests)
	o.inFlight = o.peak(func(q timing) (from, to time.Duration, weight int) { return q.sent, q.done, 1 })
	o.decoding = o.peak(func(q timing) (from, to time.Duration, weight int) { return q.first, q.done, 1 })
	o.backlog = o.peak(func(q timing) (from, to time.Duration, weight int) { return q.sent, q.first, q.words })
	return o
}

// chain ties each request of a closed loop to the last reply that ended before it. Replayed at fixed
// times, such requests would pile up behind a guess that is only a little too slow.
func (o *observed) chain() {
	byEnd := make([]int, len(o.requests))
	for i := range byEnd {
		byEnd[i] = i
	}
	slices.SortStableFunc(byEnd, func(a, b int) int { return cmp.Compare(o.requests[a].done, o.requests[b].done) })
	var free []int
	for i := range o.requests {
		for len(byEnd) > 0 && byEnd[0] < i && o.requests[byEnd[0]].done <= o.requests[i].sent {
			free, byEnd = append(free, byEnd[0]), byEnd[1:]
		}
		if last := len(free) - 1; last >= 0 {
			o.requests[free[last]].next, o.requests[i].led, free = i, true, free[:last]
		}
	}
}

// peak is the highest total weight of the spans that cover one moment, and at least 1.
func (o *observed) peak(span func(timing) (from, to time.Duration, weight int)) int {
	type edge struct {
		at     time.Duration
		change int
	}
	var edges []edge
	for _, q := range o.requests {
		from, to, weight := span(q)
		edges = append(edges, edge{from, weight}, edge{to, -weight})
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.change, b.change)) })
	level, highest := 0, 1
	for _, e := range edges {
		level += e.change
		highest = max(highest, level)
	}
	return highest
}

// fromSolo reads off all that requests which ran alone can show.
func (f *fitter) fromSolo() guess {
	var alone []timing
	var gaps []metrics.Bucket
	for _, run := range f.runs {
		if run.solo() {
			alone = append(alone, run.requests...)
			for _, g := range run.gaps {
				gaps = append(gaps, g.Buckets...)
			}
		}
	}
	slices.SortStableFunc(alone, func(a, b timing) int { return cmp.Compare(a.words, b.words) })
	f.words = float64(alone[len(alone)/2].words)

	// Medians throughout, so that a hiccup of the machine moves nothing.
	var slopes, waits, bundles []float64
	for i, long := range alone[(len(alone)+1)/2:] {
		if short := alone[i]; float64(long.words) > 1.1*float64(short.words) {
			slopes = append(slopes, float64((long.first-long.sent)-(short.first-short.sent))/float64(long.words-short.words))
		}
	}
	var perWord float64
	f.sized = len(slopes) > len(alone)/4
	if f.sized {
		perWord = max(median(slopes), 0)
	}
	for _, q := range alone {
		waits = append(waits, float64(q.first-q.sent)+perWord*(f.words-float64(q.words)))
		if q.events > 1 {
			bundles = append(bundles, float64(q.tokens-1)/float64(q.events-1))
		}
	}
	bundle := max(math.Round(median(bundles)), 1)
	if bundle > 1 {
		f.fixed.TokensPerEvent = int(bundle)
	}
	// The gap before a bundle is a sum of draws, which is steadier than one.
	sigma := min(spread(gaps)*math.Sqrt(bundle), maxSigma)
	f.fixed.Jitter = math.Round(100*sigma) / 100

	wait := max(median(waits), 1)
	return guess{
		wait: wait, prefillShare: min(perWord*f.words/wait, 1),
		tpot: median(timingsOf(alone).tpot) / math.Exp(sigma*sigma/2), // from a mean gap to the median gap
	}
}

// spread is the sigma of the log-normal distribution that has the quartiles of the gaps.
func spread(gaps []metrics.Bucket) float64 {
	slices.SortFunc(gaps, func(a, b metrics.Bucket) int { return cmp.Compare(a.Longest, b.Longest) })
	var total int
	for _, b := range gaps {
		total += b.Count
	}
	quartile := func(k int) float64 {
		below := 0
		for _, b := range gaps {
			below += b.Count
			if 4*below >= k*total {
				return float64(b.Longest)
			}
		}
		return 0
	}
	const normalIQR = 1.349
	return logRatio(quartile(3), quartile(1)) / normalIQR
}
