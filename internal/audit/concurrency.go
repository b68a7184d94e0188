package audit

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/sim"
	"github.com/streamslo/streamslo/internal/text"
)

// tolerance is how much longer than another a request may take, and still count as no slower.
const tolerance = 250 * time.Millisecond

// slowerThan reports whether v took clearly longer than another exchange.
func (v *exchange) slowerThan(other *exchange) bool { return v.took() > other.took()+tolerance }

// quoted lists the calls whose whole text the user got. A call may still be open in the instant that its user is done.
func (v *exchange) quoted(calls []call) []call {
	return slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return !c.text.isIn(&v.text) })
}

// lacksOwnText reports whether a user missed the text of a call that the same user gets alone.
func (v *exchange) lacksOwnText(alone *exchange, calls []call) bool {
	return slices.ContainsFunc(alone.quoted(alone.calls), func(want call) bool {
		own := slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return c.body != want.body })
		if len(own) == 0 { // the body holds something like an id
			own = calls
		}
		return len(v.quoted(own)) == 0
	})
}

// sharedLock is the finding for a trial that is stuck only when there are several users.
func sharedLock(stuck error) finding {
	return failed(nil, "users wait on each other for a lock that is held across a reply: %v", stuck)
}

func (a *auditor) concurrency(t testing.TB) (finding, error) {
	users := make([]user, a.Users)
	for i := range users {
		users[i] = user{prompt: i, conversation: i}
	}
	var crowd []*exchange
	var calls []call
	err := a.try(t, func(tr *trial) {
		crowd = tr.together(users...)
		calls = tr.since(0)
	})
	if errors.Is(err, sim.ErrStuck) {
		return sharedLock(err), nil
	} else if err != nil {
		return finding{}, err
	}
	verbatim, heard := a.answer.text.isIn(&a.healthy.text), map[string]int{}
	for _, v := range crowd {
		heard[string(v.text.text)]++
	}
	// Prompts may differ in the work that they need, or be the same, so a user who looks wronged is tried again alone.
	slices.SortStableFunc(users, func(x, y user) int { return cmp.Compare(crowd[y.prompt].took(), crowd[x.prompt].took()) })
	for _, u := range users {
		v := crowd[u.prompt]
		mixed := v.succeeded() && verbatim && (len(v.quoted(calls)) == 0 || heard[string(v.text.text)] > 1)
		if v.succeeded() && !v.slowerThan(a.healthy) && !mixed {
			continue
		}
		switch alone, err := a.ask(t, func(*trial) user { return u }); {
		case err != nil:
			return finding{}, err
		case !alone.succeeded():
			return undecided(alone, "the workload's request %d fails even alone, on a healthy model", u.prompt), nil
		case mixed && v.lacksOwnText(alone, calls):
			return failed(nil, "with %d users at once, one got text that was not the answer to its own request, though alone it gets that whole", a.Users), nil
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
