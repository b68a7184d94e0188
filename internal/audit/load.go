package audit

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/mockserver"
)

// This file has the checks that need many requests.

// tolerance is how much longer than another a request may take, and still count as no slower.
const tolerance = 250 * time.Millisecond

// slowerThan reports whether v took clearly longer than another visit.
func (v *visit) slowerThan(other *visit) bool { return v.took() > other.took()+tolerance }

// sharedLock is the finding for a trial that is stuck only when there are several users.
func sharedLock(stuck error) finding {
	return failed(nil, "users wait on each other for a lock that is held across a reply: %v", stuck)
}

func (a *auditor) concurrency(t testing.TB) (finding, error) {
	users := make([]user, a.Users)
	for i := range users {
		users[i] = user{prompt: i, conversation: i}
	}
	var crowd []*visit
	var calls []call
	err := a.try(t, func(tr *trial) {
		crowd = tr.together(users...)
		calls = tr.since(0)
	})
	if errors.Is(err, bubble.ErrStuck) {
		return sharedLock(err), nil
	} else if err != nil {
		return finding{}, err
	}
	// Prompts may differ in the work that they need, so a user who was slow is tried again alone.
	slices.SortStableFunc(users, func(x, y user) int { return cmp.Compare(crowd[y.prompt].took(), crowd[x.prompt].took()) })
	for _, u := range users {
		v := crowd[u.prompt]
		if v.succeeded() && !v.slowerThan(a.healthy) {
			continue
		}
		switch alone, err := a.visit(t, func(*trial) user { return u }); {
		case err != nil:
			return finding{}, err
		case !alone.succeeded():
			return undecided(alone, "the workload's request %d fails even alone, on a healthy model", u.prompt), nil
		case !v.succeeded() || v.slowerThan(alone):
			v.calls = slices.DeleteFunc(slices.Clone(calls), func(c call) bool {
				return !slices.ContainsFunc(alone.calls, func(own call) bool { return own.body == c.body })
			})
			if !v.succeeded() {
				return failed(v, "with %d users at once, one's request failed, though the model had room and it succeeds alone", a.Users), nil
			}
			return failed(v, "with %d users at once, one waited %s for a reply that takes %s alone, though the model had room", a.Users, duration(v.took()), duration(alone.took())), nil
		}
	}
	if len(calls) < a.Users/2+1 {
		return undecided(nil, "%d users' requests led to only %s, as from a cache: give them different prompts in AuditWorkload", a.Users, text.Count(len(calls), "call")), nil
	}
	return passed("%d users at once were as fast as each alone", a.Users), nil
}

// outageRequests is enough to use up a pool that loses a place with each failure.
const outageRequests = 150

func (a *auditor) recovery(t testing.TB) (finding, error) {
	const inARow = 3
	var last *visit
	var reached, good int
	var after time.Duration
	err := a.try(t, func(tr *trial) {
		faults := []treatment{
			tr.refusing(http.StatusInternalServerError, 0), tr.refusing(http.StatusServiceUnavailable, 0),
			tr.withFault(mockserver.Fault{Kind: mockserver.Reset}),
		}
		targets := a.targets()
		for i := range outageRequests {
			u := user{prompt: i % 2, patience: 30 * time.Second, linger: time.Second, plan: treating(targets[i/2%len(targets)], faults[i%len(faults)])}
			v := tr.visit(u)
			if reached += len(v.treated()); v.gaveUp && i >= 3*len(faults) {
				break // it is stuck already, or retrying for ever
			}
		}
		for ended := tr.now(); good < inARow && (good > 0 || tr.now()-ended <= a.Recovery); {
			if last = tr.visit(user{patience: a.healthy.took() + 10*time.Second, linger: time.Second}); !last.succeeded() || last.slowerThan(a.healthy) {
				good = 0
			} else if good++; good == 1 {
				after = last.asked - ended
			}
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
	err := a.try(t, func(tr *trial) {
		hangUp := func(after time.Duration) func(*call, func()) treatment {
			return func(c *call, hangUp func()) treatment {
				if c.place == a.answer.place {
					time.AfterFunc(after, hangUp)
				}
				return treatment{}
			}
		}
		plans := []func(*call, func()) treatment{
			nil, treating(a.answer.covers, tr.refusing(http.StatusInternalServerError, 0)),
			hangUp(modelTTFT / 2), hangUp(modelTTFT + time.Duration(a.midway())*modelTPOT),
			nil, treating(a.answer.covers, tr.withFault(mockserver.Fault{Kind: mockserver.Reset, AfterTokens: a.midway()})),
		}
		// The first round fills pools and starts workers.
		for round := range 1 + rounds {
			for i, plan := range plans {
				v := tr.visit(user{prompt: round*len(plans) + i, patience: time.Minute, linger: time.Second, plan: plan})
				reached = reached || round == rounds && len(v.calls) > 0
			}
			if round == 0 || round == rounds/2 || round == rounds {
				time.Sleep(settle + time.Microsecond)
				open := slices.DeleteFunc(tr.since(0), func(c call) bool { return !c.open })
				counts = append(counts, census{tr.bubble.Census(), len(open)})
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
	requests := text.Count(6*rounds, "request")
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
