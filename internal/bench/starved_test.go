//go:build linux

package bench

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const blame = "the load generator ran late"

func demonstration(t *testing.T) {
	if os.Getenv("BENCH_DEMOS") == "" {
		t.Skip("this takes minutes and needs an idle machine: set BENCH_DEMOS=1")
	}
}

// Both loops keep about 50 streams open for two seconds.
var loops = []contender{
	{"closed", job{Client: "streamslo", Users: 50, Requests: 250, Tokens: 31, KeepResult: true}},
	{"open", job{Client: "streamslo", Rate: 125, Requests: 250, Tokens: 31, KeepResult: true}},
}

// slosAt puts each limit at a multiple of what the oracle really did. Above 1, it met them all.
func slosAt(times float64, did truth, j job) []perftest.SLO {
	limit := func(millis float64) time.Duration { return time.Duration(times * millis * float64(ms)) }
	// The longest stall is one sample, to which even an idle reader may add a hiccup.
	stall := limit(did.TPOTP50)
	if times > 1 {
		stall = limit(did.Stall) + measure.Noise
	}
	e2e := did.TTFTP90 + float64(j.Tokens-1)*did.TPOTP50
	perSecond := float64(j.Users) * 1000 / e2e
	if j.Rate > 0 {
		perSecond = float64(j.Requests) / (float64(j.Requests-1)/j.Rate + e2e/1000)
	}
	return []perftest.SLO{
		a.TTFT().P(50).AtMost(limit(did.TTFTP50)),
		a.TTFT().P(99).AtMost(limit(did.TTFTP99)),
		a.TTFT().P(90).AtMost(limit(did.TTFTP90)).Confidence(0.95),
		a.TPOT().P(50).AtMost(limit(did.TPOTP50)),
		a.ITL().P(50).AtMost(limit(did.TPOTP50)),
		a.E2E().P(90).AtMost(limit(e2e)),
		a.Goodput(a.TTFT().Limit(limit(did.TTFTP90))).AtLeast(0.85),
		a.RequestsPerSec().AtLeast(perSecond / times),
		a.Stall().Max().AtMost(stall),
	}
}

// A tally counts verdicts, and keeps them for a test's message.
type tally map[string][]metrics.Verdict

func (c tally) add(r *perftest.Result, slos ...perftest.SLO) tally {
	for _, v := range judge.All(r, slos).Verdicts {
		kind := v.Status.String()
		if v.Status == metrics.Inconclusive && strings.Contains(v.Detail, blame) {
			kind = "blamed"
		}
		c[kind] = append(c[kind], v)
	}
	return c
}

func (c tally) String() string {
	return fmt.Sprintf("%d pass, %d fail, %d blame the generator, %d otherwise inconclusive", len(c["pass"]), len(c["fail"]), len(c["blamed"]), len(c["inconclusive"]))
}

// A famine runs a job with too little CPU.
type famine func(*testing.T, job) *perftest.Result

func busyProcesses(n int) famine {
	return func(t *testing.T, j job) *perftest.Result {
		for range n {
			defer start(t, pinned(t, clientCore, "sh", "-c", "while :; do :; done"))()
		}
		j.Nice = 10
		return run(t, j).Result
	}
}

func busyGoroutines(n int) famine {
	return func(t *testing.T, j job) *perftest.Result {
		j.Spinners = n
		return run(t, j).Result
	}
}

func stopped(pause, between time.Duration) famine {
	return func(t *testing.T, j job) *perftest.Result {
		child, wait := launch(t, clientCore, j)
		var signals sync.WaitGroup
		defer signals.Wait()
		signals.Go(func() {
			for time.Sleep(between); child.Signal(syscall.SIGSTOP) == nil; time.Sleep(between) {
				time.Sleep(pause)
				_ = child.Signal(syscall.SIGCONT)
			}
		})
		return wait().Result
	}
}

var famines = []struct {
	name string
	run  famine
}{
	{"2 busy processes", busyProcesses(2)},
	{"8 busy processes", busyProcesses(8)},
	{"1 busy goroutine", busyGoroutines(1)},
	{"4 busy goroutines", busyGoroutines(4)},
	{"stopped 30ms in 50", stopped(30*ms, 20*ms)},
	{"stopped 400ms in 550", stopped(400*ms, 150*ms)},
	{"stopped 200ms in 1200", stopped(200*ms, time.Second)},
}

