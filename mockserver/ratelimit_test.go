package mockserver

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func statusesOf(answers []answer) (all []int) {
	for _, a := range answers {
		all = append(all, a.status)
	}
	return all
}

func limitHeaders(h http.Header) map[string]string {
	found := map[string]string{}
	for name := range h {
		if lower := strings.ToLower(name); strings.Contains(lower, "ratelimit") || strings.HasPrefix(lower, "retry-after") {
			found[lower] = h.Get(name)
		}
	}
	return found
}

func TestRequestsPerMinute(t *testing.T) {
	simulate(t, Config{RequestsPerMinute: 3}, func(t *testing.T, r *rig) {
		const s = time.Second
		a := r.all(ask("a", 1), ask("b", 1).at(s), ask("c", 1).at(2*s), ask("d", 1).at(5*s),
			ask("e", 1).at(20*s-1), ask("f", 1).at(20*s), ask("g", 1).at(21*s))
		assert.Equal(t, []int{200, 200, 200, 429, 429, 200, 429}, statusesOf(a), "a refused request costs nothing")
		assert.Equal(t, map[string]string{
			"x-ratelimit-limit-requests": "3", "x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "55s",
			"retry-after": "15", "retry-after-ms": "15000",
		}, limitHeaders(a[3].header))
		assert.Contains(t, a[3].body, "the limit of 3 requests a minute is reached: retry in 15s")
		assert.Equal(t, 429, r.Log()[3].Status)
	})
}

func TestTokensPerMinute(t *testing.T) {
	simulate(t, Config{TokensPerMinute: 100, RequestsPerMinute: 1000}, func(t *testing.T, r *rig) {
		a := r.all(ask(words("a", 40), 20), ask(words("b", 40), 20).at(ms), ask(words("c", 20), 20).at(2*ms), ask(words("d", 81), 20).at(time.Hour),
			ask(words("e", 80), 20).at(2*time.Hour))
		assert.Equal(t, []int{200, 429, 200, 429, 200}, statusesOf(a))
		assert.Equal(t, "11999", a[1].header.Get("Retry-After-Ms"))
		assert.Contains(t, a[3].body, "needs 101 tokens, which is over the limit of 100 a minute")
		assert.Empty(t, a[3].header.Get("Retry-After"), "no wait would help")
	})
}

func TestEachAPIHasItsOwnRateLimitHeaders(t *testing.T) {
	openAI := map[string]string{
		"x-ratelimit-limit-requests": "7", "x-ratelimit-remaining-requests": "6", "x-ratelimit-reset-requests": "8.572s",
		"x-ratelimit-limit-tokens": "600", "x-ratelimit-remaining-tokens": "595", "x-ratelimit-reset-tokens": "500ms",
	}
	for c, want := range map[call]map[string]string{
		ask("a b", 3): openAI,
		{path: "/v1/responses", body: `{"input":"a b","max_output_tokens":3}`}: openAI,
		{path: "/v1/embeddings", body: `{"input":"a b c d e","dimensions":1}`}: openAI,
		{path: "/v1/messages", body: chatBody("a b", 3)}: {
			"anthropic-ratelimit-requests-limit": "7", "anthropic-ratelimit-requests-remaining": "6", "anthropic-ratelimit-requests-reset": "2000-01-01T00:00:09Z",
			"anthropic-ratelimit-tokens-limit": "600", "anthropic-ratelimit-tokens-remaining": "595", "anthropic-ratelimit-tokens-reset": "2000-01-01T00:00:01Z",
		},
		{path: "/v1beta/models/m:generateContent", body: `{"contents":{"parts":{"text":"a"}}}`}: {},
	} {
		simulate(t, Config{RequestsPerMinute: 7, TokensPerMinute: 600}, func(t *testing.T, r *rig) {
			a := r.do(c)
			assert.Equal(t, 200, a.status)
			assert.Equal(t, want, limitHeaders(a.header), c.path)
		})
	}
}

func TestAVeryHighRateLimitRefusesNothing(t *testing.T) {
	simulate(t, Config{RequestsPerMinute: math.MaxInt, TokensPerMinute: math.MaxInt}, func(t *testing.T, r *rig) {
		assert.Equal(t, []int{200, 200}, statusesOf(r.all(ask("a", 5), ask("b", 5))))
	})
}

func TestARateLimitRefusesTheSameRequestsOnEveryRun(t *testing.T) {
	var calls []call
	for i := range 20 {
		calls = append(calls, ask(fmt.Sprint("user ", i), 2))
	}
	outcomes := map[string]bool{}
	for range 20 {
		simulate(t, Config{RequestsPerMinute: 7}, func(_ *testing.T, r *rig) { outcomes[fmt.Sprint(statusesOf(r.all(calls...)))] = true })
	}
	require.Len(t, outcomes, 1)
	for outcome := range outcomes {
		assert.Equal(t, 7, strings.Count(outcome, "200"))
	}
}
