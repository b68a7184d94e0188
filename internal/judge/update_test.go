package judge_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// realRun is a run on the real clock whose median TTFT is about this many milliseconds.
func realRun(millis float64) *metrics.Result {
	r := &metrics.Result{Scenario: metrics.Scenario{Load: "2 users", Requests: 101, Workload: "0"}, Target: metrics.Target{API: "chat"}}
	for i := range 101 {
		first := time.Duration(millis*1e6) + time.Duration(i-50)*10*time.Microsecond
		r.Requests = append(r.Requests, metrics.Request{ID: i, First: first, Done: first, Events: 1})
	}
	return r
}

func TestRealClockBaselinesHoldSeveralRuns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "b.json")
	b := assertions.TTFT().P(50).NoWorseThan(path, 0.05)
	update := func(millis ...float64) int {
		for _, m := range millis {
			require.True(t, judge.Update(realRun(m), []spec.SLO{b, b}).Passed())
		}
		f, err := store.ReadBaseline(path)
		require.NoError(t, err)
		return len(f.Stats["TTFT p50"])
	}

	assert.Equal(t, 1, update(100))
	v := b.Check(realRun(100))
	assert.Equal(t, metrics.Inconclusive, v.Status)
	assert.Contains(t, v.Detail, "it needs 3 stored runs and has 1: run with PERFTEST_UPDATE=1 and -count=2")

	assert.Equal(t, infer.MaxRuns, update(101, 99, 100, 101, 99, 100, 101, 99, 100, 100, 100))
	for millis, want := range map[float64]metrics.Status{50: metrics.Pass, 103: metrics.Pass, 110: metrics.Fail} {
		assert.Equal(t, want, b.Check(realRun(millis)).Status, millis)
	}

	assert.Equal(t, 2, update(50, 50), "a real change starts the baseline anew")
	assert.Equal(t, 7, update(50, 50, 50, 70, 50), "one odd run does not")
	assert.Contains(t, b.Check(realRun(50)).Detail, "more requests cannot help")
}

func TestAFormat1BaselineOpens(t *testing.T) {
	b := assertions.TTFT().P(50).NoWorseThan("../store/testdata/format1-real.json", 0.05)
	v := b.Check(realRun(100))
	assert.Equal(t, metrics.Pass, v.Status, v.Detail)
	assert.Equal(t, "<= baseline 100ms +5%", v.Want)
}

// vetoed embeds a Baseline, and has a Check of its own.
type vetoed struct {
	assertions.Baseline
	check func(assertions.Baseline, *metrics.Result) metrics.Verdict
}

func (v vetoed) Check(r *metrics.Result) metrics.Verdict { return v.check(v.Baseline, r) }

func TestUpdatingAsksAnSLOThatEmbedsABaseline(t *testing.T) {
	path, other := filepath.Join(t.TempDir(), "b.json"), filepath.Join(t.TempDir(), "other.json")
	update := func(r *metrics.Result, check func(assertions.Baseline, *metrics.Result) metrics.Verdict) metrics.Verdict {
		return judge.Update(r, []spec.SLO{vetoed{assertions.TTFT().P(50).NoWorseThan(path, 0.05), check}}).Verdicts[0]
	}

	v := update(realRun(100), func(assertions.Baseline, *metrics.Result) metrics.Verdict {
		return metrics.Verdict{Status: metrics.Fail}
	})
	assert.Equal(t, metrics.Fail, v.Status)

	v = update(realRun(100), func(_ assertions.Baseline, r *metrics.Result) metrics.Verdict {
		return assertions.TTFT().P(50).NoWorseThan(other, 0.05).Check(r)
	})
	assert.Equal(t, metrics.ReasonBaseline, v.Reason, "a baseline that will not be written is still compared")

	v = update(&metrics.Result{Requests: make([]metrics.Request, 5)}, func(assertions.Baseline, *metrics.Result) metrics.Verdict {
		return metrics.Verdict{Status: metrics.Pass}
	})
	assert.Equal(t, metrics.ReasonMissingData, v.Reason, "its pass does not make the run fit to store")
	assert.NoFileExists(t, path)

	v = update(realRun(100), func(b assertions.Baseline, r *metrics.Result) metrics.Verdict {
		v := b.Check(r)
		v.Name = "renamed"
		return v
	})
	assert.Equal(t, "pass renamed 100ms new baseline: written to "+path+" (1 run; 3 are needed and 10 are best)", v.String())
	assert.FileExists(t, path)
}
