package shard

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/internal/seed"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/perftest/metrics"
)

var update = flag.Bool("update", false, "write the sample in testdata, if there is none")

const ms = time.Millisecond

var facts = Facts{"Scenario.Seed": "1", "Endpoint.URL": Hidden("http://a")}

func bubbled(t *testing.T, name string, f func(*testing.T, Place)) {
	t.Run(name, func(t *testing.T) {
		p := Place(t.TempDir())
		synctest.Test(t, func(t *testing.T) { f(t, p) })
	})
}

func enter(t *testing.T, p Place, i, n int) *Participant {
	s, err := Join(p, i, Terms{Shards: n, Facts: facts}, time.Minute, metrics.Result{})
	require.NoError(t, err)
	return s
}

type outcome struct {
	salt uint64
	// start is by the true clock.
	start time.Time
	err   error
}

// play takes the members through a run in which shard i warms up for i seconds and sends request i.
func play(t *testing.T, members ...*Participant) []outcome {
	all := make([]outcome, len(members))
	var running sync.WaitGroup
	for at, s := range members {
		running.Go(func() {
			o, i := &all[at], s.me.index
			r := metrics.Result{Target: metrics.Target{API: "chat"}}
			o.salt, _, o.err = s.Meet(t.Context())
			if o.err == nil {
				time.Sleep(time.Duration(i) * time.Second)
				r.Started, o.err = s.Start(t.Context())
				o.start = time.Now().Add(r.Started.Sub(s.now()))
			}
			if o.err != nil {
				r.Incomplete = o.err.Error()
			} else {
				r.Requests = []metrics.Request{{ID: i, Events: 1, First: 10 * ms, Done: time.Duration(20+i) * ms}}
				r.Spend = metrics.Spend{Requests: 1, Tokens: 10}
			}
			_, err := s.Leave(r)
			assert.NoError(t, err)
		})
	}
	running.Wait()
	return all
}

func playAll(t *testing.T, p Place, n int) []outcome {
	var members []*Participant
	for i := range n {
		members = append(members, enter(t, p, i, n))
	}
	return play(t, members...)
}

func only(t *testing.T, p Place, pattern string) string {
	found, _ := filepath.Glob(filepath.Join(p.run(1), pattern))
	require.Len(t, found, 1)
	return found[0]
}

func TestShardsAgree(t *testing.T) {
	bubbled(t, "on a salt and a start, anew for each run", func(t *testing.T, p Place) {
		var salts []uint64
		for range 2 {
			began := time.Now()
			all := playAll(t, p, 3)
			require.NoError(t, all[0].err)
			for _, o := range all {
				assert.Equal(t, all[0].salt, o.salt)
				assert.Zero(t, o.start.Sub(all[0].start))
			}
			assert.WithinRange(t, all[0].start, began.Add(2*time.Second+lead), began.Add(2*time.Second+lead+100*ms), "after the slowest warm-up")
			salts = append(salts, all[0].salt)

			set, err := Collect(p, facts, time.Hour)
			require.NoError(t, err)
			assert.Len(t, set.Pooled.Requests, 3)
			assert.Empty(t, set.Pooled.Warnings)
			require.NoError(t, errors.Join(set.Close(), set.Release()))
		}
		assert.NotEqual(t, salts[0], salts[1])
	})
	for _, skew := range []time.Duration{-time.Hour, -3 * time.Second, 3 * time.Second, time.Hour} {
		bubbled(t, fmt.Sprint("with a clock out by ", skew), func(t *testing.T, p Place) {
			members := []*Participant{enter(t, p, 0, 3), enter(t, p, 1, 3), enter(t, p, 2, 3)}
			members[1].now = func() time.Time { return time.Now().Add(skew) }
			all := play(t, members...)
			for _, o := range all {
				require.NoError(t, o.err)
				assert.WithinDuration(t, all[0].start, o.start, 110*ms, "one poll of the directory")
			}
			set, err := Collect(p, facts, time.Hour)
			require.NoError(t, err)
			assert.Contains(t, fmt.Sprint(set.Pooled.Warnings), "synchronise the clocks")
		})
	}
}

