package report

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"

	"github.com/streamslo/streamslo/internal/chart"
	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Comparison sets two sets of stored runs side by side: A at index 0, and B.
type Comparison struct {
	paths [2]string
	pairs []pair
	// groups holds each side's runs, paired or not.
	groups [2][]*runGroup
	// unusable says what is wrong with each file that is left out.
	unusable []string
}

// A runGroup is the runs of one side that repeat one another.
type runGroup struct {
	runs   []*storedRun
	paired bool
	// copies counts the results that were identical to one of runs.
	copies int
}

// A storedRun is what a comparison needs of a run. It keeps no requests.
type storedRun struct {
	about    metrics.Result
	title    string
	requests int
	// digest is the same for copies of one result.
	digest [sha256.Size]byte
	// figures go by the index in changes.
	figures       []figure
	step          step
	distributions map[*measure.Metric]chart.Chart
}

type figure struct {
	infer.Estimate
	estimated bool
	err       error
	profile   judge.Profile
}

// changes are the figures that a comparison shows.
var changes = func() []measure.Stat {
	all := []measure.Stat{
		measure.TTFT.Stat(measure.Mean), measure.TTFT.P(50), measure.TTFT.P(90), measure.TTFT.P(99),
		measure.TPOT.Stat(measure.Mean), measure.TPOT.P(50), measure.TPOT.P(90), measure.TPOT.P(99),
		measure.Stall.P(90), measure.Stall.Stat(measure.Max),
		measure.E2E.Stat(measure.Mean), measure.E2E.P(50), measure.E2E.P(90), measure.E2E.P(99),
	}
	for _, m := range measure.Totals {
		all = append(all, m.Stat(measure.Total))
	}
	return append(all, measure.ServerQueue.Stat(measure.Max), measure.KVCacheUse.Stat(measure.Max), measure.Preemptions.Stat(measure.Total))
}()

// Compare reads two results or directories of them, and pairs their runs. It fails only if a path cannot be used at all.
func Compare(ctx context.Context, a, b string) (*Comparison, error) {
	c := &Comparison{paths: [2]string{a, b}}
	for side, path := range c.paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be read: give a run's .json file, or a directory of them", page.Plain(path))
		}
		add := func(r *metrics.Result) { c.add(side, r) }
		var unread []string
		if info.IsDir() {
			unread, err = walk(ctx, path, add)
		} else if r, readErr := store.ReadResult(path); readErr != nil {
			err = readErr
		} else {
			add(r)
		}
		if err != nil {
			return nil, err
		}
		c.unusable = append(c.unusable, unread...)
		if len(c.groups[side])+len(c.unusable) == 0 {
			return nil, fmt.Errorf("no results under %s: give the directory in -o or PERFTEST_REPORT_DIR", page.Plain(path))
		}
	}
	c.pair()
	return c, nil
}

var sideNames = [2]string{"A", "B"}

func (c *Comparison) add(side int, r *metrics.Result) {
	if len(r.Requests) == 0 {
		c.unusable = append(c.unusable, fmt.Sprintf("%s of %s, %s, has no requests: %s", title(r), sideNames[side], r.Scenario.Load, cmp.Or(r.Incomplete, outcome(r))))
		return
	}
	run := storedRunOf(r)
	i := slices.IndexFunc(c.groups[side], func(s *runGroup) bool { return s.runs[0].repeats(run) })
	if i < 0 {
		i, c.groups[side] = len(c.groups[side]), append(c.groups[side], new(runGroup))
	}
	switch g := c.groups[side][i]; {
	case slices.ContainsFunc(g.runs, func(other *storedRun) bool { return other.digest == run.digest }):
		g.copies++ // as a repetition it would narrow the intervals
	case len(g.runs) > 0 && g.runs[0].about.Test.Curve == "" && r.Test.Curve != "": // curves are drawn from each group's first run
		g.runs = slices.Insert(g.runs, 0, run)
	default:
		g.runs = append(g.runs, run)
	}
}

