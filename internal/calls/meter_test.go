package calls

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/endpoint"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/record"
	"github.com/streamslo/streamslo/internal/served"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

const reply = `{"choices":[{"message":{"content":"a b c"},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":3}}`

// A fakeModel answers every call alike, and keeps the keys that it was sent.
type fakeModel struct{ keys []string }

func (m *fakeModel) RoundTrip(r *http.Request) (*http.Response, error) {
	m.keys = append(m.keys, r.Header.Get("Authorization"))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(reply))}, nil
}

// open returns a meter under a run, and what ends the run and gives the meter's counts.
func open(t *testing.T, limit spec.Budget) (http.Handler, func() metrics.Upstream, *fakeModel) {
	model, host := new(fakeModel), new(record.Log).NewHost()
	m, err := NewMeter(t.Context(), &spec.Endpoint{URL: "http://127.0.0.1:0", APIKey: "the-models-key", Client: &http.Client{Transport: model}}, new(endpoint.Env), true)
	require.NoError(t, err)
	t.Cleanup(m.Close)
	metered := spec.Endpoint{Budget: limit}
	served.Set(&metered, &served.Server{Handler: m, Host: host})
	conn := &endpoint.Conn{Endpoint: spec.Endpoint{Upstreams: []spec.Endpoint{metered}}, Redact: strings.Clone}
	bill, err := new(Budgets).Open(conn, engine.Scenario{}, engine.Clock{}, nil)
	require.NoError(t, err)
	finish := func() metrics.Upstream {
		var r metrics.Result
		require.NoError(t, bill.Finish(t.Context(), &r))
		return r.Upstreams[0]
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, _ := net.Pipe()
		record.Serve(m, w, r.WithContext(host.ConnContext(r.Context(), c)))
	}), finish, model
}

func post(m http.Handler, path, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer the-services-key")
	m.ServeHTTP(w, r)
	return w
}

func TestACallIsRelayedWithTheModelsKeyAndCounted(t *testing.T) {
	m, finish, model := open(t, spec.Budget{})
	assert.Equal(t, reply, post(m, "/v1/chat/completions", `{"max_tokens":10}`).Body.String())
	post(m, "/v1/messages/count_tokens", `{}`)
	assert.Equal(t, []string{"Bearer the-models-key", "Bearer the-models-key"}, model.keys)
	assert.Equal(t, metrics.Upstream{Target: metrics.Target{URL: "http://127.0.0.1:0", API: "chat"}, Calls: 1, InputTokens: 7, OutputTokens: 3}, finish())
}

func TestABudgetReservesEveryReplyThatACallAsksFor(t *testing.T) {
	for body, status := range map[string]int{
		`{"max_tokens":300}`:       http.StatusOK,
		`{"max_tokens":300,"n":2}`: http.StatusOK,
		`{"max_tokens":300,"n":3}`: http.StatusPaymentRequired,
		`{}`:                       http.StatusPaymentRequired,
	} {
		m, _, model := open(t, spec.Budget{Tokens: 1000})
		assert.Equal(t, status, post(m, "/v1/chat/completions", body).Code, body)
		assert.Equal(t, status == http.StatusOK, len(model.keys) == 1, body)
	}
}

func TestACallThatCannotBeCountedIsRefusedOnlyUnderABudgetInTokens(t *testing.T) {
	m, finish, _ := open(t, spec.Budget{Requests: 5})
	assert.Equal(t, http.StatusOK, post(m, "/v1/rerank", `{}`).Code)
	assert.Equal(t, "/v1/rerank", finish().Uncounted)

	m, _, _ = open(t, spec.Budget{Tokens: 1_000_000})
	assert.Equal(t, http.StatusPaymentRequired, post(m, "/v1/rerank", `{}`).Code)
}
