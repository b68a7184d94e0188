package shard

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	// lead is the time that the shards have to open their connections before the start.
	lead = time.Second
	// latest is how long after the start a shard may still begin. Its lateness is send lag.
	latest = 2 * time.Second
	// skewNoted is the least difference between clocks that is worth a warning.
	skewNoted = 10 * time.Millisecond
)

// A Participant is one shard's part in a run: Join, Meet, Start and, whatever came of those, Leave.
type Participant struct {
	roster
	me    *member
	terms Terms
	wait  time.Duration
	now   func() time.Time

	run      string
	started  bool
	warnings []metrics.Warning
}

// Join joins the current run at p. From then on no earlier run there can be merged, and
// about stands in the directory as a result that does not pass. wait limits each wait for the others.
func Join(p Place, index int, terms Terms, wait time.Duration, about metrics.Result) (*Participant, error) {
	n, err := p.current()
	if err != nil {
		return nil, err
	}
	me := &member{index, strings.ToLower(rand.Text()[:13]), map[string]*record{}}
	s := &Participant{roster: roster{p.run(n), map[int]*member{index: me}}, me: me, terms: terms, wait: wait, now: time.Now}
	about.IncompleteReason = metrics.IncompleteShards
	about.Incomplete = fmt.Sprintf("shard %d of %d has not been merged: run the test with PERFTEST_SHARD=merge", index, terms.Shards)
	if err := store.WriteResult(s.path(me, stepUnmerged), judge.AttachVerdicts(&about, nil)); err != nil {
		return nil, fmt.Errorf("%w: set PERFTEST_REPORT_DIR to a directory that every shard can write", err)
	}
	return s, s.take(stepJoined, record{At: s.now(), Terms: terms})
}

func (s *Participant) take(step string, r record) error { return write(s.path(s.me, step), r) }

// await returns when every shard has taken a step. The limit is on this process's own clock.
func (s *Participant) await(ctx context.Context, step, verb string) error {
	began := time.Now()
	for {
		if err := s.refresh(); err != nil {
			return err
		}
		if err := s.check(s.terms, fmt.Sprint("shard ", s.me.index), s.me.index); err != nil {
			return err
		}
		lacking, waited := s.lacking(s.terms.Shards, step), time.Since(began)
		switch {
		case lacking == "" && !s.refused():
			return nil
		case waited >= s.wait:
			return fmt.Errorf("%s did not %s within %v: start all the shards at once, on the same tests and one shared PERFTEST_REPORT_DIR, "+
				"or raise PERFTEST_SHARD_WAIT", cmp.Or(lacking, "a shard"), verb, s.wait)
		}
		select {
		case <-time.After(min(5*time.Millisecond+waited/20, 100*time.Millisecond, s.wait-waited)):
		case <-ctx.Done():
			return fmt.Errorf("still waiting for %s to %s: %w", cmp.Or(lacking, "a shard"), verb, context.Cause(ctx))
		}
	}
}

// refused reports whether a shard has come only to say that it cannot run.
func (s *Participant) refused() bool {
	for _, m := range s.members {
		if joined := m.steps[stepJoined]; joined != nil && joined.Facts == nil {
			return true
		}
	}
	return false
}

// Meet waits until all have joined on the same terms. It returns the run's salt, and the sum of what they had spent.
func (s *Participant) Meet(ctx context.Context) (salt uint64, spent metrics.Spend, err error) {
	if err := s.await(ctx, stepJoined, "arrive"); err != nil {
		return 0, spent, err
	}
	for i := range s.terms.Shards {
		spent = budget.Sum(spent, s.members[i].steps[stepJoined].Spent)
	}
	s.run = s.name(s.terms.Shards)
	digest := s.digest(s.terms.Shards)
	return binary.BigEndian.Uint64(digest[8:]), spent, nil
}

// Start waits until all are ready, and returns the start of the run shortly before it comes.
//
// Each shard writes down its clock when it sees that all are ready, and the start is a little after
// the last reading. That reading was taken, in truth, between this shard's own and its seeing them
// all. Keeping it within that span changes nothing if the clocks agree, and bounds the error if not.
func (s *Participant) Start(ctx context.Context) (time.Time, error) {
	before := s.now()
	if err := s.take(stepReady, record{At: before}); err != nil {
		return time.Time{}, err
	}
	delay := s.now().Sub(before)
	if err := s.await(ctx, stepReady, "finish warming up"); err != nil {
		return time.Time{}, err
	}
	mine := s.now().Round(0)
	if err := s.take(stepClock, record{At: mine, Delay: delay}); err != nil {
		return time.Time{}, err
	}
	if err := s.await(ctx, stepClock, "agree on a start"); err != nil {
		return time.Time{}, err
	}
	seen, last, ahead := s.now().Round(0), mine, s.me.index
	for i := range s.terms.Shards {
		clock := s.members[i].steps[stepClock]
		delay = max(delay, clock.Delay)
		if clock.At.After(last) {
			last, ahead = clock.At, i
		}
	}
	if skew := last.Sub(seen); skew > 0 {
		last = seen
		if skew >= skewNoted {
			s.warnings = append(s.warnings, measure.Warningf(metrics.WarningClockSkew, "its clock is at least %s behind that of shard %d, so its start was set by the directory, "+
				"to within about %s: synchronise the clocks", text.Duration(skew), ahead, text.Duration(seen.Sub(mine))))
		}
	}
	start := last.Add(lead + 4*delay) // a slow directory needs longer to tell everyone
	if late := seen.Sub(start); late > latest {
		return time.Time{}, fmt.Errorf("this shard learnt of the start %s late: use a PERFTEST_REPORT_DIR that shows new files sooner", text.Duration(late))
	}
	select {
	case <-time.After(start.Sub(seen) - lead): // connections that are opened sooner would go stale
	case <-ctx.Done():
		return time.Time{}, context.Cause(ctx)
	}
	s.started = true
	return start, nil
}

// Leave stores what the shard measured, however little, and returns the directory that holds it.
func (s *Participant) Leave(r metrics.Result) (dir string, err error) {
	left := record{Run: s.run, Started: r.Started}
	if !s.started {
		left.Absent = cmp.Or(r.Incomplete, "it sent nothing")
	}
	measure.Warn(&r, s.warnings...)
	if err := store.WriteResult(s.path(s.me, stepResult), &r); err != nil {
		return s.dir, err
	}
	left.At = s.now()
	return s.dir, s.take(stepLeft, left)
}