func digestOf(r *metrics.Result) [sha256.Size]byte {
	h := sha256.New()
	fmt.Fprint(h, r.Started.UnixNano(), r.Incomplete)
	out := json.NewEncoder(h)
	for i := range r.Requests {
		_ = out.Encode(&r.Requests[i]) // it was read from JSON
	}
	return [sha256.Size]byte(h.Sum(nil))
}

func storedRunOf(r *metrics.Result) *storedRun {
	run := &storedRun{
		about:  metrics.Result{Test: r.Test, Scenario: r.Scenario, Target: r.Target, Virtual: r.Virtual},
		digest: digestOf(r), requests: len(r.Requests), step: stepOf(r), distributions: map[*measure.Metric]chart.Chart{},
	}
	run.title = title(&run.about)
	batches := measure.BatchesOf(r)
	for _, s := range changes {
		e, v, err := batches.Estimate(s)
		run.figures = append(run.figures, figure{e, v.Estimated, err, judge.ProfileOf(r, s, v.X)})
	}
	ranks := rankingsOf(r)
	for _, m := range swept {
		if c, ok := distribution(ranks, rankKey{metric: m}); ok {
			run.distributions[m] = c
		}
	}
	return run
}

// repeats reports whether other is the same load on the same configuration, as far as a result tells.
func (run *storedRun) repeats(other *storedRun) bool {
	return run.about.Scenario.Load == other.about.Scenario.Load && run.differsIn(other) == ""
}

// differsIn names the first thing, beside the load, that keeps two runs from being repetitions.
func (run *storedRun) differsIn(other *storedRun) string {
	a, b := &run.about, &other.about
	return cmp.Or(
		when(run.title != other.title || a.Test.Package != b.Test.Package, "test, name or labels"), when(a.Virtual != b.Virtual, "clock"),
		when(a.Scenario.Requests != b.Scenario.Requests || a.Scenario.Duration != b.Scenario.Duration, "requests or duration"),
		when(run.server() != other.server(), "URL"), when(a.Target.Model != b.Target.Model, "model"), when(a.Target.API != b.Target.API, "API"),
		when(a.Target.Body != b.Target.Body, "body"), when(a.Target.Price != b.Target.Price, "price"),
		when(a.Scenario.Workload != b.Scenario.Workload && a.Scenario.Seed == b.Scenario.Seed, "workload"))
}

// server is the run's URL. A test's is without a port on loopback, as one that starts its own server gets a new port each time.
func (run *storedRun) server() string {
	if u, err := url.Parse(run.about.Target.URL); err == nil && run.about.Test.Package != "" && net.ParseIP(u.Hostname()).IsLoopback() {
		return u.Hostname() + u.Path
	}
	return run.about.Target.URL
}

// A pair is a group of each side.
type pair [2]*runGroup

// pairKeys go from strict to loose. Names and labels often differ on purpose: they say which configuration a run had.
var pairKeys = []func(*storedRun) string{
	func(r *storedRun) string {
		return fmt.Sprintf("%q %q %q %q %q %q", r.about.Test.Package, r.title, r.about.Scenario.Load, r.about.Scenario.Workload, r.server(), r.about.Target.Body)
	},
	func(r *storedRun) string {
		return fmt.Sprintf("%q %q %q %q", r.about.Test.Package, r.title, r.about.Scenario.Load, r.about.Scenario.Workload)
	},
	func(r *storedRun) string {
		return fmt.Sprintf("%q %q %q %q", r.about.Test.Package, r.about.Test.Name, r.about.Scenario.Name, r.about.Scenario.Load)
	},
	func(r *storedRun) string {
		return fmt.Sprintf("%q %q %q %q", r.about.Test.Package, r.about.Test.Name, r.about.Scenario.Load, r.about.Scenario.Workload)
	},
	func(r *storedRun) string {
		return fmt.Sprintf("%q %q %q", r.about.Test.Package, r.about.Test.Name, r.about.Scenario.Load)
	},
	func(r *storedRun) string {
		return fmt.Sprintf("%q %q", r.about.Scenario.Load, r.about.Scenario.Workload)
	},
}

