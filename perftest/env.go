package perftest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
)

// FromEnv returns the live endpoint that the environment describes. With no PERFTEST_URL it skips
// the test, or fails it if PERFTEST_REQUIRE_LIVE=1. It reads no provider's own variables.
//
//	PERFTEST_URL, PERFTEST_MODEL, PERFTEST_API_KEY
//	PERFTEST_API                 chat, completions, responses or messages
//	PERFTEST_HEADERS             a JSON object of strings
//	PERFTEST_BODY                a JSON object of extra fields
//	PERFTEST_LIMIT_FIELD, PERFTEST_AZURE_API_VERSION, PERFTEST_METRICS_URL, PERFTEST_READY_TIMEOUT
//	PERFTEST_PRICE_PER_HOUR, PERFTEST_PRICE_OUTPUT_WEIGHT
//	PERFTEST_PRICE_INPUT, PERFTEST_PRICE_CACHED_INPUT, PERFTEST_PRICE_OUTPUT   dollars a million tokens
//	PERFTEST_BUDGET_USD, PERFTEST_BUDGET_TOKENS, PERFTEST_BUDGET_REQUESTS
//
// That budget covers the whole test process, beside any Endpoint.Budget for one call.
// Live tests must be run with -count=1, or go test would cache their result.
func FromEnv(t testing.TB) Endpoint {
	t.Helper()
	var env environment
	required := env.flag("PERFTEST_REQUIRE_LIVE")
	e := env.endpoint()
	switch {
	case e.URL == "" && required:
		t.Fatal("PERFTEST_REQUIRE_LIVE is set but PERFTEST_URL is not: set it to the endpoint to test")
	case e.URL == "" && env.text("PERFTEST_SHARD") != "":
		t.Fatal("PERFTEST_SHARD is set but PERFTEST_URL is not: give the shards and the merge the same URL")
	case env.err != nil:
		t.Fatal(env.err)
	case e.URL == "":
		t.Skip("no live endpoint: set PERFTEST_URL to run this test")
	}
	return e
}

// An environment reads variables, and gathers the mistakes in them.
// Variables are read inside tests, never in init, so that they are in the test cache's key.
type environment struct {
	read []string
	err  error
}

func (env *environment) fail(format string, args ...any) {
	env.err = errors.Join(env.err, fmt.Errorf(format, args...))
}

func (env *environment) text(name string) string {
	env.read = append(env.read, name)
	return strings.TrimSpace(os.Getenv(name))
}

func (env *environment) flag(name string) bool {
	value := env.text(name)
	on, err := strconv.ParseBool(value)
	if err != nil && value != "" {
		env.fail("%s is %q: give 1 or 0", name, value)
	}
	return on
}

func (env *environment) price(name string) float64 {
	value := env.text(name)
	x, err := strconv.ParseFloat(value, 64)
	if value != "" && (err != nil || !(x >= 0) || math.IsInf(x, 0)) {
		env.fail("%s is %q: give a plain number, 0 or more, such as 2.50", name, value)
	}
	return x
}

func (env *environment) duration(name string) time.Duration {
	value := env.text(name)
	d, err := time.ParseDuration(value)
	if value != "" && (err != nil || d <= 0) {
		env.fail("%s is %q: give a time above 0, such as 90s or 10m", name, value)
	}
	return d
}

// limit refuses 0, which whoever set it would not expect to mean no limit.
func (env *environment) limit(name string, whole bool) float64 {
	value := env.text(name)
	x, err := strconv.ParseFloat(value, 64)
	switch {
	case value == "":
	case whole && (err != nil || !(x >= 1 && x < 1e15) || x != math.Trunc(x)):
		env.fail("%s is %q: give a whole number above 0, or unset it for no limit", name, value)
	case err != nil || !(x > 0) || math.IsInf(x, 0):
		env.fail("%s is %q: give a plain number above 0, such as 2.50, or unset it for no limit", name, value)
	}
	return x
}

