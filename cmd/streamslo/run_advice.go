package main

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// flagNames gives the command's name for each Go name that a message may advise. Its keys are exported names, which never change,
// and not phrases, which do. A name with no counterpart only says where an error arose, and is dropped.
var flagNames = map[string]string{
	"Scenario.Requests": "-requests", "Scenario.Duration": "-duration", "Scenario.Warmup": "-warmup", "Scenario.Timeout": "-timeout",
	"Scenario.ExactSizes": "-exact", "Scenario.StopWhenDecided": "-stop-when-decided", "Scenario.Labels": "-label",
	"Scenario.Load": "", "Scenario.Workload": "", "Capacity": "-capacity",

	"fixtures.Synthetic": "", "inputTokens": "-in", "outputTokens": "-out", "fixtures.Uncached": "-uncached",
	"fixtures.Prompts": "-prompts", "DefaultLimit": "-out", "fixtures.Trace": "-trace", "Speedup": "-speedup",

	"Endpoint.URL": "-url", "Endpoint.Model": "-model", "Endpoint.Price": "a -price flag",
	"Endpoint.Budget.USD": "-budget-usd", "Endpoint.Budget.Tokens": "-budget-tokens", "Endpoint.Budget.Requests": "-budget-requests",
	"Endpoint.Body": "PERFTEST_BODY", "Endpoint.Header": "PERFTEST_HEADERS",
	"Endpoint.LimitField": "PERFTEST_LIMIT_FIELD", "Endpoint.ReadyTimeout": "PERFTEST_READY_TIMEOUT",

	"AtMost": "<=", "AtLeast": ">=", "Min": "min", "WorstWindow": ".worst", "Confidence": "@", "Part": ".part",
	"ServerGauge": serverGauge, "ServerCounter": serverCounter,
}

// goName matches a name with what may follow it: its arguments, its variable, or the colon before an error.
// It also matches quoted text, which is a user's or a server's and so stays.
const goName = `"(?:[^"\\]|\\.)*"|(\w+(?:\.\w+)*)(\([\w., ]*\)| \(PERFTEST_\w+\)|: )?`

// An adviser puts flags and variables in place of Go names, for someone who wrote no Go.
type adviser struct {
	names   map[string]string
	pattern *regexp.Regexp
}

func newAdviser(f *runFlags, env gate.Endpoint) adviser {
	names := maps.Clone(flagNames)
	for _, m := range measure.Table {
		if strings.Contains(m.Spelling(), "_") { // a single word, such as TTFT, reads better as it is, and -slo takes it
			names[m.Func] = m.Spelling()
		}
	}
	// A setting goes by the name under which it was given.
	source := func(flag, variable string, inEnv bool) string {
		if inEnv && !f.given[flag] {
			return variable
		}
		return "-" + flag
	}
	names["Endpoint.MetricsURL"] = source("metrics", "PERFTEST_METRICS_URL", env.MetricsURL != "")
	for _, p := range priceFlags {
		name := source(p.name, "PERFTEST_"+strings.ToUpper(strings.ReplaceAll(p.name, "-", "_")), *p.in(&env.Price) != 0)
		names[p.field], names["Price."+p.field] = name, name
	}
	budgets := slices.DeleteFunc([]string{"-budget-usd", "-budget-tokens", "-budget-requests"}, func(flag string) bool { return !f.given[flag[1:]] })
	names["Endpoint.Budget"] = strings.Join(budgets, " or ")

	pattern := goName
	for _, path := range []string{f.prompts, f.trace, f.reportDir} {
		if strings.ContainsAny(path, `/\-`) { // so that a Go name in it stays
			pattern = regexp.QuoteMeta(strings.ToValidUTF8(path, "?")) + "|" + pattern
		}
	}
	return adviser{names, regexp.MustCompile(pattern)}
}

// reword takes one of our own messages.
func (a adviser) reword(message string) string {
	return a.pattern.ReplaceAllStringFunc(message, func(s string) string {
		m := a.pattern.FindStringSubmatch(s)
		name, rest := m[1], m[2]
		args, isCall := strings.CutPrefix(strings.TrimSuffix(rest, ")"), "(")
		switch ours, known := a.names[name]; {
		case name == "P" && isCall:
			return "p" + args
		case name == "NoWarnings" && args != "" && isCall:
			var kinds []string
			for constant := range strings.SplitSeq(args, ", ") {
				kinds = append(kinds, string(warningKind(constant)))
			}
			return "-slo '" + noWarnings + "(" + strings.Join(kinds, ",") + ")'"
		case !known:
			return s
		case ours == "" || rest == "()" || rest == " ("+ours+")":
			return ours
		default:
			return ours + rest
		}
	})
}

// rewordResult changes the advice in r. Names and labels stay, and so do the messages that pass on a server's words.
func (a adviser) rewordResult(r *metrics.Result) {
	quotesServer := r.IncompleteReason == metrics.IncompleteFailures
	if !quotesServer {
		r.Incomplete = a.reword(r.Incomplete)
	}
	for i, v := range r.Verdicts {
		if !quotesServer || v.Subject != metrics.SubjectRun {
			r.Verdicts[i].Detail = a.reword(v.Detail)
		}
	}
	for i, w := range slices.Clone(r.Warnings) {
		if w.Kind != metrics.WarningWarmupFailed && w.Kind != metrics.WarningServerMetrics {
			r.Warnings[i].Text = a.reword(w.Text)
		}
	}
	for _, q := range r.Requests {
		if f := q.Failure; f != nil && f.Kind == metrics.FailureTimeout && f.Status == 0 {
			f.Message = a.reword(f.Message)
		}
	}
}
