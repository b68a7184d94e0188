package main

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// flagNames gives the command's words for the Go names in the gate's messages.
var flagNames = map[string]string{
	"Scenario.Requests": "-requests", "Scenario.Duration": "-duration", "Scenario.Warmup": "-warmup", "Scenario.Timeout": "-timeout",
	"Scenario.ExactSizes": "-exact", "Scenario.StopWhenDecided": "-stop-when-decided", "StopWhenDecided": "-stop-when-decided", "Scenario.Labels": "-label",
	"Scenario.Load: ": "", "Scenario.Workload: ": "", "fixtures.Synthetic: inputTokens": "-in", "fixtures.Synthetic: outputTokens": "-out",
	"fixtures.Prompts: ": "-prompts: ", "fixtures.Trace: ": "-trace: ", "DefaultLimit: tokens": "-out", "Speedup: factor": "-speedup",
	"wrap the workload in fixtures.Uncached": "add -uncached", `set "ignore_eos" in Endpoint.Body`: "add -ignore-eos",
	"Endpoint.URL": "-url", "Endpoint.Model": "-model", "Endpoint.MetricsURL": "-metrics", "Endpoint.Price": "a -price flag",
	"Endpoint.Budget.USD": "-budget-usd", "Endpoint.Budget.Tokens": "-budget-tokens", "Endpoint.Budget.Requests": "-budget-requests",
	"Endpoint.Body (PERFTEST_BODY)": "PERFTEST_BODY", "Endpoint.Body": "PERFTEST_BODY", "Endpoint.Header": "PERFTEST_HEADERS",
	"Endpoint.LimitField (PERFTEST_LIMIT_FIELD)": "PERFTEST_LIMIT_FIELD", "Endpoint.LimitField": "PERFTEST_LIMIT_FIELD",
	"Endpoint.ReadyTimeout or ": "", "and set Duration": "and give -duration", "and set Requests": "and give -requests",
	"in place of Requests": "in place of -requests", "set PERFTEST_REPORT_DIR": "set -o or PERFTEST_REPORT_DIR",
	`{"gpu": "H100"}`: "gpu=H100", "Capacity's": "-capacity's",

	"AtMost": "<=", "AtLeast": ">=", "Min()": "min", "P takes": "it takes", "WorstWindow": ".worst", "Confidence": "@", "drop Part": "drop .part",
	"time.Minute": "1m", "300*time.Millisecond": "300ms", "use Stage, or take": "take", "with Stage": "with a Stage, in the test that -go prints",
	"ServerGauge": serverGauge, "ServerCounter": serverCounter, "give it to Run, or drop": "drop",
	"an ErrorRate or Goodput SLO": "an SLO on error_rate or goodput", "ErrorRate or Goodput": "error_rate or goodput", "Stall or TPOT": "stall or tpot",
	"judge E2E, RequestsPerSec, InputTokensPerSec or CostPerMtokIn": "judge e2e, requests_per_sec, input_tokens_per_sec or cost_per_mtok_in",
}

// An adviser rewrites the gate's messages for someone who gave flags and variables, and wrote no Go.
type adviser struct {
	words map[string]string
	// pattern matches each of words, two calls, and quoted text, which is a user's or a server's and so stays.
	pattern *regexp.Regexp
}

func newAdviser(f *runFlags, env gate.Endpoint) adviser {
	words := maps.Clone(flagNames)
	// A setting goes by the name under which it was given.
	source := func(flag, variable string, inEnv bool) string {
		return cmp.Or(when(inEnv && !f.given[flag], variable), "-"+flag)
	}
	words["Endpoint.MetricsURL"] = source("metrics", "PERFTEST_METRICS_URL", env.MetricsURL != "")
	for _, p := range priceFlags {
		name := source(p.name, "PERFTEST_"+strings.ToUpper(strings.ReplaceAll(p.name, "-", "_")), *p.in(&env.Price) != 0)
		words[p.field], words["Price."+p.field] = name, name
	}
	budgets := slices.DeleteFunc([]string{"-budget-usd", "-budget-tokens", "-budget-requests"}, func(flag string) bool { return !f.given[flag[1:]] })
	words["Endpoint.Budget"], words["Endpoint.Budget is in dollars"] = strings.Join(budgets, " or "), "-budget-usd is set"
	for _, path := range []string{f.prompts, f.trace, f.reportDir} {
		if _, ours := words[path]; path != "" && !ours {
			words[path] = path
		}
	}

	choices := []string{`NoWarnings\([\w., ]*\)`, `P\([\d.]+\)`}
	for _, word := range slices.SortedFunc(maps.Keys(words), func(a, b string) int { return len(b) - len(a) }) {
		choices = append(choices, regexp.QuoteMeta(strings.ToValidUTF8(word, "?")))
	}
	return adviser{words, regexp.MustCompile(`(?:` + strings.Join(choices, "|") + `)|"(?:[^"\\]|\\.)*"|\w+`)}
}

// reword takes one of our own messages.
func (a adviser) reword(message string) string {
	return a.pattern.ReplaceAllStringFunc(message, func(s string) string {
		name, arg, _ := strings.Cut(strings.TrimSuffix(s, ")"), "(")
		switch ours, known := a.words[s]; {
		case known:
			return ours
		case name == "P" && arg != "":
			return "p" + arg
		case name == "NoWarnings" && arg != "":
			var kinds []string
			for constant := range strings.SplitSeq(arg, ", ") {
				kinds = append(kinds, string(warningKind(constant)))
			}
			return "-slo '" + noWarnings + "(" + strings.Join(kinds, ",") + ")'"
		}
		return s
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
	for i, w := range measure.Warnings(r) {
		switch w.Kind {
		case metrics.WarningWarmupFailed:
		case metrics.WarningServerMetrics:
			ours, cause, found := strings.Cut(w.Text, ": ")
			r.Warnings[i] = a.reword(ours) + when(found, ": "+cause)
		default:
			r.Warnings[i] = a.reword(w.Text)
		}
	}
	for _, q := range r.Requests {
		if f := q.Failure; f != nil && f.Kind == metrics.FailureTimeout && f.Status == 0 {
			f.Message = a.reword(f.Message)
		}
	}
}
