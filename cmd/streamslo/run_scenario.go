package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/internal/workload"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/spec"
)

const (
	defaultRequests = 100
	requestsPerUser = 4
)

// levels are the numbers of users, or the rates. A trace has none.
func (f *runFlags) levels() []float64 {
	if f.trace == "" && len(f.users)+len(f.rates) == 0 {
		return []float64{1}
	}
	return slices.Concat(f.users, f.rates)
}

// loadAt is the load at one level, and the name of the function that makes it.
func (f *runFlags) loadAt(level float64) (l perftest.Load, function string) {
	switch {
	case f.poisson:
		l, function = perftest.Poisson(level), "Poisson"
	case f.rates != nil:
		l, function = perftest.Rate(level), "Rate"
	default:
		l, function = perftest.Users(int(level)), "Users"
	}
	return l.Think(f.think), function
}

// requestLimit is -requests, or its default where nothing else would end the run.
func (f *runFlags) requestLimit() int {
	if f.requests != 0 || f.duration != 0 || f.trace != "" {
		return f.requests
	}
	return max(defaultRequests, requestsPerUser*int(slices.Max(append([]float64{0}, f.users...))))
}

// scenarios returns one for each level, built as the test that -go prints builds its own.
// What was read of a file goes to log: at once, or else when done is called.
func (f *runFlags) scenarios(log io.Writer) (all []engine.Scenario, done func(), err error) {
	var options []fixtures.FileOption
	for _, o := range f.fileOptions {
		options = append(options, o.option)
	}
	s, summary := spec.Scenario{Workload: fixtures.Synthetic(f.in, f.out)}, ""
	done = func() {}
	switch {
	case f.trace != "":
		if s, summary, err = workload.ReadTrace(f.trace, options); err != nil {
			return nil, done, err
		}
	case f.prompts != "":
		prompts, err := workload.OpenPrompts(f.prompts, append(options, fixtures.DefaultLimit(f.out)))
		if err != nil {
			return nil, done, err
		}
		s.Workload = prompts
		if read, whole := prompts.Summary(); whole {
			summary = read
			break
		}
		done = func() {
			read, _ := prompts.Summary()
			fmt.Fprintln(log, page.Plain(read))
			prompts.Close()
		}
	}
	if summary != "" {
		fmt.Fprintln(log, page.Plain(summary))
	}
	if f.uncached {
		s.Workload = fixtures.Uncached(s.Workload)
	}
	s.Name, s.Labels, s.ExactSizes = cmp.Or(f.name, s.Name), f.labels, f.exact
	s.Requests, s.Duration, s.StopWhenDecided = f.requestLimit(), f.duration, f.stopWhenDecided
	s.Warmup, s.Timeout, s.Seed = f.warmup, f.timeout, f.seed
	if f.trace != "" {
		return []engine.Scenario{engine.Scenario(s)}, done, nil
	}
	s.Workload = noParts{s.Workload}
	for _, level := range f.levels() {
		s.Load, _ = f.loadAt(level)
		all = append(all, engine.Scenario(s))
	}
	return all, done, nil
}

// noParts says that a workload has none, so that an SLO on one is refused before the run.
type noParts struct{ spec.Workload }

func (noParts) Parts() []string { return []string{} }
