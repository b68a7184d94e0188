package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamslo/streamslo/internal/atomicfile"
	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/shard"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Target is what a scenario runs against. Exactly one field is set.
type Target struct {
	Endpoint *Endpoint
	// Simulate builds a new endpoint in virtual time, and returns what run makes of it.
	Simulate func(ctx context.Context, run RunFunc) (*metrics.Result, error)
	// Err says why what the user gave is not a target.
	Err error
}

// A RunFunc makes one run on an endpoint.
type RunFunc func(context.Context, Endpoint, engine.Clock) (*metrics.Result, error)

// A fitFunc reports SLOs that no run could pass on this endpoint.
type fitFunc func(*Endpoint) error

func fitsAny(*Endpoint) error { return nil }

func fitsSLOs(s engine.Scenario, slos []judge.SLO) fitFunc {
	return func(e *Endpoint) error { return judge.Validate(slos, e.Setting(s)) }
}

// Setting is what SLOs are checked against before s runs on e.
func (e *Endpoint) Setting(s engine.Scenario) judge.Setting {
	return judge.Setting{Scenario: s.Describe(), Billing: e.billing(), API: e.Describe().API, Parts: s.Parts}
}

// A target is a Target that has been checked, with what its runs share.
type target struct {
	gate     *Gate
	fits     fitFunc
	simulate func(context.Context, RunFunc) (*metrics.Result, error)
	conn     *connection // nil if simulated
	ledgers  []*budget.Ledger
	// upstreamLedgers has one for each of the endpoint's Upstreams.
	upstreamLedgers []*budget.Ledger
	// canStillPass, if set, lets the first run give up. Later failures tell of the load, not of a wrong setting.
	canStillPass canPassFunc
	warmedUp     bool
	wordSizes    engine.WordSizes
}

var errCacheable = errors.New("go test would cache this live run, and later report ok without reaching the server: add -count=1")

// check reports, without sending anything, why s cannot be run on the targets. It is the only check before a run.
// It puts each live endpoint, and each Backend on the real clock, under the environment's budget.
func (g *Gate) check(s engine.Scenario, fits fitFunc, targets ...Target) error {
	if err := errors.Join(g.Env.Err, g.Env.shardErr, s.Validate()); err != nil {
		return err
	}
	for _, t := range targets {
		e := t.Endpoint
		if t.Err != nil {
			return t.Err
		} else if e == nil {
			continue
		}
		var budgetErr error
		if e.EnvBudget == nil && (e.live() || e.Backend != nil && !g.Virtual) {
			e.EnvBudget, budgetErr = g.Env.budget, g.Env.budgetErr
		}
		switch err := errors.Join(e.validate(), fits(e), budgetErr, g.checkMetered(e)); {
		case err != nil:
			return err
		case g.Virtual && (e.Live || e.liveUpstream() || !e.inMemory()):
			return errors.New("a real socket takes no time inside a synctest bubble: use an endpoint that Serve made there, or leave the bubble")
		case g.Cacheable && e.live():
			return errCacheable
		}
	}
	if err := atomicfile.CheckDir(g.Env.ReportDir); err != nil {
		return fmt.Errorf("reports cannot be written (%w): give a writable directory in PERFTEST_REPORT_DIR, or to streamslo run -o", err)
	}
	return nil
}

// open checks all the input, and only then locks and reaches the targets.
func (g *Gate) open(ctx context.Context, s engine.Scenario, fits fitFunc, targets ...Target) ([]*target, error) {
	if slices.ContainsFunc(targets, g.Sharded) {
		return nil, errors.Join(g.Env.Err, s.Validate(), shard.ErrOnlyRun)
	}
	if err := g.check(s, fits, targets...); err != nil {
		return nil, err
	}
	if !g.Command && slices.ContainsFunc(targets, func(t Target) bool { return t.Endpoint != nil && t.Endpoint.live() }) {
		g.Test.Rerun += " -count=1"
	}
	g.placeholder.dirs = slices.DeleteFunc([]string{g.Env.ReportDir, g.ArtifactDir}, func(dir string) bool { return dir == "" })
	g.placeholder.virtual = g.Virtual || targets[0].Simulate != nil
	if err := g.holdPlace(s); err != nil {
		return nil, err
	}
	return g.reach(ctx, fits, false, targets...)
}

// reach locks and connects to targets that have been checked.
func (g *Gate) reach(ctx context.Context, fits fitFunc, sharedLock bool, targets ...Target) ([]*target, error) {
	unlock, err := lockHosts(ctx, liveHosts(targets), sharedLock)
	if err != nil {
		return nil, err
	}
	g.cleanups = append(g.cleanups, unlock)
	reached := make([]*target, len(targets))
	for i, t := range targets {
		reached[i] = &target{gate: g, fits: fits, simulate: t.Simulate}
		if t.Endpoint == nil {
			continue
		}
		if reached[i].conn, err = connect(ctx, *t.Endpoint, engine.Clock{Virtual: g.Virtual}); err != nil {
			return nil, err
		}
		g.cleanups = append(g.cleanups, reached[i].conn.close)
	}
	return reached, nil
}

// run makes one run. The Result is nil if it was refused, and comes with an error if it was cut short.
func (t *target) run(ctx context.Context, s engine.Scenario, o runOptions) (r *metrics.Result, err error) {
	if err := t.gate.holdPlace(s); err != nil {
		return nil, err
	}
	if t.gate.placeholder.owed = true; t.gate.Starting != nil {
		t.gate.Starting(s)
	}
	o.canStillPass, t.canStillPass = t.canStillPass, nil
	if t.conn != nil {
		o.skipWarmup, t.warmedUp = t.warmedUp, true
		r, err = t.execute(ctx, t.conn, s, o)
	} else {
		r, err = t.simulate(ctx, func(ctx context.Context, e Endpoint, clock engine.Clock) (*metrics.Result, error) {
			t.gate.noteEndpoints(Target{Endpoint: &e})
			if err := errors.Join(e.validate(), t.fits(&e)); err != nil {
				return nil, err
			}
			conn, err := connect(ctx, e, clock)
			if err != nil {
				return nil, err
			}
			defer conn.close()
			return t.execute(ctx, conn, s, o)
		})
	}
	if log := t.gate.requestLog(); log != nil && r != nil {
		log.sumUp(r)
	}
	return r, err
}
