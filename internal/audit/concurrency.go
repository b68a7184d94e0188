package audit

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/text"
)

// tolerance is how much longer than another a request may take, and still count as no slower.
const tolerance = 250 * time.Millisecond

// slowerThan reports whether v took clearly longer than another visit.
func (v *visit) slowerThan(other *visit) bool { return v.took() > other.took()+tolerance }

// quotesOneOf reports whether the user got the whole text of one of the calls.
func (v *visit) quotesOneOf(calls []call) bool {
	return slices.ContainsFunc(calls, func(c call) bool { return c.finished && c.text.isIn(&v.text) })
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
		mixed := v.succeeded() && a.answer.text.isIn(&a.healthy.text) && !v.quotesOneOf(calls)
		if v.succeeded() && !v.slowerThan(a.healthy) && !mixed {
			continue
		}
		switch alone, err := a.visit(t, func(*trial) user { return u }); {
		case err != nil:
			return finding{}, err
		case !alone.succeeded():
			return undecided(alone, "the workload's request %d fails even alone, on a healthy model", u.prompt), nil
		case mixed && alone.quotesOneOf(alone.calls):
			return failed(nil, "with %d users at once, one got text that no call of the model sent in that order, though alone it gets its answer whole", a.Users), nil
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
