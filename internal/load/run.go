package load

import (
	"context"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Conversation is one or more requests, each sent after the reply to the one before.
type Conversation interface {
	// Turns is how many requests it has.
	Turns() int
	// Send sends the prepared request and records it. q says where it is in the schedule, in
	// times since epoch. It returns false if the conversation cannot go on.
	Send(q metrics.Request, epoch time.Time) bool
	// Prepare builds the next turn, or returns false.
	Prepare() bool
}

// A Plan is a valid load, and the means to send it.
type Plan struct {
	Shape    Shape
	Requests int
	Duration time.Duration
	Seed     uint64
	// Shard, of Shards, is the share to send: users or arrivals whose number leaves that remainder.
	Shard, Shards int

	// Open returns conversation index with its first turn prepared, or nil after stopping the run.
	Open func(index int) Conversation
	// Begin is called once the first requests are prepared, and returns the run's time zero.
	Begin func() time.Time
	// Virtual says that the clock is simulated. WaitTurn, if set, then holds request id back
	// until all else at this instant has happened, so that the order is always the same.
	Virtual  bool
	WaitTurn func(id int)
}

// Run sends the plan's requests and waits for their replies. It issues no more once ctx ends.
func (p Plan) Run(ctx context.Context) error {
	if p.Shape.Closed() {
		return p.runClosed(ctx)
	}
	p.runOpen(ctx)
	return nil
}

func (p Plan) owns(n int) bool { return p.Shards <= 1 || n%p.Shards == p.Shard }

// share is this shard's part of n things dealt out in turn.
func (p Plan) share(n int) int {
	shards := max(1, p.Shards)
	return (n + shards - 1 - p.Shard) / shards
}

// ended reports whether a request with this number and due time is past a stop condition.
func (p Plan) ended(id int, due time.Duration) bool {
	return p.Requests > 0 && id >= p.Requests || p.Duration > 0 && due >= p.Duration
}

// Connections is how many connections the start of the run will use.
func (p Plan) Connections() int {
	n := 0
	if p.Shape.Closed() {
		for u := range int(p.Shape.Peak()) {
			if due, ok := p.Shape.NextActive(u, 0); ok && due < time.Second && p.owns(u) && !p.ended(u, due) {
				n++
			}
		}
		return n
	}
	for due := range p.Shape.Arrivals(p.Seed) {
		if due >= time.Second/2 || p.ended(n, due) || n >= 1000 {
			break
		}
		n++
	}
	return min(p.share(n), p.cap())
}

// await waits for request id's moment, and reports whether ctx is still live.
// The deadline is absolute, because relative sleeps drift.
func (p Plan) await(ctx context.Context, id int, t time.Time) bool {
	if d := time.Until(t); d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	if p.WaitTurn != nil {
		p.WaitTurn(id)
	}
	return ctx.Err() == nil
}