// pair matches groups by the strictest key under which each side has just one.
func (c *Comparison) pair() {
	keys := pairKeys
	if len(c.groups[0]) == 1 && len(c.groups[1]) == 1 { // those are what the user means, however they differ
		keys = []func(*storedRun) string{func(*storedRun) string { return "" }}
	}
	for _, key := range keys {
		var left [2]map[string][]*runGroup
		for side, groups := range c.groups {
			left[side] = map[string][]*runGroup{}
			for _, s := range groups {
				if k := key(s.runs[0]); !s.paired {
					left[side][k] = append(left[side][k], s)
				}
			}
		}
		for k, a := range left[0] {
			if b := left[1][k]; len(a) == 1 && len(b) == 1 {
				a[0].paired, b[0].paired = true, true
				c.pairs = append(c.pairs, pair{a[0], b[0]})
			}
		}
	}
	order := func(a, b *runGroup) int {
		x, y := a.runs[0], b.runs[0]
		return cmp.Or(cmp.Compare(x.about.Test.Package, y.about.Test.Package), cmp.Compare(x.name(), y.name()),
			cmp.Compare(x.step.level, y.step.level), cmp.Compare(x.about.Scenario.Load, y.about.Scenario.Load), cmp.Compare(x.about.Scenario.Workload, y.about.Scenario.Workload))
	}
	slices.SortStableFunc(c.pairs, func(a, b pair) int { return order(a[0], b[0]) })
	slices.SortStableFunc(c.groups[0], order)
	slices.SortStableFunc(c.groups[1], order)
}

// Comparable reports whether there is a pair, every pair is like with like, and every file could be used.
func (c *Comparison) Comparable() bool {
	return len(c.pairs) > 0 && len(c.unusable) == 0 && !slices.ContainsFunc(c.pairs, func(p pair) bool { return len(p.obstacles()) > 0 })
}

// Outcome is the comparison in one line.
func (c *Comparison) Outcome() string {
	s := text.Count(len(c.pairs), "pair") + " compared"
	if n := len(slices.DeleteFunc(slices.Clone(c.pairs), func(p pair) bool { return len(p.obstacles()) == 0 })); n > 0 {
		s = fmt.Sprintf("%d of %s not comparable", n, text.Count(len(c.pairs), "pair"))
	} else if len(c.pairs) == 0 {
		s = "not comparable: no run of A has just one run of B with the same load"
	}
	if n := len(c.unpaired()); n > 0 {
		s += ", " + text.Count(n, "run") + " without a partner"
	}
	return s + when(len(c.unusable) > 0, ", "+text.Count(len(c.unusable), "file")+" left out")
}

// unpaired names each group that has no partner, and says why.
func (c *Comparison) unpaired() (names []string) {
	for side, groups := range c.groups {
		for _, s := range groups {
			if !s.paired {
				names = append(names, s.name(side)+": "+c.whyUnpaired(side, s)+s.fault(0, "; "))
			}
		}
	}
	return names
}

func (c *Comparison) whyUnpaired(side int, s *runGroup) string {
	run := s.runs[0]
	atLoad := func(side int) []*runGroup {
		return slices.DeleteFunc(slices.Clone(c.groups[side]), func(g *runGroup) bool { return g.runs[0].about.Scenario.Load != run.about.Scenario.Load })
	}
	others := atLoad(1 - side)
	if len(others) == 0 {
		return sideNames[1-side] + " has no run at that load"
	}
	for _, side := range []int{side, 1 - side} {
		if g := atLoad(side); len(g) > 1 {
			return fmt.Sprintf("%s has runs at that load that differ in their %s, so give the two files to compare", sideNames[side], g[0].runs[0].differsIn(g[1].runs[0]))
		}
	}
	return "the run of " + sideNames[1-side] + " at that load differs in its test and workload"
}

func (s *runGroup) name(side int) string {
	return fmt.Sprintf("%s of %s, %s", s.runs[0].name(), sideNames[side], s.runs[0].about.Scenario.Load)
}
