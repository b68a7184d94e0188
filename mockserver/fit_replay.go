package mockserver

import (
	"math"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/seed"
)

// replay returns the times that the run would have had on a mock. It drives the mock's own engine
// from event to event, with no clock and no HTTP, so a fit cannot disagree with the server it configures.
func (o *observed) replay(c Config) timings {
	e := &engine{config: &c, ordered: true}
	epoch := time.Unix(0, 0)
	jobs, got := make([]job, len(o.requests)), slices.Clone(o.requests)

	send := func(i int, at time.Duration) {
		j, q := &jobs[i], &got[i]
		j.hash, j.key, j.left = uint64(i), seed.Mix(uint64(i)), true
		j.due.job, j.arrived, j.input, j.length = j, epoch.Add(at), q.words, q.tokens
		q.sent, q.silence = at, 0
		e.agenda.set(&j.due, jobArrives, j.arrived)
	}
	token := func(j *job, n int, at time.Time) {
		q, now := &got[j.hash], at.Sub(epoch)
		if n == 1 {
			q.first = now
		} else {
			q.silence = max(q.silence, now-q.done)
		}
		q.done = now
		if n == q.tokens && q.next > 0 {
			send(q.next, now+o.requests[q.next].sent-o.requests[j.hash].done)
		}
	}
	for i, q := range o.requests {
		if !q.led {
			send(i, q.sent)
		}
	}

	var advancing []*job
	for len(e.agenda) > 0 {
		next := e.agenda[0]
		kind, j, at := next.kind, next.job, next.at
		e.agenda.remove(next)
		advancing = advancing[:0]
		switch kind {
		case tokenDue:
			advancing = append(advancing, j)
		case stepEnds:
			advancing = append(append(advancing, e.batch.decoding[:e.batch.decodes]...), e.batch.prefilling[:e.batch.prefills]...)
		case prefillEnds:
			p := j.pace(&c)
			for n := 1; n <= j.length; n++ {
				token(j, n, p.at(n))
			}
		}
		e.handle(kind, j, at)
		for _, j := range advancing {
			token(j, int(j.made.Load()), at)
		}
	}
	return timingsOf(got)
}

// timings are a run's distributions, sorted, in nanoseconds. The TTFTs of short prompts and of long ones
// are sorted apart, or a spread that comes of jitter could be taken for prefill.
type timings struct {
	ttft, tpot, stall []float64
	window            float64
}

func timingsOf(requests []timing) timings {
	var t timings
	var words, short, long []float64
	for _, q := range requests {
		words = append(words, float64(q.words))
	}
	typical := median(words)
	for _, q := range requests {
		if wait := float64(q.first - q.sent); float64(q.words) < typical {
			short = append(short, wait)
		} else {
			long = append(long, wait)
		}
		if q.tokens > 1 && q.events > 1 {
			t.tpot = append(t.tpot, float64(q.done-q.first)/float64(q.tokens-1))
			t.stall = append(t.stall, float64(q.silence))
		}
		t.window = max(t.window, float64(q.done-requests[0].sent))
	}
	slices.Sort(short)
	slices.Sort(long)
	t.ttft = append(short, long...)
	slices.Sort(t.tpot)
	slices.Sort(t.stall)
	return t
}

// distance is about the mean relative error between two sets of timings of one run. It compares rank
// with rank, not request with request: a small change in timing reorders a queue without changing its length.
func (t timings) distance(u timings, stalls bool) float64 {
	apart := func(a, b []float64) (mean float64) {
		for i := range a {
			mean += logRatio(a[i], b[i]) / float64(len(a))
		}
		return mean
	}
	d := apart(t.ttft, u.ttft) + apart(t.tpot, u.tpot) + logRatio(t.window, u.window)
	if stalls {
		d += apart(t.stall, u.stall) / 4 // they show the chunk size, but are the noisiest
	}
	return d / 3
}

// logRatio is how far apart two times are. A microsecond is added to each, so that zero is a time too.
func logRatio(a, b float64) float64 { return math.Abs(math.Log((a + 1000) / (b + 1000))) }

// median needs at least one value.
func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
