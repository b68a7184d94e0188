package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/public"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/perftest"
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
func (f *runFlags) scenarios(files *fileHost) (all []engine.Scenario, err error) {
	var s perftest.Scenario
	switch {
	case f.trace != "":
		s = fixtures.Trace(files, f.trace, fixtures.Speedup(f.speedup))
	case f.prompts != "":
		s.Workload = fixtures.Prompts(files, f.prompts, fixtures.DefaultLimit(f.out))
	default:
		s.Workload = fixtures.Synthetic(f.in, f.out)
	}
	if files.err != nil {
		return nil, files.err
	}
	if f.uncached {
		s.Workload = fixtures.Uncached(s.Workload)
	}
	s.Name, s.Labels, s.ExactSizes = cmp.Or(f.name, s.Name), f.labels, f.exact
	s.Requests, s.Duration, s.StopWhenDecided = f.requestLimit(), f.duration, f.stopWhenDecided
	s.Warmup, s.Timeout, s.Seed = f.warmup, f.timeout, f.seed
	if f.trace != "" {
		return []engine.Scenario{public.Scenario(s)}, nil
	}
	for _, level := range f.levels() {
		s.Load, _ = f.loadAt(level)
		in := public.Scenario(s)
		in.Parts = []string{} // only a trace can have any
		all = append(all, in)
	}
	return all, nil
}

// A fileHost stands in for the test that package fixtures opens a file for. It has only the methods that those functions call.
type fileHost struct {
	testing.TB
	log      io.Writer
	err      error
	cleanups []func()
}

func (h *fileHost) Helper()                           {}
func (h *fileHost) Cleanup(f func())                  { h.cleanups = append(h.cleanups, f) }
func (h *fileHost) Fatalf(format string, args ...any) { h.err = fmt.Errorf(format, args...) }

func (h *fileHost) Logf(format string, args ...any) {
	fmt.Fprintln(h.log, page.Plain(fmt.Sprintf(format, args...)))
}

func (h *fileHost) close() {
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
}
