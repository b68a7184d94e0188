package perftest_test

import (
	"io"
	"net/http"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func naming(models ...string) perftest.Workload {
	var requests []openai.ChatCompletionRequest
	for _, model := range models {
		requests = append(requests, openai.ChatCompletionRequest{Model: model, MaxTokens: 1, Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "hi"}}})
	}
	return fixtures.Requests(requests...)
}

func TestWhichModelARequestGoesTo(t *testing.T) {
	for name, c := range map[string]struct {
		endpoint string
		api      perftest.API
		workload perftest.Workload
		want     []string
		warns    bool
	}{
		"the request's own":       {"base", perftest.Chat, fixtures.WithModel("a", naming("x", "y")), []string{"a", "a"}, false},
		"in the URL":              {"base", perftest.Gemini, fixtures.WithModel("a", naming("")), []string{"a", "a"}, false},
		"Chat.Model, if no other": {"", perftest.Chat, naming("x", "y"), []string{"x", "y"}, false},
		"one is overruled":        {"base", perftest.Chat, naming("x"), []string{"base", "base"}, false},
		"several are overruled":   {"base", perftest.Chat, naming("x", "y"), []string{"base", "base"}, true},
	} {
		server := mockserver.New(steady)
		r := perftest.Run(t, simulate(server, func(e *perftest.Endpoint) { e.Model, e.API = c.endpoint, c.api }),
			perftest.Scenario{Load: perftest.Users(1), Requests: 2, Workload: c.workload})
		assert.Equal(t, c.want, []string{server.Log()[0].Model, server.Log()[1].Model}, name)
		if c.warns {
			assert.Equal(t, []metrics.WarningKind{metrics.WarningModel}, warningKinds(r), name)
		} else {
			assert.Empty(t, r.Warnings, name)
		}
	}
}

func TestAServerWithSeveralModelsNeedsNoDefaultIfRequestsNameTheirOwn(t *testing.T) {
	e := perftest.Endpoint{URL: listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `{"data":[{"id":"base"},{"id":"adapter"}]}`)
		} else {
			send(w, tokenEvent+endEvents)
		}
	}))}
	s := oneRequest(1)
	_, seen := try(t, e, s)
	assert.Contains(t, seen.String(), "the server has 2 models")
	s.Workload = fixtures.WithModel("adapter", s.Workload)
	perftest.Run(t, e, s)
}

func TestARequestsHeaderOverrulesTheEndpointsAndIsRedacted(t *testing.T) {
	var seen string
	echoesAll := onPost(func(w http.ResponseWriter, r *http.Request) {
		seen += r.Header.Get("Authorization") + "."
		http.Error(w, seen, http.StatusForbidden)
	})
	keys := []string{"Bearer tenant-one-key", "Bearer other-tenants-key"}
	r := perftest.Run(t, simulate(echoesAll, func(e *perftest.Endpoint) { e.APIKey = "default-key" }), perftest.Scenario{
		Load: perftest.Users(1), Requests: 2, Workload: workloadFunc(func(d perftest.Draw) (perftest.Request, error) {
			return fixtures.WithHeader("authorization", keys[d.Index], fixtures.Synthetic(5, 1)).Next(d)
		}),
	}, anyErrors)
	assert.Equal(t, keys[0]+"."+keys[1]+".", seen)
	assert.Equal(t, "[redacted].[redacted].", r.Requests[1].Failure.Message)
}
