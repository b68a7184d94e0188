package gate

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/shard"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// runOptions say how one run differs from the others of a call.
type runOptions struct {
	// prompts, if nil, have the connection's next salt and no tag.
	prompts      *engine.Prompts
	skipWarmup   bool
	decider      *judge.Decider
	canStillPass canPassFunc
	share        *shard.Share
}

// execute runs the engine once, and folds what its observers saw into a Result.
func (t *target) execute(ctx context.Context, conn *connection, s engine.Scenario, o runOptions) (*metrics.Result, error) {
	defer conn.sender.CloseIdle()
	e := &conn.endpoint
	r := &metrics.Result{Scenario: t.gate.describe(s, e), Target: e.Describe(), Virtual: conn.clock.Virtual, StageSpans: s.Load.StageSpans()}
	plan := t.plan(conn, s, o)

	server := serverWatch{conn: conn, needed: t.gate.serverMetrics, stages: r.StageSpans}
	if err := server.check(); err != nil {
		return nil, err
	}
	if s.ExactSizes {
		if err := t.sizeExactly(ctx, conn, &plan); err != nil {
			return nil, err
		}
	}
	bill, err := t.openBill(conn, s)
	if err != nil {
		return nil, err
	}
	defer bill.close()
	progress := progress{every: t.gate.ProgressEvery, spent: func() metrics.Spend { return bill.spent(plan.Account) }}
	var run *engine.Run
	plan.BeforeStart = func(ctx context.Context) (start time.Time, err error) {
		if o.share != nil {
			if start, err = o.share.Start(ctx); err != nil {
				return start, engine.WithReason(metrics.IncompleteShards, err)
			}
		}
		bill.startMeasuring(ctx, plan.Scenario)
		server.start(ctx)
		if !r.Virtual {
			progress.start(t.gate.Progress, s, run.InFlight)
		}
		return start, nil
	}
	plan.OnStart = func(zero time.Time) { server.sampleFrom(ctx, zero) }
	run = engine.New(plan, conn.sender)

	recorder, warner := new(recorder), &warner{command: t.gate.Command}
	earlyStop := &earlyStop{decider: o.decider}
	giveUp := &giveUp{canStillPass: o.canStillPass, about: *r}
	giveUp.about.Test = t.gate.Test
	observers := []engine.Observer{recorder, warner, earlyStop, giveUp, bill, &progress}
	cache := new(cacheWatch)
	if o.prompts == nil { // otherwise another run, or another shard, is meant to have filled the cache
		observers = append(observers, cache)
	}
	sizes := new(sizeWatch)
	if s.ExactSizes {
		observers = append(observers, sizes)
	}
	if log := t.gate.requestLog(); log != nil && !r.Virtual {
		observers = append(observers, log)
	}
	endScene := e.Scene.Begin()
	summary := run.Execute(ctx, observers...)
	progress.stop()
	bill.settle(ctx, s)
	mocks, refused := endScene()

	r.Started = summary.Started
	recorder.fill(r)
	summary.Pauses.Attribute(r)
	server.finish(ctx, r)
	r.Spend = plan.Account.Spent()
	if engine.ReasonOf(summary.Err) == metrics.IncompleteBadInput && r.Spend.Requests == 0 {
		return nil, summary.Err
	}
	bill.fill(r, plan.Account, mocks)
	r.Scenario.Workload = workloadDigest(r)
	measure.Warn(r, conn.warnings...)
	if refused != "" {
		measure.Warn(r, measure.Warningf(metrics.WarningUnreachable,
			"a connection to %s was refused: only endpoints from Serve, and hosts given to Intercept, can be reached", conn.redact(refused)))
	}
	warner.warn(r, conn, s)
	cache.warn(r)
	sizes.warn(r)
	earlyStop.finish(r, s)
	if h := measure.HealthOf(r); h.UnderDelivered() {
		measure.Warn(r, metrics.Warning{Kind: metrics.WarningSlowGenerator, Text: h.Doubt()})
	}
	_, _, overBudget := bill.state()
	err = cmp.Or(summary.Err, overBudget, giveUp.err(r, s), context.Cause(ctx))
	if err != nil {
		r.Incomplete, r.IncompleteReason = conn.redact(err.Error()), engine.ReasonOf(err)
	} else if o.share == nil {
		measure.Warn(r, loadWarnings(r, s)...)
	}
	return r, err
}

func (t *target) plan(conn *connection, s engine.Scenario, o runOptions) engine.Plan {
	e := &conn.endpoint
	if t.ledgers == nil {
		t.ledgers = []*budget.Ledger{{Name: "Endpoint.Budget", Limit: e.Budget}, e.EnvBudget}
	}
	plan := engine.Plan{
		Scenario: s, Clock: conn.clock, CountTokens: e.CountTokens, Redact: conn.redact,
		Account: budget.Open(e.Price, s.RequestTimeout(), t.ledgers...),
	}
	if len(e.upstreams()) > 0 {
		plan.Account = budget.Open(metrics.Price{}, 0) // the meters keep the budgets
	}
	if conn.noModel != nil {
		s.Workload = conn.withModels(s.Workload)
		plan.Scenario = s
	}
	if o.prompts != nil {
		plan.Prompts = *o.prompts
	} else {
		plan.Prompts.Salt = conn.nextSalt(s.Seed)
	}
	if o.share != nil {
		plan.Shard, plan.Shards = t.gate.Env.Shard.Index, t.gate.Env.Shard.Count
	}
	if o.skipWarmup {
		plan.Scenario.Warmup = 0
	}
	if s.StopWhenDecided {
		plan.Scenario.Workload = withoutConversations(s.Workload)
	}
	return plan
}

// A recorder is the observer that keeps the measured requests.
type recorder struct {
	mu       sync.Mutex
	requests measure.Recorder
}

func (rec *recorder) Observe(f *engine.Finished) bool {
	if !f.Warmup {
		rec.mu.Lock()
		defer rec.mu.Unlock()
		rec.requests.Add(f.Request, f.Reply.Tokens)
	}
	return false
}

// shortMessage is how many bytes are kept of a failure's message, after the first of its kind. A request then fits in 512.
const shortMessage = 140

func (rec *recorder) fill(r *metrics.Result) {
	rec.requests.Fill(r)
	seen := map[metrics.Failure]bool{}
	for i := range r.Requests {
		if f := r.Requests[i].Failure; f != nil {
			kind := metrics.Failure{Kind: f.Kind, Status: f.Status}
			if seen[kind] {
				f.Message = text.Cut(f.Message, shortMessage)
			}
			seen[kind] = true
		}
	}
}
