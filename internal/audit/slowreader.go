package audit

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/sim"
	"github.com/streamslo/streamslo/mockserver"
)

const (
	// longestPause is how long a slow user stops reading, if another's reply does not end sooner.
	longestPause = 20 * time.Second
	// fastPace keeps the pause short. A heartbeat that fell in it might wait for the lock on the slow user's writer, which stops virtual time.
	fastPace = 10 * time.Microsecond
)

func (a *auditor) slowReader(t testing.TB) (finding, error) {
	var control, other *exchange
	var calls int
	second := user{prompt: 1, conversation: 1}
	quick, err := a.afterFirstText(t, 0, func(tr *trial) { control = tr.send(tr.ctx, second) })
	if err != nil {
		return finding{}, err
	}
	slow, err := a.afterFirstText(t, longestPause, func(tr *trial) {
		before := len(tr.since(0))
		other = tr.send(tr.ctx, second)
		calls = len(tr.since(before))
	})
	if errors.Is(err, sim.ErrStuck) {
		// The lock is shared only if the slow user alone does not stop the clock.
		if _, err := a.afterFirstText(t, longestPause, func(*trial) { time.Sleep(control.took() + tolerance) }); err != nil {
			return undecided(nil, "one user who stops reading stops virtual time, even with no other user: guard the reply's writer with a channel, and not a mutex or an io.Pipe: %v", err), nil
		}
		return sharedLock(err), nil
	}
	switch {
	case err != nil:
		return finding{}, err
	case !control.succeeded():
		return undecided(control, "a request with long tokens fails even when every user reads at once"), nil
	case len(slow.text.marks) == 0:
		return undecided(slow, "the slow user got no text to be slow about"), nil
	case !other.succeeded():
		return failed(other, "while one user had stopped reading, another's request failed"), nil
	case other.slowerThan(control):
		return failed(other, "while one user had stopped reading, another's reply took %s instead of %s", duration(other.took()), duration(control.took())), nil
	case slow.succeeded() && slow.text.words() < quick.text.words():
		return failed(slow, "a user who stopped reading for a while got %d of %d words, as a whole answer", slow.text.words(), quick.text.words()), nil
	case calls == 0:
		return unreached(other), nil
	}
	return passed("a user who stopped reading held up no other"), nil
}

// afterFirstText has a user stop reading at the first text, and then runs meanwhile. The user reads on when that returns, or after the pause.
func (a *auditor) afterFirstText(t testing.TB, pause time.Duration, meanwhile func(*trial)) (*exchange, error) {
	var v *exchange
	err := a.try(t, func(tr *trial) {
		fast := tr.with(func(c *mockserver.Config) { c.TTFT, c.TPOT = fastPace, fastPace })
		// Long tokens fill any buffer on the way, so that a write to the slow user really blocks.
		long := injection{mock: fast.mock, rewrite: lengthen(strings.Repeat("x", 8<<10))}
		answering, resume := make(chan struct{}), make(chan struct{})
		answer := sync.OnceFunc(func() { close(answering) })
		tr.begin(func(c *call) injection {
			if c.kind != a.answer.kind {
				return fast
			}
			return long
		})
		var reading sync.WaitGroup
		reading.Go(func() {
			defer answer()
			v = tr.send(tr.ctx, user{onFirstText: func() {
				answer()
				select {
				case <-resume:
				case <-time.After(pause):
				}
			}})
		})
		<-answering
		time.Sleep(time.Duration(len(a.answer.text.marks)+1) * fastPace) // the rest of the answer piles up
		meanwhile(tr)
		close(resume)
		reading.Wait()
	})
	if err != nil {
		return nil, err // a trial that is stuck may still write v
	}
	return v, nil
}
