package perftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/shard"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// mergeWithin is how long after a run's end a merge still takes it for the run that was meant.
const mergeWithin = time.Hour

// sharded is what this process knows of its earlier sharded runs. It is locked for the whole of one.
var sharded = struct {
	sync.Mutex
	// spent is what this shard has drawn on each budget from the environment.
	spent map[*budget.Ledger]metrics.Spend
}{spent: map[*budget.Ledger]metrics.Spend{}}

// shardedCalls counts each test's sharded runs, which -count repeats, and holds the context of the last.
var shardedCalls = struct {
	sync.Mutex
	n    map[string]int
	last map[string]context.Context
}{n: map[string]int{}, last: map[string]context.Context{}}

// runSharded is Run for a shard or the merge.
func (j *job) runSharded(e Endpoint, s Scenario, slos []SLO) *Result {
	j.t.Helper()
	j.test.Rerun = "PERFTEST_SHARD=merge " + j.test.Rerun + " -count=1   # after the shards"
	place, err := j.meetingPlace()
	if err != nil {
		return refuse(j.t, j, s, errors.Join(j.envErr, err))
	}
	if err = errors.Join(j.envErr, s.validate(), e.underEnvBudget()); err == nil {
		err = e.ready()
	}
	if err == nil {
		err = errors.Join(fits(s, slos)(e), j.sharding.divides(s))
	}
	if j.sharding.merge {
		return j.merge(place, e, s, slos, err)
	}

	j.allows = allows(s, slos)
	r, dir, err := j.runShard(place, e, s, err)
	if err != nil {
		j.t.Fatalf("shard %d of %d: %s", j.sharding.index, j.sharding.count, text.Clean(err.Error()))
		return r
	}
	// The rest of the test would judge one share, so only the merge runs it.
	message := fmt.Sprintf("shard %d of %d left %s in %s, not judged: when all have ended, run the test with PERFTEST_SHARD=merge",
		j.sharding.index, j.sharding.count, text.Count(len(r.Requests), "request"), text.Clean(dir))
	if !verbose() {
		fmt.Printf("%s: %s\n", j.t.Name(), message) // a skip is silent, and the binary ends with PASS
	}
	j.t.Skipf("%s", message)
	return r
}

func (j *job) meetingPlace() (shard.Place, error) {
	shardedCalls.Lock()
	defer shardedCalls.Unlock()
	key := j.test.Package + " " + j.test.Name
	switch {
	case reportDir() == "":
		return "", errors.New("PERFTEST_SHARD is set but PERFTEST_REPORT_DIR is not: set it to a directory that all the shards and the merge share")
	case cacheable():
		return "", errors.New("go test would cache this sharded run, and later report ok without making it: add -count=1")
	case shardedCalls.last[key] == j.t.Context():
		return "", errors.New("a shard ends its test at the first Run, so it never made this one: give each Run a test or subtest of its own")
	}
	shardedCalls.last[key] = j.t.Context()
	shardedCalls.n[key]++
	return shard.PlaceOf(reportDir(), j.test, shardedCalls.n[key]), nil
}

// runShard sends this shard's share and stores it. With bad input it still
// takes its seat, so that the others need not wait and the merge can say why.
func (j *job) runShard(place shard.Place, e Endpoint, s Scenario, bad error) (r *Result, dir string, err error) {
	terms := shard.Terms{Shards: j.sharding.count}
	if sharded.TryLock() {
		defer sharded.Unlock()
	} else {
		// Taking turns could leave each shard waiting for the others in a different test.
		bad = errors.Join(bad, errors.New("another sharded run is going on in this process: remove t.Parallel from live tests"))
	}
	if bad == nil {
		terms.Facts, terms.Limits, terms.Spent = j.facts(e, s), limits(e), sharded.spent[e.shared]
	}
	defer j.outliveTermination()()

	r = &Result{Test: j.test, Scenario: s.describe(), Target: e.describe()}
	seat, err := shard.Enter(place, j.sharding.index, terms, j.sharding.wait, *r)
	if err != nil {
		return r, "", errors.Join(bad, err)
	}
	if err = bad; err == nil {
		var sent *Result
		if sent, err = j.sendShare(seat, e, s); sent != nil {
			r, sent.Test, sent.Target.Price = sent, j.test, e.Price
			sharded.spent[e.shared] = shard.Sum(terms.Spent, r.Spend)
		}
	}
	if err != nil {
		r.Incomplete = e.redactor().Safe(err.Error())
		err = errors.New(r.Incomplete)
	}
	dir, lost := seat.Leave(*r)
	return r, dir, errors.Join(err, lost)
}

func (j *job) sendShare(seat *shard.Seat, e Endpoint, s Scenario) (*Result, error) {
	// Nothing is locked or sent until all have come, and so have ended the test before.
	salt, spent, err := seat.Meet(j.ctx)
	if err != nil {
		return nil, err
	}
	if e, err = j.sharding.shareOf(e, s, spent); err != nil {
		return nil, err
	}
	e.MetricsURL = "" // the server counts every shard's requests, over a span that no one shard knows
	j.sharding.agreed = true
	sides, err := j.open(s, fits(s, nil), e)
	if err != nil {
		return nil, err
	}
	sides[0].ledger.Name += shareNote
	return sides[0].run(j.t, s, pass{salt: &salt, shard: j.sharding.index, shards: j.sharding.count, meet: seat.Start})
}

// outliveTermination makes SIGTERM, with which schedulers stop a job, cut the run short.
// The function that it returns lets the signal take its course, once the result is stored.
func (j *job) outliveTermination() func() {
	ctx, cancel := context.WithCancelCause(j.ctx)
	j.ctx = ctx
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	var caught os.Signal
	var watching sync.WaitGroup
	watching.Go(func() {
		if caught = <-signals; caught != nil {
			cancel(errors.New("the process was told to stop (SIGTERM): give the job more time"))
		}
	})
	return func() {
		signal.Stop(signals)
		close(signals)
		watching.Wait()
		cancel(nil)
		if self, err := os.FindProcess(os.Getpid()); caught != nil && err == nil {
			_ = self.Signal(caught)
		}
	}
}

// merge judges what the shards left, as Run judges its own run.
func (j *job) merge(place shard.Place, e Endpoint, s Scenario, slos []SLO, bad error) (r *Result) {
	j.t.Helper()
	if err := errors.Join(bad, j.checkBaselines(s, slos)); err != nil {
		return refuse(j.t, j, s, err)
	}
	set, err := shard.Collect(place, j.facts(e, s), max(mergeWithin, j.sharding.wait))
	if err != nil {
		return refuse(j.t, j, s, err)
	}
	r = set.Pooled
	r.Scenario.Workload = digest(r)
	if e.MetricsURL != "" {
		r.Warnings = append(r.Warnings, "no server metrics from Endpoint.MetricsURL: a sharded run does not read them")
	}
	if err := set.Close(); err != nil {
		return refuse(j.t, j, s, err)
	}
	r = j.judge(r, slos)
	conclude(j.t, r, nil)
	// Last, so that a summary fails if the merge dies before its report is written.
	if err := set.Release(); err != nil {
		j.t.Errorf("%s", text.Clean(err.Error()))
	}
	return r
}
