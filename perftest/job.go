package perftest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/callsite"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A job is one call of Run, Bench, Compare, Sweep or Capacity: what its runs share.
type job struct {
	t    testing.TB
	ctx  context.Context
	test metrics.Test
	// update and logRequests come from the environment, and envErr is what was wrong there.
	update, logRequests bool
	envErr              error
	sharding            sharding
	cleanups            []func()
	allows              allowsFunc
}

var errNearTimeout = errors.New("go test's -timeout was about to expire: raise it, or send less")

// newJob starts a call. Close it after use.
func newJob(t testing.TB) *job {
	j := &job{t: t, ctx: t.Context(), test: callsite.Of(t)}
	if inner := underlyingT(t); inner != nil && !bubble.Inside() {
		if deadline, ok := inner.Deadline(); ok {
			// Past the deadline the binary panics, and the figures are lost.
			margin := min(max(time.Until(deadline)/10, time.Second), 20*time.Second, time.Until(deadline)/2)
			var cancel func()
			j.ctx, cancel = context.WithDeadlineCause(j.ctx, deadline.Add(-margin), errNearTimeout)
			j.cleanups = append(j.cleanups, cancel)
		}
	}
	var env environment
	j.update = env.flag("PERFTEST_UPDATE")
	if log := env.text("PERFTEST_LOG"); log != "" {
		if j.logRequests = log == "requests"; !j.logRequests {
			env.fail(`PERFTEST_LOG is %q: give "requests", or unset it`, log)
		}
	}
	j.sharding = env.sharding()
	j.envErr = env.err
	return j
}

func (j *job) close() {
	for i := len(j.cleanups) - 1; i >= 0; i-- {
		j.cleanups[i]()
	}
}

// A side is a target within a job.
type side struct {
	job *job
	// check reports SLOs that do not fit an endpoint.
	check  func(Endpoint) error
	sim    Simulated
	link   *link // nil if simulated
	ledger *budget.Ledger
	warm   bool
	ran    bool
}

// fits returns a side's check for these SLOs.
func fits(s Scenario, slos []SLO) func(Endpoint) error {
	return func(e Endpoint) error { return judge.Validate(slos, s.describe(), e.Price) }
}

// open checks all the input, and only then locks and reaches the targets.
func (j *job) open(s Scenario, check func(Endpoint) error, targets ...Target) ([]*side, error) {
	if err := errors.Join(j.envErr, s.validate(), j.sharding.permits(targets...)); err != nil {
		return nil, err
	}
	sides := make([]*side, len(targets))
	endpoints := make([]Endpoint, len(targets))
	var direct []int // the targets that are not simulated
	for i, target := range targets {
		sides[i] = &side{job: j, check: check}
		switch target := byValue(target).(type) {
		case Simulated:
			sides[i].sim = target
		case Endpoint:
			if err := errors.Join(target.validate(), check(target), target.underEnvBudget()); err != nil {
				return nil, err
			}
			if err := target.ready(); err != nil {
				return nil, err
			}
			endpoints[i], direct = target, append(direct, i)
		default:
			return nil, fmt.Errorf("the target is %T: give an Endpoint or a Simulated", target)
		}
	}

	if slices.ContainsFunc(endpoints, Endpoint.live) && !j.sharding.agreed {
		j.test.Rerun += " -count=1"
	}
	unlock, err := lockLive(j.ctx, j.sharding.agreed, endpoints...)
	if err != nil {
		return nil, err
	}
	j.cleanups = append(j.cleanups, unlock)
	for _, i := range direct {
		l, err := connect(j.ctx, endpoints[i])
		if err != nil {
			return nil, err
		}
		j.cleanups = append(j.cleanups, l.close)
		sides[i].link, sides[i].ledger = l, l.Budget.ledger()
	}
	return sides, nil
}

// run makes one run for t, which is the job's test or a subtest. The Result is nil if it was refused.
func (sd *side) run(t testing.TB, s Scenario, p pass) (r *Result, err error) {
	p.watcher = sd.job.watcher(t)
	defer func() { p.watcher.sumUp(r) }()
	if !sd.ran { // later, failures say something of the load and not of the settings
		p.allows, sd.ran = sd.job.allows, true
	}
	if sd.link != nil {
		p.ledger, p.warm, sd.warm = sd.ledger, sd.warm, true
		return sd.link.run(sd.job.ctx, s, p)
	}
	return sd.sim.run(sd.job.ctx, t, func(ctx context.Context, e Endpoint, sim simulation) (*Result, error) {
		if err := errors.Join(e.validate(), sd.check(e)); err != nil {
			return nil, err
		}
		l, err := connect(ctx, e)
		if err != nil {
			return nil, err
		}
		defer l.close()
		if sd.ledger == nil {
			sd.ledger = e.Budget.ledger()
		}
		p.ledger, p.simulation = sd.ledger, sim
		return l.run(ctx, s, p)
	})
}

func (j *job) watcher(t testing.TB) *watcher {
	w := new(watcher)
	if verbose() {
		w.progress = t.Output()
	}
	if j.logRequests {
		w.log = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	return w
}
