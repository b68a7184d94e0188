package main

import (
	"fmt"

	"github.com/streamslo/streamslo/internal/infer"
)

const (
	regression = 0.10
	mustPass   = 0.99 // of identical systems
	mustFail   = 0.95 // of regressions
	pairs      = 20
)

// design is a gate at one size: requests a side if paired, else requests a run.
type design struct {
	q        float64
	runs     int // 0 for the paired gate
	requests int
}

// chosen holds the sizes that search found.
var chosen = []design{
	{50, 0, 3500}, {90, 0, 6500},
	{50, infer.MaxRuns, 4500}, {90, infer.MaxRuns, 7500},
}

func (d design) model(worse float64) model {
	if d.runs == 0 {
		return pairedGate{q: d.q, worse: worse, size: d.requests / pairs, first: pairs, blocks: pairs}
	}
	return baselineGate{q: d.q, worse: worse, runs: d.runs, requests: d.requests}
}

func (d design) String() string {
	if d.runs == 0 {
		return fmt.Sprintf("paired, %d block pairs", pairs)
	}
	return fmt.Sprintf("baseline of %d runs", d.runs)
}

// search raises each size in steps of 500 until both targets are met by two
// standard errors, so that other seeds meet them too.
func (s *study) search() table {
	t := newTable("Search", s.trials, "Gate", "", "Requests", "Identical: pass", "10% worse: fail")
	clears := func(share, target float64) bool { return share-2*stdErr(share, s.trials) >= target }
	for _, d := range chosen {
		met := false
		for d.requests = 1000; d.requests <= 10_000 && !met; d.requests += 500 {
			pass, fail := s.run(d.model(0), s.trials).pass, "not run"
			if clears(pass, mustPass) {
				share := s.run(d.model(regression), s.trials).fail
				met, fail = clears(share, mustFail), percent(share)
			}
			t.add(d, label(d.q), d.requests, percent(pass), fail)
		}
		s.require(met, "%v, p%g: a size of at most 10,000", d, d.q)
	}
	return t
}

// verdicts gives the four shares that matter, and the tallies behind them.
func (s *study) verdicts(at func(worse float64) model) (cells []any, same, worse tally) {
	same, worse = s.run(at(0), s.trials), s.run(at(regression), s.trials)
	return []any{percent(same.pass), percent(same.fail), percent(worse.fail), percent(worse.pass)}, same, worse
}

var verdictColumns = []any{"Identical: pass", "Identical: fail", "10% worse: fail", "10% worse: pass"}

func (s *study) comparisons() table {
	t := newTable("Comparisons", s.trials, append([]any{"Gate", "", "Requests"}, verdictColumns...)...)
	tooSmall := []design{{90, 0, 200}, {90, 0, 1000}, {90, infer.MaxRuns, 200}, {50, 5, 4500}, {50, infer.MinRuns, 4500}}
	for i, d := range append(chosen, tooSmall...) {
		cells, same, worse := s.verdicts(d.model)
		t.add(append([]any{d, label(d.q), d.requests}, cells...)...)
		if i < len(chosen) {
			s.require(same.pass >= mustPass && worse.fail >= mustFail, "%v, p%g: 99%% pass and 95%% fail", d, d.q)
		}
	}
	return t
}

func (s *study) growing() table {
	columns := append([]any{"", "Block", "Pairs"}, verdictColumns...)
	t := newTable("Adding blocks", s.trials, append(columns, "Mean requests a side: identical", "10% worse")...)
	for _, g := range []pairedGate{{q: 50, size: 100, first: 8, blocks: 64}, {q: 90, size: 100, first: 8, blocks: 128}} {
		cells, same, worse := s.verdicts(func(worse float64) model { g.worse = worse; return g })
		row := append([]any{label(g.q), g.size, fmt.Sprintf("%d to %d", g.first, g.blocks)}, cells...)
		t.add(append(row, fmt.Sprintf("%.0f", same.requests), fmt.Sprintf("%.0f", worse.requests))...)
		s.require(same.pass >= mustPass && worse.fail >= mustFail, "adding blocks, p%g: 99%% pass and 95%% fail", g.q)
	}
	return t
}

func (s *study) coverage() table {
	t := newTable("Coverage of the paired 99% interval", s.trials,
		"", "Pairs x block", "Requests are", "Jackknife alone", "Per block alone", "The larger")
	for _, row := range []struct {
		name string
		pairedGate
	}{
		{"independent", pairedGate{q: 50, blocks: 4, size: 25}},
		{"independent", pairedGate{q: 50, blocks: 40, size: 5}},
		{"independent", pairedGate{q: 90, blocks: 8, size: 25}},
		{"independent", pairedGate{q: 90, blocks: 40, size: 5}},
		{"correlated 0.9", pairedGate{q: 50, blocks: 8, size: 50, correlation: 0.9}},
		{"correlated 0.9", pairedGate{q: 90, blocks: 8, size: 50, correlation: 0.9}},
		{"in blocks that differ by 20%", pairedGate{q: 90, blocks: 8, size: 50, blockNoise: 0.2}},
		{"2% five times slower", pairedGate{q: 99, blocks: 20, size: 50, slowShare: 0.02}},
		{"independent", pairedGate{q: 99, blocks: 20, size: 10}},
		{"independent", pairedGate{q: 100, blocks: 20, size: 10}},
	} {
		row.first = row.blocks
		cells := []any{label(row.q), fmt.Sprintf("%d x %d", row.blocks, row.size), row.name}
		for _, row.only = range []estimator{jackknifeOnly, perBlockOnly, both} {
			cells = append(cells, percent(s.run(row.pairedGate, s.trials).flagged))
		}
		t.add(cells...)
	}
	return t
}