func TestAStarvedGeneratorTakesTheBlame(t *testing.T) {
	demonstration(t)
	command := oracleCommand(t)
	for _, f := range famines {
		for _, loop := range loops {
			t.Run(f.name+"/"+loop.name, func(t *testing.T) {
				oracle := serve(t, command)
				r, did := f.run(t, loop.against(oracle)), oracle.truth(t)
				met, broken := tally{}.add(r, slosAt(1.15, did, loop.job)...), tally{}.add(r, slosAt(0.7, did, loop.job)...)
				t.Logf("TTFT p99 %v for a true %.0fms; %v\nmet: %v\nbroken: %v",
					read(t, r, a.TTFT().P(99)).Round(ms), did.TTFTP99, measure.HealthOf(r), met, broken)
				assert.Empty(t, met["fail"])
				assert.NotEmpty(t, met["blamed"])
				assert.Empty(t, broken["pass"])
			})
		}
	}
}

// A late generator also changes what a server with limits does. Users that it holds up
// are missing from the queue or the batch, and arrivals that it holds up come in a burst.
func TestAStarvedGeneratorDoesNotMisjudgeABusyServer(t *testing.T) {
	demonstration(t)
	command := mockCommand(t)
	closed, open := loops[0].job, loops[1].job
	closed.Users, closed.Requests, open.Rate, open.Requests = 20, 100, 40, 80
	queue, batch := []string{"-slots=10", "-ttft=20ms", "-tpot=6ms"}, []string{"-tpot-per-reply=300us", "-ttft=0", "-tpot=1ms"}
	for _, c := range []struct {
		contender
		flags       []string
		slo         perftest.SLO
		idle, never metrics.Status
	}{
		{contender{"queue", closed}, queue, a.TTFT().P(50).AtMost(160 * ms), metrics.Fail, metrics.Pass}, // truly 220ms
		{contender{"batch", closed}, batch, a.TPOT().P(50).AtMost(5 * ms), metrics.Fail, metrics.Pass},   // truly 6.7ms
		{contender{"burst", open}, queue, a.TTFT().P(90).AtMost(40 * ms), metrics.Pass, metrics.Fail},    // truly 20ms
	} {
		t.Run(c.name, func(t *testing.T) {
			j := c.against(serve(t, command, c.flags...))
			require.Equal(t, c.idle, c.slo.Check(run(t, j).Result).Status)
			for _, f := range famines {
				v := c.slo.Check(f.run(t, j))
				t.Logf("%s: %v at %s", f.name, v.Status, v.Got)
				assert.NotEqual(t, c.never, v.Status, f.name)
			}
		})
	}
}

func TestAPauseIsNotTheServersTimeout(t *testing.T) {
	demonstration(t)
	oracle := serve(t, oracleCommand(t))
	for _, loop := range loops {
		loop.Timeout = 600 * ms
		r := stopped(700*ms, 1500*ms)(t, loop.against(oracle))
		require.Positive(t, read(t, r, a.ErrorRate()))
		verdicts := tally{}.add(r, a.ErrorRate().AtMost(0)).add(r, a.E2E().Max().AtMost(500*ms))
		t.Logf("%s: %v", loop.name, verdicts)
		assert.Empty(t, verdicts["fail"])
		assert.Empty(t, verdicts["pass"])
	}
}

func TestAnIdleGeneratorTakesNoBlame(t *testing.T) {
	demonstration(t)
	oracle, met, broken := serve(t, oracleCommand(t)), tally{}, tally{}
	var lag, pause time.Duration
	for i := range 20 {
		j := loops[i%2].against(oracle)
		r, did := run(t, j).Result, oracle.truth(t)
		met.add(r, slosAt(1.15, did, j)...)
		broken.add(r, slosAt(0.7, did, j)...)
		lag, pause = max(lag, measure.HealthOf(r).LongestLag), max(pause, r.Generator.LongestPause)
	}
	t.Logf("send lag up to %v, paused for up to %v\nmet: %v\nbroken: %v", lag, pause, met, broken)
	delete(met, "pass")
	delete(broken, "fail")
	assert.Empty(t, map[string][]metrics.Verdict(met))
	assert.Empty(t, map[string][]metrics.Verdict(broken))
}
