package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/format"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/endpoint"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// A goFile is a test's body as it is written, and the packages that it has used.
type goFile struct {
	strings.Builder
	usesTime, usesMetrics bool
}

func (g *goFile) line(format string, args ...any) { fmt.Fprintf(g, format+"\n", args...) }

// writeTest prints the run as a test file. What came from the environment stays there, for FromEnv to read.
func (f *runFlags) writeTest(to io.Writer, scenarios []engine.Scenario) error {
	if err := f.checkForTest(scenarios); err != nil {
		return err
	}
	var g goFile
	f.writeEndpoint(&g)
	f.writeScenario(&g)
	slos := ""
	if len(f.parsedSLOs) > 0 {
		slos = ", slos..."
		g.line("slos := []perftest.SLO{")
		for _, p := range f.parsedSLOs {
			p.stat.Part = f.redact(p.stat.Part)
			g.line("%s,", g.slo(p))
		}
		g.line("}")
	}
	switch loads := f.goLoads(&g); {
	case f.capacity:
		g.line("curve := perftest.Capacity(t, endpoint, scenario, %s, %s%s)", loads[0], loads[1], slos)
		g.line(`t.Log("to gate on it, compare this with the load that you need:", curve.Capacity)`)
	case len(loads) > 1:
		g.line("loads := []perftest.Load{%s}", strings.Join(loads, ", "))
		g.line("perftest.Sweep(t, endpoint, scenario, loads%s)", slos)
	default:
		g.line("perftest.Run(t, endpoint, scenario%s)", slos)
	}

	const module = `"github.com/streamslo/streamslo/`
	imports := []string{`"testing"`, when(g.usesTime, `"time"`), "\n" + when(slos != "", module+`assertions"`), module + `fixtures"`, module + `perftest"`, when(g.usesMetrics, module+`perftest/metrics"`)}
	source, err := format.Source(fmt.Appendf(nil, "package perf_test\n\nimport (\n%s\n)\n\n"+
		"// TestServer is skipped until it has a server. Run it with:\n//\n//\t%s\nfunc TestServer(t *testing.T) {\n%s}\n",
		strings.Join(slices.DeleteFunc(imports, func(s string) bool { return s == "" }), "\n"), f.testCommand(), g.String()))
	if err == nil {
		_, err = to.Write(source)
	}
	return err
}

// checkForTest finds the mistakes that the test would meet whatever its environment. That may yet give it a price, and its author a model.
func (f *runFlags) checkForTest(scenarios []engine.Scenario) error {
	e := f.endpoint
	e.Price = cmp.Or(e.Price, metrics.Price{InputPerMtok: 1})
	in := gate.SettingOf(&e, scenarios[0], nil)
	in.Billing.Recorded = true
	errs := []error{measure.ValidPrice(e.Price), budget.Validate(e.Budget, e.Price), judge.Validate(f.slos(), in)}
	for _, s := range scenarios {
		errs = append(errs, s.Validate())
	}
	if levels := f.levels(); f.capacity && levels[0] > levels[1] {
		errs = append(errs, errors.New("-capacity's range runs down: give the lower load first"))
	}
	_, err := scenarios[0].Workload.Next(spec.Draw{})
	return errors.Join(append(errs, err)...)
}

func (f *runFlags) testCommand() string {
	command := "PERFTEST_URL=" + shellWord(cmp.Or(endpoint.Describe(&f.endpoint).URL, "http://localhost:8000"))
	if f.given["o"] {
		command += " PERFTEST_REPORT_DIR=" + shellWord(f.redact(f.reportDir))
	}
	return strings.ReplaceAll(command, "\uFEFF", "") + " go test -count=1 -run TestServer ." // Go source may not hold a byte order mark
}

func (f *runFlags) writeEndpoint(g *goFile) {
	e := &f.endpoint
	g.line("endpoint := perftest.FromEnv(t)")
	set := func(flag, field string, value any) {
		if f.given[flag] {
			g.line("endpoint.%s = %v", field, value)
		}
	}
	api := e.API.String()
	set("model", "Model", f.quote(e.Model))
	set("api", "API", "perftest."+strings.ToUpper(api[:1])+api[1:])
	set("metrics", "MetricsURL", f.quote(e.MetricsURL))
	if f.ignoreEOS {
		set("ignore-eos", `Body["ignore_eos"]`, true)
	}
	for _, p := range f.prices() {
		set(p.name.Flag[1:], p.name.Go, *p.value)
	}
	set("budget-usd", "Budget.USD", e.Budget.USD)
	set("budget-tokens", "Budget.Tokens", e.Budget.Tokens)
	set("budget-requests", "Budget.Requests", e.Budget.Requests)
	g.line("")
}

// quote writes a string of the user's without the endpoint's secrets.
func (f *runFlags) quote(s string) string { return strconv.Quote(f.redact(s)) }

