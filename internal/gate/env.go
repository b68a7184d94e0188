package gate

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/shard"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Env is what the PERFTEST variables and GitHub Actions ask of a call.
type Env struct {
	Update, LogRequests bool
	ReportDir           string
	GitHub              bool
	StepSummary         string
	Shard               shard.Setting
	// Err holds the mistakes in Update and LogRequests.
	Err error

	// Endpoint has no URL if none is set. EndpointErr holds the mistakes in it, its budget's among them.
	Endpoint    Endpoint
	EndpointErr error
	// RequireLive says why a missing URL is an error and not a reason to skip, or is nil.
	RequireLive error

	shardErr  error
	budget    *budget.Ledger
	budgetErr error
}

// ReadEnv is the one place that reads the environment. Call it inside a test, never
// in init: only then are the variables part of the key of go test's cache.
func ReadEnv() Env {
	var vars envReader
	env := Env{
		Update: vars.flag("PERFTEST_UPDATE"), ReportDir: vars.text("PERFTEST_REPORT_DIR"),
		GitHub: os.Getenv("GITHUB_ACTIONS") == "true", StepSummary: os.Getenv("GITHUB_STEP_SUMMARY"),
	}
	log := vars.text("PERFTEST_LOG")
	if env.LogRequests = log == "requests"; log != "" && !env.LogRequests {
		vars.fail(`PERFTEST_LOG is %q: give "requests", or unset it`, log)
	}
	env.Err = vars.mistakes()

	shardValue := vars.text("PERFTEST_SHARD")
	env.Shard, env.shardErr = shard.ParseSetting(shardValue, vars.duration("PERFTEST_SHARD_WAIT"))
	vars.refuseUnknown("PERFTEST_SHARD")
	env.shardErr = errors.Join(vars.mistakes(), env.shardErr)

	env.budget = vars.budget()
	env.budgetErr = vars.mistakes()

	if vars.flag("PERFTEST_REQUIRE_LIVE") {
		env.RequireLive = errors.New("PERFTEST_REQUIRE_LIVE is set but PERFTEST_URL is not: set it to the endpoint to test")
	} else if shardValue != "" {
		env.RequireLive = errors.New("PERFTEST_SHARD is set but PERFTEST_URL is not: give the shards and the merge the same URL")
	}
	env.Endpoint = vars.endpoint()
	env.Endpoint.Origin = Origin{FromEnv: true, EnvBudget: env.budget}
	env.EndpointErr = errors.Join(vars.mistakes(), env.budgetErr)
	return env
}

func (env *envReader) api(name string) int {
	value := env.text(name)
	index := slices.IndexFunc(stream.APIs, func(api *stream.API) bool { return value == "" || strings.EqualFold(value, api.Name) })
	if index < 0 {
		env.fail("%s is %q: give %s", name, value, apiChoices(strings.ToLower))
	}
	return max(index, 0)
}

func (env *envReader) endpoint() Endpoint {
	e := Endpoint{
		URL: env.text("PERFTEST_URL"), Model: env.text("PERFTEST_MODEL"), APIKey: env.text("PERFTEST_API_KEY"),
		API:             env.api("PERFTEST_API"),
		Header:          http.Header{},
		Body:            object[any](env, "PERFTEST_BODY", `{"ignore_eos": true}`),
		LimitField:      env.text("PERFTEST_LIMIT_FIELD"),
		CacheControl:    env.flag("PERFTEST_CACHE_CONTROL"),
		AzureAPIVersion: env.text("PERFTEST_AZURE_API_VERSION"),
		MetricsURL:      env.text("PERFTEST_METRICS_URL"),
		ReadyTimeout:    env.duration("PERFTEST_READY_TIMEOUT"),
		Price: metrics.Price{
			PerHour:            env.price("PERFTEST_PRICE_PER_HOUR"),
			OutputWeight:       env.price("PERFTEST_PRICE_OUTPUT_WEIGHT"),
			InputPerMtok:       env.price("PERFTEST_PRICE_INPUT"),
			CachedInputPerMtok: env.price("PERFTEST_PRICE_CACHED_INPUT"),
			CacheWritePerMtok:  env.price("PERFTEST_PRICE_CACHE_WRITE"),
			OutputPerMtok:      env.price("PERFTEST_PRICE_OUTPUT"),
		},
	}
	if e.Body == nil {
		e.Body = map[string]any{} // so that callers can add to it
	}
	for name, value := range object[string](env, "PERFTEST_HEADERS", `{"X-Team": "search"}`) {
		e.Header.Set(name, value)
	}
	env.refuseUnknown("PERFTEST_PRICE")
	return e
}

// budget returns the process's ledger for the budget that the environment sets.
func (env *envReader) budget() *budget.Ledger {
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

// processBudgets holds a ledger for each budget that the environment has set. It is global because that budget covers all tests.
var processBudgets sync.Map
