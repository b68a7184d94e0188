package perftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Measure runs a scenario and returns what it measured, with no test and no SLOs.
// Requests that fail are in the Result, and are not an error.
//
// For bad input it returns only an error. If ctx ends or the budget runs out, it returns
// both an error and what it has, marked as Incomplete. Nothing that it started outlives it.
func Measure(ctx context.Context, e Endpoint, s Scenario) (*Result, error) {
	if err := errors.Join(s.validate(), unsharded(e), e.underEnvBudget()); err != nil {
		return nil, err
	}
	if err := e.ready(); err != nil {
		return nil, err
	}
	unlock, err := lockLive(ctx, false, e)
	if err != nil {
		return nil, err
	}
	defer unlock()
	l, err := connect(ctx, e)
	if err != nil {
		return nil, err
	}
	defer l.close()
	return l.run(ctx, s, pass{ledger: e.Budget.ledger()})
}

// A pass is how one run differs from the others of a call.
type pass struct {
	simulation
	ledger *budget.Ledger
	// salt, if set, replaces the link's own.
	salt *uint64
	// tag starts every prompt, to keep the pass out of other passes' prefix cache.
	// With tagAll false, it starts only those that have no declared size, and so ignore the salt.
	tag    string
	tagAll bool
	// firstIndex is added to the index of each conversation.
	firstIndex int
	// warm says that an earlier pass has done the warm-up.
	warm    bool
	decider *judge.Decider
	watcher *watcher
	// allows, if set, is asked whether to go on when the first requests have all failed.
	allows allowsFunc

	// shard, of shards, is the share of the schedule to send.
	shard, shards int
	// meet, if set, is called after the warm-up, and returns when measuring is to start.
	meet func(context.Context) (time.Time, error)
}

// A runner is one run in progress.
type runner struct {
	*link
	pass
	scenario Scenario
	textSalt uint64
	account  *budget.Account

	// When inFlight ends, requests are cut off. When issuing ends, only no more are sent.
	inFlight, issuing context.Context
	abort, stop       context.CancelCauseFunc
	sending           atomic.Int64

	mu       sync.Mutex
	recorder measure.Recorder
	notes    notes
	opening  opening
	// cut is the first reason why the run is incomplete, and refused says that it is bad input.
	cut              error
	refused, decided bool
}

func (l *link) run(ctx context.Context, s Scenario, p pass) (*Result, error) {
	rn := &runner{link: l, pass: p, scenario: s, account: budget.Open(l.Price, s.timeout(), p.ledger, l.shared)}
	if p.salt != nil {
		rn.textSalt = *p.salt
	} else {
		rn.textSalt = l.salt(s.Seed)
	}
	rn.inFlight, rn.abort = context.WithCancelCause(ctx)
	defer rn.abort(nil)
	rn.issuing, rn.stop = context.WithCancelCause(rn.inFlight)
	defer rn.stop(nil)
	if l.client != nil {
		defer l.client.CloseIdle()
	}

	r := &Result{Scenario: s.describe(), Target: l.describe(), Virtual: l.virtual}
	if s.Warmup > 0 && !p.warm {
		rn.warmUp()
	}
	rn.measure(r)

	r.Spend = rn.account.Spent()
	if rn.refused && r.Spend.Requests == 0 {
		return nil, rn.cut
	}
	r.Scenario.Workload = digest(r)
	r.Warnings = append(r.Warnings, rn.warnings(r)...)
	r.StoppedEarly = rn.decided && len(r.Requests) < s.Requests
	if s.requests() == 0 || len(r.Requests) < s.requests() {
		rn.cut = cmp.Or(rn.cut, rn.opening.hopeless)
	}
	if err := cmp.Or(rn.cut, context.Cause(ctx)); err != nil {
		r.Incomplete = l.safe(err.Error())
		return r, err
	}
	return r, nil
}

func (rn *runner) plan(shape load.Shape, warmup bool) load.Plan {
	return load.Plan{
		Shape: shape, Seed: rn.scenario.Seed, Shard: rn.shard, Shards: rn.shards,
		Virtual: rn.virtual, Settle: rn.settle, Begin: time.Now,
		Open: func(index int) load.Conversation { return rn.open(index, warmup) },
	}
}

func (rn *runner) warmUp() {
	plan := rn.plan(Users(rn.scenario.warmupUsers()).shape, true)
	plan.Requests = rn.scenario.Warmup
	rn.halt(plan.Run(rn.issuing))
}

func (rn *runner) measure(r *Result) {
	s := rn.scenario
	plan := rn.plan(s.Load.shape, false)
	plan.Requests, plan.Duration = s.Requests, s.Duration

	var atEnd []func(*Result)
	plan.Begin = func() time.Time {
		zero := rn.begin(plan, &atEnd)
		r.Started = zero.Round(0).UTC()
		return zero
	}
	rn.halt(plan.Run(rn.issuing))

	rn.recorder.Fill(r)
	shortenMessages(r)
	for i := len(atEnd) - 1; i >= 0; i-- {
		atEnd[i](r)
	}
}

// begin does all that must be out of the way before the clock starts, and returns time zero.
func (rn *runner) begin(plan load.Plan, atEnd *[]func(*Result)) time.Time {
	var agreed time.Time
	if rn.meet != nil && rn.issuing.Err() == nil {
		var err error
		agreed, err = rn.meet(rn.issuing)
		rn.halt(err)
	}
	if rn.issuing.Err() != nil {
		return time.Now()
	}
	*atEnd = append(*atEnd, rn.watchServer(rn.inFlight))
	if rn.virtual {
		return time.Now()
	}
	connections := plan.Connections()
	if rn.client != nil && plan.Shape.Cold {
		rn.client.CloseIdle()
	} else if rn.client != nil {
		rn.client.Preconnect(rn.issuing, connections)
	}
	// A little ahead, so that waking the users is not send lag.
	zero := time.Now().Add(time.Millisecond + time.Duration(connections)*5*time.Microsecond)
	if !agreed.IsZero() {
		zero = zero.Add(agreed.Round(0).Sub(zero)) // keeps the monotonic reading
	}
	*atEnd = append(*atEnd, rn.watcher.start(rn), load.WatchPauses(zero))
	return zero
}

// halt issues no more requests, and marks the run as incomplete. A nil error does nothing.
func (rn *runner) halt(err error) {
	if err == nil {
		return
	}
	rn.mu.Lock()
	defer rn.mu.Unlock()
	if rn.cut == nil && rn.inFlight.Err() == nil {
		rn.cut = err
	}
	rn.stop(err)
}

// refuse halts the run for a mistake in its input.
func (rn *runner) refuse(err error) {
	rn.halt(fmt.Errorf("Scenario.Workload: %w", err))
	rn.mu.Lock()
	defer rn.mu.Unlock()
	rn.refused = rn.cut != nil
}

// record files a finished request.
func (rn *runner) record(q *metrics.Request, arrivals []time.Duration, sized, stayed bool) {
	rn.mu.Lock()
	rn.notes.add(q, sized, stayed)
	rn.recorder.Add(q, arrivals)
	if rn.decider != nil && !rn.decided && rn.decider.Add(q) {
		rn.decided = true
		rn.stop(nil)
	}
	rn.mu.Unlock()
	if !rn.virtual {
		rn.watcher.finished(q)
	}
}
