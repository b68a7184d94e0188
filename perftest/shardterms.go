package perftest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/shard"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	defaultShardWait = 5 * time.Minute
	shareNote        = " (those figures are this shard's share of it)"
)

// sharding is what PERFTEST_SHARD asks of this process. The zero value is a run that is not sharded.
type sharding struct {
	index, count int
	merge        bool
	wait         time.Duration
	// agreed says that the shards have met, so that this one may reach the endpoint.
	agreed bool
}

func (env *environment) sharding() sharding {
	value, wait := env.text("PERFTEST_SHARD"), env.duration("PERFTEST_SHARD_WAIT")
	env.refuseUnknown("PERFTEST_SHARD")
	sh := sharding{merge: value == "merge", wait: cmp.Or(wait, defaultShardWait)}
	if value != "" && !sh.merge {
		before, after, _ := strings.Cut(value, "/")
		i, errI := strconv.Atoi(before)
		n, errN := strconv.Atoi(after)
		if errI == nil && errN == nil && 0 <= i && i < n && n <= shard.Max {
			sh.index, sh.count = i, n
		} else {
			env.fail(`PERFTEST_SHARD is %q: give "merge", or i/n counted from 0, such as 0/4 to 3/4, for up to %d shards`, value, shard.Max)
		}
	}
	return sh
}

func (sh sharding) on() bool { return sh.merge || sh.count > 0 }

// covers reports whether a target is to be sharded. That is any that the test did not make
// itself, live or not: a port on loopback or a Backend may lead to a server that all shards share.
func (sh sharding) covers(target Target) (Endpoint, bool) {
	e, ok := byValue(target).(Endpoint)
	return e, ok && sh.on() && (e.runs == nil || e.live()) && !bubble.Inside()
}

// permits refuses a target on which every shard would put the whole load.
func (sh sharding) permits(targets ...Target) error {
	for _, target := range targets {
		if _, covered := sh.covers(target); covered && !sh.agreed {
			return errors.New("only Run can be sharded, not Bench, Capacity, Compare, Measure or Sweep: " +
				"leave this test out with -run or -skip and run it without PERFTEST_SHARD, or call Run in a subtest for each load")
		}
	}
	return nil
}

// unsharded is permits for a caller that has no job.
func unsharded(e Endpoint) error {
	var env environment
	sh := env.sharding()
	return errors.Join(env.err, sh.permits(e))
}

// divides reports a valid scenario that the shards cannot send between them.
func (sh sharding) divides(s Scenario) error {
	tooFew := func(what string) error {
		return fmt.Errorf("%s cannot be divided among %d shards: raise that, or use fewer shards", what, sh.count)
	}
	switch shape := s.Load.shape; {
	case s.StopWhenDecided:
		return errors.New("Scenario.StopWhenDecided cannot be sharded, as no shard sees all the requests: drop it, or unset PERFTEST_SHARD")
	case shape.Closed() && int(shape.Peak()) < sh.count:
		return tooFew(text.Count(int(shape.Peak()), "user"))
	case sh.count > 0 && shape.Cap%sh.count != 0: // arrivals are divided evenly, so fewer slots would queue more
		return tooFew(fmt.Sprintf("MaxInFlight(%d)", shape.Cap))
	case s.requests() > 0 && s.requests() < sh.count:
		return tooFew(text.Count(s.requests(), "request"))
	}
	return nil
}

// weights are the requests that each shard sends, where the scenario fixes that, or else its users.
// Even shares would cut short a run that fits its budget, whenever the users do not divide evenly.
func (sh sharding) weights(s Scenario) shard.Weights {
	shape, w := s.Load.shape, make(shard.Weights, sh.count)
	users := sh.count
	if shape.Closed() {
		users = int(shape.Peak())
	}
	w.Deal(cmp.Or(s.requests(), users), users)
	if s.requests() > 0 {
		w.Deal(s.Warmup, s.warmupUsers())
	}
	return w
}

// shareOf returns e with this shard's part of its budgets and of its hourly price.
// spent is what all the shards have drawn on the environment's budget in earlier tests.
func (sh sharding) shareOf(e Endpoint, s Scenario, spent metrics.Spend) (Endpoint, error) {
	w, hourly := sh.weights(s), e.Price.PerHour > 0
	part, err := w.Share(sh.index, budget.Amount(e.Budget), metrics.Spend{}, hourly)
	if err != nil {
		return e, fmt.Errorf("Endpoint.Budget %w: raise it, or use fewer shards", err)
	}
	e.Budget = Budget(part)
	if e.shared != nil {
		if part, err = w.Share(sh.index, e.shared.Limit, spent, hourly); err != nil {
			return e, fmt.Errorf("%s %w: raise it, or use fewer shards", e.shared.Name, err)
		}
		e.shared = &budget.Ledger{Name: e.shared.Name + shareNote, Limit: part}
	}
	e.Price.PerHour /= float64(sh.count)
	return e, nil
}

// facts describe a valid run without its keys and headers, which the merge need not have.
func (j *job) facts(e Endpoint, s Scenario) shard.Facts {
	var address string
	if u, err := e.parseURL(); err == nil {
		address = u.Scheme + "://" + u.Host + strings.TrimRight(u.Path, "/")
	}
	body, _ := json.Marshal(e.Body)
	return shard.Facts{
		"test":                 j.test.Package + "." + j.test.Name,
		"Scenario.Name":        s.Name,
		"Scenario.Load":        strings.Join(append([]string{s.Load.String()}, s.Load.shape.StageNames()...), ", "),
		"Scenario.Workload":    shard.Hidden(sampleOf(s)),
		"Scenario.Requests":    fmt.Sprint(s.Requests),
		"Scenario.Duration":    s.Duration.String(),
		"Scenario.Warmup":      fmt.Sprint(s.Warmup),
		"Scenario.Timeout":     s.timeout().String(),
		"Scenario.CancelShare": fmt.Sprint(s.CancelShare),
		"Scenario.Seed":        fmt.Sprint(s.Seed),
		"Endpoint.URL":         shard.Hidden(address),
		"Endpoint.Model":       shard.Hidden(e.Model),
		"Endpoint.API":         e.describe().API,
		"Endpoint.Body":        shard.Hidden(string(body)),
		"Endpoint.NoStream":    fmt.Sprint(e.NoStream),
		"Endpoint.Price":       fmt.Sprintf("%+v", e.Price),
	}
}

// limits are the budgets. Shares of different ones would add up to none of them.
func limits(e Endpoint) shard.Facts {
	var fromEnv budget.Amount
	if e.shared != nil {
		fromEnv = e.shared.Limit
	}
	return shard.Facts{"Endpoint.Budget": fmt.Sprintf("%+v", e.Budget), "PERFTEST_BUDGET": fmt.Sprintf("%+v", fromEnv)}
}

// sampleOf tells workloads apart by the sizes of their first requests.
func sampleOf(s Scenario) string {
	var b strings.Builder
	for index, id := 0, 0; index < 64 && (s.requests() == 0 || id < s.requests()); index++ {
		r, err := s.Workload.Next(Draw{Index: index, Seed: s.Seed})
		if err != nil {
			break // the run will say so, if it gets this far
		}
		fmt.Fprintln(&b, r.Part, r.Turns, r.InputTokens, countWords(&r.Chat), stream.Limit(&r.Chat))
		id += max(1, r.Turns)
	}
	return b.String()
}
