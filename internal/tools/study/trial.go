package main

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/montanaflynn/stats"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/seed"
)

const (
	sigma      = 0.5 // of the logarithm of a latency; the median is 1
	confidence = 0.95
)

var (
	percentiles = []float64{50, 90}
	rule        = infer.Rule{Tolerance: 0.05, Relative: true}
)

type study struct {
	trials int
	seed   uint64
	missed []string
}

// require records a target that was missed.
func (s *study) require(met bool, target string, args ...any) {
	if !met {
		s.missed = append(s.missed, fmt.Sprintf(target, args...))
	}
}

// outcome is one trial's result.
type outcome struct {
	decision infer.Decision
	requests int
	flagged  bool // the interval held the truth, or the breaches looked clustered
}

// model is a simulated system under one gate. Its fields key its randomness, so
// no figure depends on which others are run.
type model interface{ trial(*rand.Rand) outcome }

// tally holds shares of the trials, and their mean number of requests.
type tally struct{ pass, fail, flagged, requests, requestsErr float64 }

func (s *study) run(m model, trials int) tally {
	key := fnv.New64a()
	_, _ = fmt.Fprintf(key, "%#v", m) // a hash never fails
	var pass, fail, flagged float64
	requests := make([]float64, trials)
	for i := range trials {
		o := m.trial(seed.Rand(s.seed, key.Sum64(), uint64(i)))
		switch o.decision {
		case infer.Pass:
			pass++
		case infer.Fail:
			fail++
		case infer.Undecided:
		}
		if o.flagged {
			flagged++
		}
		requests[i] = float64(o.requests)
	}
	n, used := float64(trials), infer.MeanRun(requests)
	return tally{pass / n, fail / n, flagged / n, used.Value, used.StdErr}
}

// latencies draws n log-normal values, whose logarithms each have the given
// correlation with the one before.
func latencies(r *rand.Rand, n int, correlation float64) []float64 {
	out := make([]float64, n)
	z, fresh := r.NormFloat64(), math.Sqrt(1-correlation*correlation)
	for i := range out {
		z = correlation*z + fresh*r.NormFloat64()
		out[i] = math.Exp(sigma * z)
	}
	return out
}

func truePercentile(q float64) float64 { return math.Exp(stats.NormPpf(q/100, 0, sigma)) }

// stdErr is the Monte Carlo error of a share.
func stdErr(share float64, trials int) float64 {
	return math.Sqrt(share * (1 - share) / float64(trials))
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

func label(q float64) string { return fmt.Sprintf("p%g", q) }

// table prints as Markdown.
type table struct {
	title string
	rows  []string
}

func newTable(title string, trials int, columns ...any) table {
	t := table{title: fmt.Sprintf("%s (%d trials a figure)", title, trials)}
	t.add(columns...)
	t.rows = append(t.rows, strings.Repeat("|---", len(columns))+"|")
	return t
}

func (t *table) add(cells ...any) {
	t.rows = append(t.rows, fmt.Sprintf(strings.Repeat("| %v ", len(cells))+"|", cells...))
}

func (t table) String() string { return t.title + "\n\n" + strings.Join(t.rows, "\n") + "\n" }