func TestShardsDoNotStart(t *testing.T) {
	bubbled(t, "past the time limit", func(t *testing.T, p Place) {
		began := time.Now()
		assert.ErrorContains(t, play(t, enter(t, p, 1, 3))[0].err, "shards 0, 2 of 3 did not arrive within 1m0s")
		assert.Equal(t, time.Minute, time.Since(began))
		assert.ErrorContains(t, play(t, enter(t, p, 0, 3))[0].err, "shard 1 left before the start")
		assert.Equal(t, time.Minute, time.Since(began), "the latecomer does not wait")
	})
	bubbled(t, "when told to stop", func(t *testing.T, p Place) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _, err := enter(t, p, 0, 2).Meet(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
	bubbled(t, "with one that was killed", func(t *testing.T, p Place) {
		enter(t, p, 0, 2)
		assert.ErrorContains(t, play(t, enter(t, p, 1, 2))[0].err, "shard 0 of 2 did not finish warming up")
	})
	bubbled(t, "long after the others", func(t *testing.T, p Place) {
		members := []*Participant{enter(t, p, 0, 2), enter(t, p, 1, 2)}
		members[1].now = func() time.Time {
			if _, err := os.Stat(members[1].path(members[1].me, stepClock)); err == nil && !members[1].started {
				time.Sleep(5 * time.Second)
			}
			return time.Now()
		}
		assert.ErrorContains(t, play(t, members...)[1].err, "learnt of the start")
	})
	for want, other := range map[string]Terms{
		"another number of shards": {Shards: 3, Facts: facts},
		"another Scenario.Seed":    {Shards: 2, Facts: Facts{"Scenario.Seed": "2", "Endpoint.URL": facts["Endpoint.URL"]}},
		"another budget":           {Shards: 2, Facts: facts, Limits: Facts{"budget": "5"}},
	} {
		bubbled(t, "with "+want, func(t *testing.T, p Place) {
			odd, err := Join(p, 1, other, time.Minute, metrics.Result{})
			require.NoError(t, err)
			for _, o := range play(t, enter(t, p, 0, 2), odd) {
				assert.ErrorContains(t, o.err, want)
			}
		})
	}
	bubbled(t, "over a run that was not merged", func(t *testing.T, p Place) {
		playAll(t, p, 2)
		for _, o := range playAll(t, p, 2) {
			assert.ErrorContains(t, o.err, "after deleting "+p.run(1))
		}
		require.NoError(t, os.RemoveAll(p.run(1)))
		assert.NoError(t, playAll(t, p, 2)[0].err)
	})
}

func TestMergeRefuses(t *testing.T) {
	remove := func(t *testing.T, p Place, patterns ...string) {
		for _, pattern := range patterns {
			require.NoError(t, os.Remove(only(t, p, pattern)))
		}
	}
	edit := func(t *testing.T, p Place, pattern, from, to string) {
		data, err := os.ReadFile(only(t, p, pattern))
		require.NoError(t, err)
		require.Contains(t, string(data), from)
		require.NoError(t, os.WriteFile(only(t, p, pattern), []byte(strings.Replace(string(data), from, to, 1)), 0o666))
	}
	another := func(t *testing.T) Place {
		other := Place(t.TempDir())
		playAll(t, other, 2)
		return other
	}
	for _, c := range []struct {
		name, want string
		spoil      func(*testing.T, Place)
	}{
		{"nothing", "no shard of this test", func(t *testing.T, p Place) { require.NoError(t, os.RemoveAll(p.run(1))) }},
		{"a missing shard", "shard 0 of 2 never arrived", func(t *testing.T, p Place) { remove(t, p, "0.*.joined", "0.*.ready", "0.*.clock", "0.*.left") }},
		{"a killed shard", "shard 1 of 2 left no result", func(t *testing.T, p Place) { remove(t, p, "1.*.left") }},
		{"a lost result", "if it cannot be restored", func(t *testing.T, p Place) { remove(t, p, "1.*.result") }},
		{"a superseded run", "shard 1 has come twice", func(t *testing.T, p Place) { enter(t, p, 1, 2) }},
		{"a run superseded by a larger", "another number of shards (3, not 2)", func(t *testing.T, p Place) { enter(t, p, 2, 3) }},
		{"an old run", "they ended 2h0m0s ago", func(*testing.T, Place) { time.Sleep(2 * time.Hour) }},
		{"a merged run", "they have been merged", func(t *testing.T, p Place) {
			set, err := Collect(p, facts, time.Hour)
			require.NoError(t, err)
			require.NoError(t, set.Close())
		}},
		{"a shard of another run", "mix of different runs", func(t *testing.T, p Place) {
			remove(t, p, "1.*.joined", "1.*.ready", "1.*.clock", "1.*.left")
			files, _ := filepath.Glob(filepath.Join(another(t).run(1), "1.*"))
			for _, file := range files {
				require.NoError(t, os.Rename(file, filepath.Join(p.run(1), filepath.Base(file))))
			}
		}},
		{"a result of another run", "mix of different runs", func(t *testing.T, p Place) {
			require.NoError(t, os.Rename(only(t, another(t), "1.*.result"), only(t, p, "1.*.result")))
		}},
		{"another scenario", "shard 1 has another Scenario.Seed (2, not 1) than this merge", func(t *testing.T, p Place) {
			edit(t, p, "1.*.joined", `"Scenario.Seed": "1"`, `"Scenario.Seed": "2"`)
		}},
		{"another target", "shard 0 has another Endpoint.URL than", func(t *testing.T, p Place) { edit(t, p, "0.*.joined", `"#`, `"#0`) }},
		{"another model", `found the model "b"`, func(t *testing.T, p Place) { edit(t, p, "1.*.result", `"api"`, `"model": "b", "api"`) }},
		{"a newer format", "upgrade streamslo", func(t *testing.T, p Place) { edit(t, p, "1.*.left", `"format": 1`, `"shards": [], "format": 2`) }},
		{"a damaged file", "is damaged", func(t *testing.T, p Place) { edit(t, p, "1.*.left", "}", "") }},
	} {
		bubbled(t, c.name, func(t *testing.T, p Place) {
			playAll(t, p, 2)
			_, err := Collect(p, facts, time.Hour)
			require.NoError(t, err)
			c.spoil(t, p)
			_, err = Collect(p, facts, time.Hour)
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func TestSummaryFailsUntilTheMerge(t *testing.T) {
	bubbled(t, "beside a run that passed", func(t *testing.T, p Place) {
		passes := func() bool {
			summary, err := report.Gather(t.Context(), string(p))
			require.NoError(t, err)
			return summary.Passed()
		}
		require.NoError(t, store.WriteResult(filepath.Join(string(p), "other.json"), &metrics.Result{Verdicts: []metrics.Verdict{{Status: metrics.Pass}}}))
		require.True(t, passes())
		playAll(t, p, 2)
		set, err := Collect(p, facts, time.Hour)
		require.NoError(t, err)
		require.NoError(t, set.Close())
		assert.False(t, passes())
		require.NoError(t, set.Release())
		assert.True(t, passes())
	})
}

func TestPool(t *testing.T) {
	shards := func(price metrics.Price) []*metrics.Result {
		target := metrics.Target{Price: price}
		return []*metrics.Result{
			{Target: target, Spend: metrics.Spend{USD: 1, Requests: 2, Tokens: 3}, Generator: metrics.Generator{Paused: 5 * ms}, Warnings: []metrics.Warning{{Text: "both"}}},
			{Target: target, Spend: metrics.Spend{USD: 1.5, Requests: 20, Tokens: 30}, Generator: metrics.Generator{Paused: 7 * ms}, Warnings: []metrics.Warning{{Text: "both"}, {Text: "one"}}, Incomplete: "why"},
		}
	}
	r := pool(shards(metrics.Price{OutputPerMtok: 1}))
	assert.Equal(t, metrics.Spend{USD: 2.5, Requests: 22, Tokens: 33}, r.Spend)
	assert.Equal(t, 7*ms, r.Generator.Paused)
	assert.Equal(t, []metrics.Warning{{Text: "each shard: both"}, {Text: "shard 1: one"}}, r.Warnings)
	assert.Equal(t, "shard 1: why", r.Incomplete)
	assert.Equal(t, 3.0, pool(shards(metrics.Price{PerHour: 6})).Spend.USD, "the longer ran for half an hour, at half the price")
}

func TestShares(t *testing.T) {
	rng := seed.Rand(1)
	for range 500 {
		w := make(Weights, 1+rng.IntN(8))
		users := len(w) + rng.IntN(20)
		requests := users + rng.IntN(200)
		w.Deal(requests, users)
		sends := make([]int, len(w))
		for id := range requests {
			sends[id%users%len(w)]++
		}
		spent := metrics.Spend{USD: 1, Requests: rng.IntN(9), Tokens: 7}
		limit := metrics.Spend{USD: 3, Requests: requests + spent.Requests + rng.IntN(3), Tokens: math.MaxInt}
		sum := spent
		for i := range w {
			part, err := w.Share(i, limit, spent, false)
			require.NoError(t, err)
			require.GreaterOrEqual(t, part.Requests, sends[i], "a run that fits its budget fits its shares")
			sum = budget.Sum(sum, part)
		}
		require.Equal(t, [2]int{limit.Requests, limit.Tokens}, [2]int{sum.Requests, sum.Tokens})
		require.InDelta(t, limit.USD, sum.USD, 1e-12)
	}

	w, none := Weights{2, 1, 1}, metrics.Spend{}
	for i := range w {
		for _, limit := range []metrics.Spend{{Requests: 2}, {Tokens: 2}, {USD: math.SmallestNonzeroFloat64}} {
			_, err := w.Share(i, limit, none, false)
			assert.Error(t, err, "a part of 0 would be no limit")
			_, err = w.Share(i, limit, limit, false)
			assert.Error(t, err)
		}
		part, err := w.Share(i, metrics.Spend{USD: 6}, none, true)
		assert.NoError(t, err)
		assert.Equal(t, metrics.Spend{USD: 2}, part)
	}
}

func TestSampleOfFormat1(t *testing.T) {
	const sample = Place("testdata/format1")
	if _, err := os.Stat(string(sample)); *update && err != nil {
		synctest.Test(t, func(t *testing.T) { playAll(t, sample, 2) })
	}
	set, err := Collect(sample, facts, math.MaxInt64)
	require.NoError(t, err)
	assert.Equal(t, []metrics.Request{{ID: 0, Events: 1, First: 10 * ms, Done: 20 * ms}, {ID: 1, Events: 1, First: 10 * ms, Done: 21 * ms}}, set.Pooled.Requests)
	assert.Equal(t, metrics.Spend{Requests: 2, Tokens: 20}, set.Pooled.Spend)
}

// Whatever one file of a run holds, a merge is refused or has every shard's requests.
func FuzzCollect(f *testing.F) {
	sample := os.DirFS("testdata/format1")
	names, err := fs.Glob(sample, "1/*")
	require.NoError(f, err)
	for i, name := range names {
		data, err := fs.ReadFile(sample, name)
		require.NoError(f, err)
		f.Add(uint8(i), data)
	}
	f.Fuzz(func(t *testing.T, file uint8, data []byte) {
		dir, name := t.TempDir(), names[int(file)%len(names)]
		require.NoError(t, os.CopyFS(dir, sample))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o666))
		if set, err := Collect(Place(dir), facts, math.MaxInt64); err == nil && filepath.Ext(name) != "."+stepResult {
			require.Len(t, set.Pooled.Requests, 2)
		}
	})
}
