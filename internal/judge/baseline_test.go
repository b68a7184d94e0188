package judge

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/baseline"
	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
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
	b := Baseline{Stat: measure.TTFT.P(50), Path: filepath.Join(t.TempDir(), "b.json"), Tolerance: 0.05}
	update := func(millis ...float64) int {
		for _, m := range millis {
			require.True(t, Update(realRun(m), []SLO{wrapped{b.Handle()}, wrapped{b.Handle()}}).Passed())
		}
		f, err := baseline.Read(b.Path)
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
	b := Baseline{Stat: measure.TTFT.P(50), Path: "../baseline/testdata/format1-real.json", Tolerance: 0.05}
	v := b.Check(realRun(100))
	assert.Equal(t, metrics.Pass, v.Status, v.Detail)
	assert.Equal(t, "<= baseline 100ms +5%", v.Want)
}

// wrapped is what package assertions makes of a Baseline.
type wrapped struct{ Handle }

func (w wrapped) Check(r *metrics.Result) metrics.Verdict { return BaselineOf(w).Check(r) }
