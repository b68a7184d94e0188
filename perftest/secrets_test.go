package perftest_test

import (
	"encoding/json"
	"html/template"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest"
)

func echoing(message string) http.Handler {
	return onPost(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "refused "+message+" today", http.StatusUnauthorized)
	})
}

func TestASecretIsRedactedWhereverItWasGivenAndHoweverItComesBack(t *testing.T) {
	const key = "zq+Xw/9Lm&Tr4Kp+Vb=7Nc=="
	given := map[string]func(*perftest.Endpoint){
		"key with a space": func(e *perftest.Endpoint) { e.APIKey = key + " " },
		"cookie":           func(e *perftest.Endpoint) { e.Header = http.Header{"Cookie": {"theme=dark; session=" + key}} },
		"header":           func(e *perftest.Endpoint) { e.Header = http.Header{"Authorization": {"Token " + key}} },
		"query":            func(e *perftest.Endpoint) { e.URL += "?code=" + url.QueryEscape(key) },
		"metrics URL":      func(e *perftest.Endpoint) { e.MetricsURL = "/metrics?code=" + url.QueryEscape(key) },
		"body":             func(e *perftest.Endpoint) { e.Body = map[string]any{"provider": map[string]string{"api_key": key}} },
	}
	quoted, _ := json.Marshal(key)
	for _, echo := range []string{key, url.QueryEscape(key), string(quoted[1 : len(quoted)-1]), template.HTMLEscapeString(key), "zq&#43;Xw/9Lm&amp;Tr4Kp&#43;Vb=7Nc=="} {
		for name, give := range given {
			r := perftest.Run(t, simulate(echoing(echo), give), oneRequest(1), anyErrors)
			assert.Equal(t, "refused [redacted] today", r.Requests[0].Failure.Message, "%s, echoed as %s", name, echo)
		}
	}
}

func TestWhatIsNoSecretStays(t *testing.T) {
	const model = "llama-3.1-70b-instruct-turbo"
	r := perftest.Run(t, simulate(echoing(model+" <|end_of_turn|>"), func(e *perftest.Endpoint) {
		e.Model, e.Header, e.Body = model, http.Header{"X-Model": {model}}, map[string]any{"stop_token": "<|end_of_turn|>"}
	}), oneRequest(1), anyErrors)
	assert.Equal(t, model, r.Target.Model)
	assert.Equal(t, "refused "+model+" <|end_of_turn|> today", r.Requests[0].Failure.Message)
}

func TestABrokenEventIsNotStored(t *testing.T) {
	for _, broken := range []string{`{"choices":[{"delta":{"content":"diagnosis`, `{"answer":"diagnosis"}`, "diagnosis"} {
		r := perftest.Run(t, simulate(onPost(func(w http.ResponseWriter, _ *http.Request) {
			send(w, tokenEvent+"data: "+broken+"\n\n"+endEvents)
		})), oneRequest(1), anyErrors)
		require.NotNil(t, r.Requests[0].Failure)
		stored, _ := json.Marshal(r)
		assert.NotContains(t, string(stored), "diagnosis")
	}
}
