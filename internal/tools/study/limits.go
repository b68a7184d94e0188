package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/streamslo/streamslo/internal/infer"
)

const ceiling = 1000 // requests

// A system is given by its true percentile as a multiple of the SLO's limit.
const (
	clearlyGood = 0.5
	justMeets   = 0.999
	justMisses  = 1.001
	bad         = 1.25
	clearlyBad  = 2
)

// fixedRun sends all its requests and applies the binomial test.
type fixedRun struct {
	q, system, correlation float64
	requests               int
}

func (f fixedRun) trial(r *rand.Rand) outcome {
	limit := truePercentile(f.q) / f.system
	past, count := make([]bool, f.requests), 0
	for i, v := range latencies(r, f.requests, f.correlation) {
		if v > limit {
			past[i] = true
			count++
		}
	}
	d, _ := infer.Binomial(f.requests, count, 1-f.q/100, confidence)
	return outcome{decision: d, flagged: infer.Clustered(past)}
}

// stoppingRun is a closed loop that stops when decided. User u sends requests
// u, u+users, and so on, each of which lasts its latency.
type stoppingRun struct {
	q, system    float64
	users        int
	byCompletion bool // the mistake: judge requests as they finish
	ideal        bool // the bound: stop at the shortest clean run that Binomial passes
}

func (s stoppingRun) trial(r *rand.Rand) outcome {
	latency := latencies(r, ceiling, 0)
	start, end, order := make([]float64, ceiling), make([]float64, ceiling), make([]int, ceiling)
	for i := range ceiling {
		if i >= s.users {
			start[i] = end[i-s.users]
		}
		end[i], order[i] = start[i]+latency[i], i
	}
	if s.byCompletion {
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(end[a], end[b]) })
	}

	limit, allowed := truePercentile(s.q)/s.system, 1-s.q/100
	test, now := infer.NewSequential(allowed, confidence), 0.0
	for n, i := range order {
		now = max(now, end[i]) // a request is judged once all before it have finished
		d := test.Add(latency[i] > limit)
		if s.ideal {
			d, _ = infer.Binomial(n+1, 0, allowed, confidence)
		}
		if d != infer.Undecided {
			sent := 0
			for _, at := range start {
				if at <= now {
					sent++
				}
			}
			return outcome{decision: d, requests: sent}
		}
	}
	return outcome{requests: ceiling}
}

func (s *study) confidence() table {
	trials := 5 * s.trials
	t := newTable("Confidence 0.95", trials,
		"", "Requests", "Correlation", "Just misses, yet passes", "Just meets, yet fails", "Warned as clustered")
	for _, q := range percentiles {
		for _, f := range []fixedRun{{requests: 100}, {requests: ceiling}, {requests: ceiling, correlation: 0.8}} {
			misses := s.run(fixedRun{q, justMisses, f.correlation, f.requests}, trials)
			meets := s.run(fixedRun{q, justMeets, f.correlation, f.requests}, trials)
			t.add(label(q), f.requests, f.correlation, percent(misses.pass), percent(meets.fail), percent(misses.flagged))
			if f.correlation == 0 {
				s.require(misses.pass <= 1-confidence, "p%g of %d: a near miss passes in at most 5%%", q, f.requests)
			}
		}
	}
	return t
}

func (s *study) stopping() table {
	t := newTable("Stop when decided, 200 users", s.trials,
		"", "Percentile / limit", "Passes, in order of issue", "Fails, in order of issue", "Passes, in order of completion")
	for _, q := range percentiles {
		for _, system := range []float64{justMeets, justMisses, bad} {
			right := s.run(stoppingRun{q: q, system: system, users: 200}, s.trials)
			wrong := s.run(stoppingRun{q: q, system: system, users: 200, byCompletion: true}, s.trials)
			t.add(label(q), system, percent(right.pass), percent(right.fail), percent(wrong.pass))
			s.require(system < 1 || right.pass <= 1-confidence, "p%g at %g: stopping passes in at most 5%%", q, system)
		}
	}
	return t
}

// thriftyUsers is the most users at which stopping is held to a third of the
// ceiling. Beyond it the requests in flight outnumber those judged.
const thriftyUsers = 50

func (s *study) savings() table {
	users := []int{1, 10, 50, 100, 200}
	columns := []any{"", "System"}
	for _, u := range users {
		columns = append(columns, fmt.Sprintf("Users(%d)", u))
	}
	t := newTable("Mean requests sent, of 1,000", s.trials, columns...)
	worstErr, leastRight := 0.0, 1.0
	for _, q := range percentiles {
		for _, row := range []struct {
			name string
			stoppingRun
		}{
			{"clearly good", stoppingRun{q: q, system: clearlyGood}},
			{"clearly bad", stoppingRun{q: q, system: clearlyBad}},
			{"earliest valid pass", stoppingRun{q: q, system: clearlyGood, ideal: true}},
		} {
			cells := []any{label(q), row.name}
			for _, row.users = range users {
				got := s.run(row.stoppingRun, s.trials)
				cells = append(cells, fmt.Sprintf("%.0f", got.requests))
				right := got.pass
				if row.system > 1 {
					right = got.fail
				}
				worstErr, leastRight = max(worstErr, got.requestsErr), min(leastRight, right)
				s.require(row.users > thriftyUsers || got.requests <= ceiling/3,
					"p%g, %s, %d users: at most a third of the ceiling", q, row.name, row.users)
			}
			t.add(cells...)
		}
	}
	t.title += fmt.Sprintf("; standard error at most %.1f, verdict right in at least %s", worstErr, percent(leastRight))
	return t
}