// object does not quote a bad value, which may hold a key.
func object[V any](env *environment, name, example string) (m map[string]V) {
	if value := env.text(name); value != "" {
		d := json.NewDecoder(strings.NewReader(value))
		d.UseNumber() // a seed must keep all its digits
		if !json.Valid([]byte(value)) || d.Decode(&m) != nil {
			env.fail("%s is not a JSON object like %s", name, example)
		}
	}
	return m
}

func (env *environment) api(name string) API {
	value := env.text(name)
	for api := Chat; api <= Messages; api++ {
		if value == "" || strings.EqualFold(value, api.String()) {
			return api
		}
	}
	env.fail("%s is %q: give chat, completions, responses or messages", name, value)
	return Chat
}

func (env *environment) endpoint() Endpoint {
	e := Endpoint{
		URL: env.text("PERFTEST_URL"), Model: env.text("PERFTEST_MODEL"), APIKey: env.text("PERFTEST_API_KEY"),
		API:             env.api("PERFTEST_API"),
		Header:          http.Header{},
		Body:            object[any](env, "PERFTEST_BODY", `{"ignore_eos": true}`),
		LimitField:      env.text("PERFTEST_LIMIT_FIELD"),
		AzureAPIVersion: env.text("PERFTEST_AZURE_API_VERSION"),
		MetricsURL:      env.text("PERFTEST_METRICS_URL"),
		ReadyTimeout:    env.duration("PERFTEST_READY_TIMEOUT"),
		Price: Price{
			PerHour:            env.price("PERFTEST_PRICE_PER_HOUR"),
			OutputWeight:       env.price("PERFTEST_PRICE_OUTPUT_WEIGHT"),
			InputPerMtok:       env.price("PERFTEST_PRICE_INPUT"),
			CachedInputPerMtok: env.price("PERFTEST_PRICE_CACHED_INPUT"),
			OutputPerMtok:      env.price("PERFTEST_PRICE_OUTPUT"),
		},
		fromEnv: true,
	}
	if e.Body == nil {
		e.Body = map[string]any{} // so that callers can add to it
	}
	for name, value := range object[string](env, "PERFTEST_HEADERS", `{"X-Team": "search"}`) {
		e.Header.Set(name, value)
	}
	env.refuseUnknown("PERFTEST_PRICE")
	e.shared = env.budget()
	return e
}

// budget returns the process's ledger for the budget that the environment sets.
func (env *environment) budget() *budget.Ledger {
	limit := budget.Amount{
		USD:      env.limit("PERFTEST_BUDGET_USD", false),
		Tokens:   int(env.limit("PERFTEST_BUDGET_TOKENS", true)),
		Requests: int(env.limit("PERFTEST_BUDGET_REQUESTS", true)),
	}
	if env.refuseUnknown("PERFTEST_BUDGET"); env.err != nil {
		return nil
	}
	ledger, _ := processBudgets.LoadOrStore(limit, &budget.Ledger{Name: "PERFTEST_BUDGET_USD, _TOKENS or _REQUESTS", Limit: limit})
	return ledger.(*budget.Ledger)
}

// underEnvBudget puts a live endpoint that was filled in by hand under the environment's budget too.
func (e *Endpoint) underEnvBudget() error {
	var env environment
	if e.shared == nil && e.live() {
		e.shared = env.budget()
	}
	return env.err
}

// processBudgets holds a ledger for each budget that the environment has set.
var processBudgets sync.Map

// refuseUnknown catches misspelt names, where one would quietly mean no limit.
func (env *environment) refuseUnknown(prefixes ...string) {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		for _, prefix := range prefixes {
			if strings.HasPrefix(name, prefix) && value != "" && !slices.Contains(env.read, name) {
				known := slices.DeleteFunc(slices.Clone(env.read), func(s string) bool { return !strings.HasPrefix(s, prefix) })
				env.fail("%s is not a setting: use %s", name, strings.Join(known, ", "))
			}
		}
	}
}
