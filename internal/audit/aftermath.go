package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/text"
)

// This file has the checks of what failed requests leave behind.

// mishaps are the plans for a request that does not succeed. Each may take a path of its own through the service.
func (a *auditor) mishaps(tr *trial, target func(*call) bool) (plans []func(*call, func()) injection) {
	for _, o := range outages(1) {
		plans = append(plans, injecting(target, o.treat(tr)))
	}
	for _, after := range []time.Duration{modelTTFT / 2, modelTTFT + modelTPOT/2} {
		plans = append(plans, func(c *call, hangUp func()) injection {
			if target(c) {
				time.AfterFunc(after, hangUp)
			}
			return injection{}
		})
	}
	return plans
}

func (a *auditor) recovery(t testing.TB) (finding, error) {
	const inARow = 3
	var last *exchange
	var reached, good int
	var after time.Duration
	err := a.try(t, func(tr *trial) {
		var plans []func(*call, func()) injection
		for _, target := range a.targets() {
			plans = append(plans, a.mishaps(tr, target)...)
		}
		// There are enough of each kind to use up a pool that loses a place with each, if it has up to two places a user.
		for i := range (2*a.Users + 2) / len(a.targets()) * len(plans) {
			v := tr.ask(user{prompt: i % 2, patience: 30 * time.Second, linger: time.Second, plan: plans[i%len(plans)]})
			reached += len(v.injected())
			if v.gaveUp && i >= len(plans) {
				break // it is stuck already, or retrying for ever
			}
		}
		for ended := tr.now(); good < inARow && (good > 0 || tr.now()-ended <= a.Recovery); {
			last = tr.ask(user{patience: a.healthy.took() + 10*time.Second, linger: time.Second})
			if !last.succeeded() || last.slowerThan(a.healthy) {
				good = 0
				continue
			}
			if good == 0 {
				after = last.asked - ended
			}
			good++
		}
	})
	switch {
	case err != nil:
		return finding{}, err
	case reached == 0:
		return unreached(last), nil
	case good < inARow:
		return failed(last, "the model had been well again for %s after an outage, and users still got errors or slow replies", duration(a.Recovery)), nil
	}
	return passed("it was healthy again %s after an outage", duration(after.Truncate(time.Second))), nil
}

func (a *auditor) leaks(t testing.TB) (finding, error) {
	// settle is past the idle timeouts of usual pools.
	const rounds, settle = 6, 3 * time.Minute
	type census struct {
		goroutines map[string]int
		open       int
	}
	var counts []census
	var reached bool
	var counted int
	err := a.try(t, func(tr *trial) {
		// Successes in between keep a circuit breaker closed.
		var plans []func(*call, func()) injection
		for _, mishap := range a.mishaps(tr, a.answer.covers) {
			plans = append(plans, nil, mishap)
		}
		counted = rounds * len(plans)
		// The first round fills pools and starts workers.
		for round := range 1 + rounds {
			for i, plan := range plans {
				v := tr.ask(user{prompt: round*len(plans) + i, patience: time.Minute, linger: time.Second, plan: plan})
				reached = reached || round == rounds && len(v.calls) > 0
			}
			if round == 0 || round == rounds/2 || round == rounds {
				time.Sleep(settle + time.Microsecond)
				open := slices.DeleteFunc(tr.since(0), func(c call) bool { return !c.open })
				counts = append(counts, census{tr.state.Bubble.Census(), len(open)})
			}
		}
	})
	if err != nil {
		return finding{}, err
	}
	// A leak grows in both halves, by at least one for each round.
	grows := func(of func(census) int) int {
		if before, half, after := of(counts[0]), of(counts[1]), of(counts[2]); min(half-before, after-half) >= rounds/2 {
			return after - before
		}
		return 0
	}
	requests := text.Count(counted, "request")
	if n := grows(func(c census) int { return c.open }); n > 0 {
		return failed(nil, "%d calls to the model were left open by %s, some of which failed or were cancelled", n, requests), nil
	}
	places := slices.Sorted(maps.Keys(counts[2].goroutines))
	slices.SortStableFunc(places, func(x, y string) int { return cmp.Compare(ownCode(y), ownCode(x)) })
	for _, where := range places {
		if n := grows(func(c census) int { return c.goroutines[where] }); n > 0 {
			return failed(nil, "%d goroutines were left by %s, some of which failed or were cancelled; they wait in %s", n, requests, where), nil
		}
	}
	switch {
	case places == nil:
		return undecided(nil, "there are too many goroutines to count"), nil
	case !reached:
		return undecided(nil, "the service stopped calling the model before the end, so nothing could pile up"), nil
	}
	return passed("nothing piled up over %s", requests), nil
}

// ownCode ranks a place in the service's code above one in net/http, as it says more.
func ownCode(where string) int {
	if strings.HasPrefix(where, "net/") || strings.Contains(where, "/internal/memnet.") {
		return 0
	}
	return 1
}
