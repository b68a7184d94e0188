package load

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// buildAhead is how many requests are made before they are due, so that making them is not send lag.
const buildAhead = 32

// An arrival starts a conversation whose requests have the IDs from id on.
type arrival struct {
	Conversation
	id        int
	due, skew time.Duration
}

func (p Plan) cap() int {
	if p.Shape.Cap == 0 {
		return DefaultCap
	}
	return max(1, p.share(p.Shape.Cap))
}

// arrivals yields this shard's arrivals. It opens the others' too: their turns take up IDs.
func (p Plan) arrivals(ctx context.Context) iter.Seq[arrival] {
	return func(yield func(arrival) bool) {
		index, id, last := 0, 0, time.Duration(-1)
		for due := range p.Shape.Arrivals(p.Seed) {
			if p.ended(id, due) || ctx.Err() != nil {
				return
			}
			a := arrival{Conversation: p.Open(index), id: id, due: due}
			if a.Conversation == nil {
				return
			}
			if p.Virtual { // arrivals at one instant go a nanosecond apart, in order
				last = max(due, last+1)
				a.skew = last - due
			}
			id += a.Turns()
			if p.owns(index) && !yield(a) {
				return
			}
			index++
		}
	}
}

func (p Plan) runOpen(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()

	queue, primed := make(chan arrival, buildAhead), make(chan struct{})
	running.Go(func() {
		prime := sync.OnceFunc(func() { close(primed) })
		defer prime()
		defer close(queue)
		for a := range p.arrivals(ctx) {
			if len(queue) == cap(queue) {
				prime()
			}
			select {
			case queue <- a:
			case <-ctx.Done():
			}
		}
	})
	<-primed
	zero := p.Begin()

	// One goroutine waits for slots, in order, so a backlog costs no memory.
	slots := make(chan struct{}, p.cap())
	var unblocked time.Time
	for a := range queue {
		epoch := zero.Add(a.skew)
		waited, ok := p.admit(ctx, slots, a.id, epoch.Add(a.due))
		if !ok {
			return
		}
		if waited {
			unblocked = time.Now()
		}
		q := metrics.Request{ID: a.id, Stage: p.Shape.StageAt(a.due), Due: a.due}
		if unblocked.After(epoch.Add(a.due)) {
			q.CapWait = unblocked.Sub(epoch) - a.due
		}
		running.Go(func() { p.converse(ctx, a, q, epoch, slots) })
	}
}

// admit waits for request id's moment and then for a slot, unless ctx ends.
func (p Plan) admit(ctx context.Context, slots chan struct{}, id int, due time.Time) (waited, ok bool) {
	if !p.await(ctx, id, due) {
		return false, false
	}
	select {
	case slots <- struct{}{}:
		return false, true
	default:
	}
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
	}
	return true, p.await(ctx, id, due) // several slots may have come free at once
}

// converse sends c's turns. It starts with a slot in hand.
func (p Plan) converse(ctx context.Context, c Conversation, q metrics.Request, epoch time.Time, slots chan struct{}) {
	for {
		ok := c.Send(q, epoch)
		<-slots
		due := time.Since(epoch) + p.Shape.Think(p.Seed, q.ID)
		q = metrics.Request{ID: q.ID + 1, Turn: q.Turn + 1, Stage: p.Shape.StageAt(due), Due: due}
		if !ok || q.Turn >= c.Turns() || p.ended(q.ID, due) || due >= cmp.Or(p.Shape.span(), MaxSpan) || !c.Prepare() {
			return
		}
		waited, ok := p.admit(ctx, slots, q.ID, epoch.Add(due))
		if !ok {
			return
		}
		if waited {
			q.CapWait = time.Since(epoch) - due
		}
	}
}