func (f *runFlags) writeScenario(g *goFile) {
	var fields [][2]string
	set := func(on bool, field string, value func() string) {
		if on {
			fields = append(fields, [2]string{field, value()})
		}
	}
	plain := func(value any) func() string { return func() string { return fmt.Sprint(value) } }
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(f.labels)) {
		labels = append(labels, f.quote(key)+": "+f.quote(f.labels[key]))
	}
	workload := fmt.Sprintf("fixtures.Synthetic(%d, %d)", f.in, f.out)
	if f.prompts != "" {
		workload = fmt.Sprintf("fixtures.Prompts(t, %s, fixtures.DefaultLimit(%d)%s)", goPath(f.prompts), f.out, f.goFileOptions(g))
	}
	if f.uncached {
		workload = "fixtures.Uncached(" + workload + ")"
	}
	set(f.name != "", "Name", plain(f.quote(f.name)))
	set(labels != nil, "Labels", plain("map[string]string{"+strings.Join(labels, ", ")+"}"))
	set(len(f.levels()) == 1, "Load", func() string { return f.goLoads(g)[0] })
	set(f.trace == "", "Workload", plain(workload))
	set(f.exact, "ExactSizes", plain(true))
	set(f.requestLimit() != 0, "Requests", plain(f.requestLimit()))
	set(f.duration != 0, "Duration", func() string { return g.duration(f.duration) })
	set(f.stopWhenDecided, "StopWhenDecided", plain(true))
	set(f.warmup != 0, "Warmup", plain(f.warmup))
	set(f.timeout != 0, "Timeout", func() string { return g.duration(f.timeout) })
	set(f.seed != 0, "Seed", plain(f.seed))

	if f.trace+f.prompts != "" {
		g.line("// Before you commit this test, move the file to testdata and give its relative path.")
	}
	if f.trace != "" {
		g.line("scenario := fixtures.Trace(t, %s%s)", goPath(f.trace), f.goFileOptions(g))
		for _, field := range fields {
			g.line("scenario.%s = %s", field[0], field[1])
		}
		return
	}
	g.line("scenario := perftest.Scenario{")
	for _, field := range fields {
		g.line("%s: %s,", field[0], field[1])
	}
	g.line("}")
}

// goFileOptions writes each with a comma before it.
func (f *runFlags) goFileOptions(g *goFile) (code string) {
	for _, o := range f.fileOptions {
		var args []string
		for _, arg := range o.args {
			if d, ok := arg.(time.Duration); ok {
				args = append(args, g.duration(d))
			} else {
				args = append(args, fmt.Sprintf("%#v", arg))
			}
		}
		code += ", " + o.name.Go + "(" + strings.Join(args, ", ") + ")"
	}
	return code
}

// goPath is absolute, because go test runs in the package's directory.
func goPath(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	return strconv.Quote(path)
}

func (f *runFlags) goLoads(g *goFile) (loads []string) {
	for _, level := range f.levels() {
		_, function := f.loadAt(level)
		load := "perftest." + function + "(" + strconv.FormatFloat(level, 'f', -1, 64) + ")"
		if f.think != 0 {
			load += ".Think(" + g.duration(f.think) + ")"
		}
		loads = append(loads, load)
	}
	return loads
}

func (g *goFile) slo(p parsedSLO) string {
	if p.noWarnings != nil {
		g.usesMetrics = g.usesMetrics || len(p.noWarnings.Except) > 0
		return "assertions." + p.noWarnings.GoString()
	}
	s, m := p.stat, p.stat.Metric
	var limits []string
	for _, l := range s.Limits {
		limits = append(limits, fmt.Sprintf("assertions.%s().Limit(%s)", l.Metric.Func, g.value(l.Value, l.Metric.Unit)))
	}
	code := "assertions." + m.Func + "(" + strings.Join(limits, ", ") + ")"
	if m.Func == "" {
		code = fmt.Sprintf("assertions.Server%s(%q)", cmp.Or(when(m.Counter, "Counter"), "Gauge"), m.Series)
	}
	code += when(s.Kind != measure.Total, "."+s.Kind.Method()+"("+when(s.Kind == measure.Percentile, fmt.Sprint(s.Q))+")")
	code += when(s.Part != "", ".Part("+strconv.Quote(s.Part)+")")
	code += when(s.Admitted, ".Admitted()")
	if s.Windowed {
		code += ".WorstWindow(" + g.duration(s.Window) + ")"
	}
	code += cmp.Or(when(p.atLeast, ".AtLeast("), ".AtMost(") + g.value(p.limit, m.Unit) + ")"
	if p.confidence != nil {
		code += fmt.Sprintf(".Confidence(%v)", *p.confidence)
	}
	return code
}

func (g *goFile) value(x float64, unit measure.Unit) string {
	if unit == measure.Nanos {
		return g.duration(time.Duration(x))
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

// duration writes d in the largest unit that it is a whole number of.
func (g *goFile) duration(d time.Duration) string {
	units := []time.Duration{time.Hour, time.Minute, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	i := slices.IndexFunc(units, func(unit time.Duration) bool { return d%unit == 0 })
	if d == 0 {
		return "0"
	}
	g.usesTime = true
	return when(d != units[i], fmt.Sprintf("%d * ", d/units[i])) + "time." + []string{"Hour", "Minute", "Second", "Millisecond", "Microsecond", "Nanosecond"}[i]
}

func when(on bool, s string) string {
	if on {
		return s
	}
	return ""
}
