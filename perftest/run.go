package perftest

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/streamslo/streamslo/internal/baseline"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Run runs a scenario against a target, and fails the test unless every SLO passes.
//
// A failed request also fails it, unless an ErrorRate or Goodput SLO is there to judge that.
// So does a run that is cut short by its budget, or by the approach of go test's -timeout.
// If the first ten requests all fail and no SLO allows that, the run ends there.
// The test then goes on, with the Result. Bad input stops it before any request is sent.
//
// With PERFTEST_SHARD=i/n it sends one share, to any endpoint not from [Serve], and skips the rest of the test.
// With PERFTEST_SHARD=merge it sends nothing, and judges what the shards left.
func Run(t testing.TB, target Target, s Scenario, slos ...SLO) *Result {
	t.Helper()
	j := newJob(t)
	defer j.close()
	if e, ok := j.sharding.covers(target); ok {
		return j.runSharded(e, s, slos)
	}
	sd, err := j.openOne(target, s, slos)
	if err != nil {
		return refuse(t, j, s, err)
	}
	r, err := sd.run(t, s, judged(s, slos))
	if r == nil {
		return refuse(t, j, s, err)
	}
	r = j.judge(r, slos)
	conclude(t, r, nil)
	return r
}

// openOne is open for a job that has one target and plain SLOs.
func (j *job) openOne(target Target, s Scenario, slos []SLO) (*side, error) {
	if err := j.checkBaselines(s, slos); err != nil {
		return nil, err
	}
	j.allows = allows(s, slos)
	sides, err := j.open(s, fits(s, slos), target)
	if err != nil {
		return nil, err
	}
	return sides[0], nil
}

func allows(s Scenario, slos []SLO) allowsFunc {
	return func(sample []metrics.Request, n int) bool { return judge.Allows(slos, sample, n, s.requests()) }
}

// judged returns the pass for a run that these SLOs may stop.
func judged(s Scenario, slos []SLO) pass {
	if !s.StopWhenDecided {
		return pass{}
	}
	d := judge.NewDecider(slos, !s.Load.shape.Closed())
	d.OnlyFail = s.Load.shape.Random()
	return pass{decider: d}
}

// judge returns r with its verdicts, having written the baselines if that was asked for.
func (j *job) judge(r *Result, slos []SLO) *Result {
	r.Test = j.test
	if j.update {
		return judge.Update(r, slos)
	}
	return judge.All(r, slos)
}

// baselineOwners maps each baseline that this process writes to the run that writes it.
var baselineOwners sync.Map

// checkBaselines finds a file that cannot serve before the run has been paid for.
func (j *job) checkBaselines(s Scenario, slos []SLO) error {
	for _, b := range judge.Baselines(slos) {
		if b.Path == "" {
			continue // refused with the other mistakes in SLOs
		}
		if !j.update {
			if _, err := baseline.Read(b.Path); err != nil {
				return err
			}
			continue
		}
		path, _ := filepath.Abs(b.Path)
		me := fmt.Sprintf("%s (%v)", j.test.Name, s.Load)
		if owner, _ := baselineOwners.LoadOrStore(path, me); owner != me {
			return fmt.Errorf("baseline %s is also written by %s: give each run a file of its own", b.Path, owner)
		}
	}
	return nil
}
