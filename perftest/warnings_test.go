package perftest_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestWarningsGateOnlyUnderNoWarnings(t *testing.T) {
	t.Parallel()
	type kinds = []metrics.WarningKind
	short, usual := mockserver.Config{TTFT: 100 * ms, TPOT: 10 * ms, ReplyTokens: 2}, scenario(perftest.Users(2), 10, 30)
	rare := usual
	rare.Workload = fixtures.Mix(fixtures.Part{Name: "chat", Weight: 1e6, Workload: usual.Workload}, fixtures.Part{Name: "rare", Weight: 1, Workload: usual.Workload})
	stages := scenario(perftest.Stages(
		perftest.Stage{Duration: 5 * time.Second, Load: perftest.Poisson(1)}, perftest.Stage{Duration: ms, Load: perftest.Poisson(0.001)},
	), 0, 30)
	serves32 := mockserver.Config{TTFT: 250 * ms, Slots: 8}
	dead := mock(withFaults(steady, mockserver.Fault{Kind: mockserver.Status}))

	for name, c := range map[string]struct {
		target perftest.Target
		s      perftest.Scenario
		slos   []perftest.SLO
		want   kinds
	}{
		"healthy":               {mock(steady), usual, []perftest.SLO{anyErrors}, nil},
		"two tokens":            {mock(short), usual, nil, kinds{metrics.WarningShortOutput}},
		"two tokens, no usage":  {mock(withFaults(short, mockserver.Fault{Kind: mockserver.NoUsage})), usual, nil, kinds{metrics.WarningShortOutput, metrics.WarningEstimated}},
		"spaces":                {behind(steady, withText(" ")), usual, nil, kinds{metrics.WarningBlankOutput}},
		"tokens with no text":   {behind(steady, withText("a"), dropping(10)), usual, nil, kinds{metrics.WarningTextless}},
		"a floor on a time":     {mock(steady), usual, []perftest.SLO{a.TTFT().P(90).AtLeast(ms)}, kinds{metrics.WarningReversedSLO}},
		"a ceiling on a speed":  {mock(steady), usual, []perftest.SLO{a.Speed().P(10).AtMost(400)}, kinds{metrics.WarningReversedSLO}},
		"a ceiling on goodput":  {mock(steady), usual, []perftest.SLO{a.Goodput(a.TTFT().Limit(ms)).AtMost(0.99)}, kinds{metrics.WarningReversedSLO}},
		"a range":               {mock(steady), usual, []perftest.SLO{a.TTFT().Min().AtLeast(ms), a.TTFT().P(90).AtMost(time.Second)}, nil},
		"limits on sizes":       {mock(steady), usual, []perftest.SLO{a.OutputTokens().Min().AtLeast(30), a.InputTokens().Max().AtMost(20)}, nil},
		"every failure allowed": {dead, usual, []perftest.SLO{anyErrors}, kinds{metrics.WarningVacuousSLO}},
		"one burst":             {mock(serves32), scenario(perftest.Rate(5000), 200, 1), nil, kinds{metrics.WarningLoad, metrics.WarningOverload}},
		"overload":              {mock(serves32), scenario(perftest.Rate(64), 400, 1), nil, kinds{metrics.WarningOverload}},
		"an overloaded stage": {mock(serves32), scenario(perftest.Stages(
			perftest.Stage{Duration: time.Minute, Load: perftest.Rate(20)}, perftest.Stage{Duration: 4 * time.Second, Load: perftest.Rate(64)},
		), 0, 1), nil, kinds{metrics.WarningOverload}},
		"near capacity":  {mock(serves32), scenario(perftest.Poisson(30), 400, 1), nil, nil},
		"an empty stage": {mock(steady), stages, nil, kinds{metrics.WarningLoad}},
		"an empty part":  {mock(steady), rare, nil, kinds{metrics.WarningLoad}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, warningKinds(perftest.Run(t, c.target, c.s, c.slos...)))
			perftest.Run(t, c.target, c.s, append(c.slos, a.NoWarnings(c.want...))...)
			r, _ := try(t, c.target, c.s, append([]perftest.SLO{a.NoWarnings()}, c.slos...)...)
			assert.Equal(t, c.want == nil, r.Passed())
		})
	}
}

func TestNoWarningsSaysHowToAllowOne(t *testing.T) {
	_, seen := try(t, mock(mockserver.Config{ReplyTokens: 2}), oneRequest(300), a.NoWarnings(), a.TTFT().Max().AtLeast(0))
	assert.Contains(t, seen.String(), "write NoWarnings(metrics.WarningShortOutput, metrics.WarningReversedSLO)")
	assert.Contains(t, seen.String(), "one had 2 tokens of 300")
}

func TestPromptsThatWereCachedBeforeTheRunGetAWarning(t *testing.T) {
	var requests []openai.ChatCompletionRequest
	for _, word := range strings.Fields("a b c d") {
		requests = append(requests, openai.ChatCompletionRequest{Messages: []openai.ChatCompletionMessage{{Role: "user", Content: strings.Repeat(word+" ", 200)}}})
	}
	e := perftest.Serve(t, mockserver.New(mockserver.Config{CacheTokens: 1e6}))
	warns := func(w perftest.Workload) bool {
		r := perftest.Run(t, e, perftest.Scenario{Load: perftest.Users(1), Requests: 12, Workload: w})
		return strings.Contains(fmt.Sprint(r.Warnings), "add fixtures.Uncached")
	}
	assert.False(t, warns(fixtures.Requests(requests...)), "the run's own repeats are meant")
	assert.True(t, warns(fixtures.Requests(requests...)))
	assert.False(t, warns(fixtures.Uncached(fixtures.Requests(requests...))))
	assert.False(t, warns(fixtures.SharedPrefix(1, 1000, fixtures.Synthetic(10, 2))))
}

func TestAnUnreportedCacheCountIsNotZero(t *testing.T) {
	for details, want := range map[string]metrics.Reason{"": metrics.ReasonMissingData, `,"prompt_tokens_details":{"cached_tokens":0}`: ""} {
		r, seen := try(t, simulate(onPost(func(w http.ResponseWriter, _ *http.Request) {
			send(w, tokenEvent+`data: {"choices":[],"usage":{"prompt_tokens":20,"completion_tokens":1`+details+"}}\n\n"+endEvents)
		})), oneRequest(1), a.CachedShare().AtMost(0.01))
		assert.Equal(t, []metrics.Reason{want}, reasons(r))
		assert.Equal(t, want != "", strings.Contains(seen.String(), "--enable-prompt-tokens-details"))
	}
}

func TestChildWarns(t *testing.T) {
	onlyAsChild(t)
	perftest.Run(t, mock(mockserver.Config{ReplyTokens: 2}), oneRequest(300))
}

func TestWarningsAreAnnotatedOnGitHub(t *testing.T) {
	out, code := child(t, []string{"GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY=" + filepath.Join(t.TempDir(), "summary")}, "-test.run=^TestChildWarns$")
	require.Zero(t, code)
	assert.Regexp(t, `(?m)^::warning file=perftest/warnings_test.go,.*under half the length asked for`, out)
}
