package judge

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

func inWindow(t Threshold, d time.Duration) Threshold {
	t.stat = t.stat.WorstWindow(d)
	return t
}

// badSpell is ten one-minute stages of a request a second. The ten around the fifth minute's end are slow.
func badSpell() *metrics.Result {
	r := runOf(slices.Concat(times(295, 100*ms), times(10, 900*ms), times(295, 100*ms))...)
	for i := range r.Requests {
		r.Requests[i].Stage = string(rune('a' + i/60))
	}
	r.Scenario.Stages = []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"}
	return r
}

func TestABadSpellAcrossTwoStagesFailsItsWindow(t *testing.T) {
	r := badSpell()
	for _, stage := range r.Scenario.Stages {
		slo := p90(300 * ms)
		slo.stat.Stage = stage
		assert.Equal(t, metrics.Pass, slo.Check(r).Status)
		assert.Equal(t, metrics.Pass, inWindow(slo, time.Minute).Check(r).Status, "a stage's windows stay inside it")
	}
	v := inWindow(p90(300*ms), time.Minute).Check(r)
	assert.Equal(t, "fail TTFT p90, worst 1m 900ms <= 300ms: 3.0x the limit, in 10 of 60 requests; worst from 4m5s to 5m5s", v.String())
	assert.Equal(t, []time.Duration{245 * time.Second, 305 * time.Second}, []time.Duration{v.From, v.To})

	assert.Equal(t, metrics.Pass, inWindow(p90(300*ms), 100*time.Second).Check(r).Status, "10 of 100 is within p90")
	assert.Equal(t, metrics.Pass, inWindow(p90(300*ms), time.Hour).Check(r).Status, "a short run is one window")
	assert.Equal(t, metrics.ReasonTooFewSamples, inWindow(p90(300*ms), time.Second).Check(runOf(times(9, ms)...)).Reason)

	widened := inWindow(p90(300*ms), time.Second)
	assert.Equal(t, metrics.Pass, widened.Check(runOf(slices.Concat(times(20, ms), times(1, time.Second), times(20, ms))...)).Status)
	assert.Equal(t, metrics.Fail, widened.Check(runOf(slices.Concat(times(20, ms), times(2, time.Second))...)).Status)
}

func TestTheLimitSaysWhichWindowIsWorst(t *testing.T) {
	r := runOf(times(100, ms)...)
	for i := range 10 {
		r.Requests[20+i].OutputTokens, r.Requests[60+i].OutputTokens = 2, 50
	}
	length := measure.OutputTokens.Stat(measure.Mean).WorstWindow(10 * time.Second)
	assert.Equal(t, "50", Threshold{stat: length, limit: 20}.Check(r).Got)
	assert.Equal(t, "2", Threshold{stat: length, limit: 5, atLeast: true}.Check(r).Got)
}

func TestWhatCannotHaveAWindowIsRefused(t *testing.T) {
	for want, slo := range map[string]Threshold{
		"a confidence does not hold":  sure(inWindow(p90(ms), time.Minute)),
		"under a millisecond":         inWindow(p90(ms), 60),
		"a window of 0s":              inWindow(p90(ms), 0),
		"use Stall or TPOT":           inWindow(Threshold{stat: measure.ITL.P(99)}, time.Minute),
		"is the same in every window": inWindow(Threshold{stat: measure.CostPerMtokOut.Stat(measure.Total)}, time.Minute),
	} {
		assert.ErrorContains(t, Validate([]spec.SLO{slo}, Setting{Billing: measure.Billing{Price: metrics.Price{PerHour: 1}}}), want)
	}
}

func TestAWindowOrAServerMetricNeedsTheWholeRun(t *testing.T) {
	r := runOf(times(500, ms)...)
	decided := func(slo Threshold) bool {
		d := NewDecider([]spec.SLO{slo}, false)
		return slices.ContainsFunc(r.Requests, func(q metrics.Request) bool { return d.Add(&q) })
	}
	assert.True(t, decided(p90(time.Second)))
	r.StoppedEarly = true
	for _, slo := range []Threshold{p90(time.Second), {stat: measure.ErrorRate.Stat(measure.Total), limit: 0.5}} {
		assert.False(t, decided(inWindow(slo, time.Minute)))
		assert.Equal(t, metrics.ReasonStoppedEarly, inWindow(slo, time.Minute).Check(r).Reason)
	}
	assert.False(t, decided(Threshold{stat: measure.ServerQueue.Stat(measure.Max), limit: 5}))
}

func TestALateGeneratorDoesNotFailAWindow(t *testing.T) {
	r := badSpell()
	r.Virtual = false
	slo := inWindow(p90(300*ms), time.Minute)
	assert.Equal(t, metrics.Fail, slo.Check(r).Status)
	for i := 295; i < 305; i++ {
		r.Requests[i].Sent += 800 * ms
	}
	assert.Equal(t, metrics.ReasonSlowGenerator, slo.Check(r).Reason)

	// One user, who is held up for 5 s.
	r = runOf(times(600, 910*ms)...)
	r.Virtual, r.Scenario.Users, r.Requests = false, 1, slices.Delete(r.Requests, 300, 305)
	rate := Threshold{stat: measure.RequestRate.Stat(measure.Total).WorstWindow(10 * time.Second), limit: 0.9, atLeast: true}
	assert.Equal(t, metrics.Fail, rate.Check(r).Status)
	r.Generator = metrics.Generator{Paused: 5 * time.Second, LongestPause: 5 * time.Second}
	assert.Equal(t, metrics.ReasonSlowGenerator, rate.Check(r).Reason)
}

func TestAThroughputsWorstWindowSaysWhenItIsTheRunsStartOrEnd(t *testing.T) {
	rate := Threshold{stat: measure.RequestRate.Stat(measure.Total).WorstWindow(5 * time.Second), limit: 0.9, atLeast: true}
	assert.Contains(t, rate.Check(runOf(times(60, 3*time.Second)...)).Detail, "that is the run's start")
	assert.Contains(t, rate.Check(runOf(slices.Concat(times(59, ms), times(1, 20*time.Second))...)).Detail, "that is the run's end")

	stalled := runOf(times(60, ms)...)
	stalled.Requests = slices.Delete(stalled.Requests, 30, 35)
	v := rate.Check(stalled)
	assert.Equal(t, metrics.Fail, v.Status)
	assert.NotContains(t, v.Detail, "that is")
}
