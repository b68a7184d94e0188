package meter

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const reply = `{"choices":[{"message":{"content":"a b c"},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":3}}`

// A fakeModel answers every call alike, and keeps the keys that it was sent.
type fakeModel struct{ keys []string }

func (m *fakeModel) RoundTrip(r *http.Request) (*http.Response, error) {
	m.keys = append(m.keys, r.Header.Get("Authorization"))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(reply))}, nil
}

func open(t *testing.T, limit budget.Amount) (*Meter, *Line, *fakeModel) {
	model := new(fakeModel)
	line := &Line{Account: budget.Open(metrics.Price{}, 0, &budget.Ledger{Limit: limit})}
	m := &Meter{API: stream.APIs[0], Client: client.NewHTTP(client.Config{
		URL: &url.URL{Scheme: "http", Host: "model.test"}, API: stream.APIs[0], Key: "the-models-key", HTTP: &http.Client{Transport: model},
	})}
	tab := NewTab(line)
	tab.Measure()
	release, err := m.Open(tab)
	require.NoError(t, err)
	t.Cleanup(release)
	return m, line, model
}

func post(m http.Handler, path, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer the-services-key")
	m.ServeHTTP(w, r)
	return w
}

func TestACallIsRelayedWithTheModelsKeyAndCounted(t *testing.T) {
	m, line, model := open(t, budget.Amount{})
	assert.Equal(t, reply, post(m, "/v1/chat/completions", `{"max_tokens":10}`).Body.String())
	post(m, "/v1/messages/count_tokens", `{}`)
	assert.Equal(t, []string{"Bearer the-models-key", "Bearer the-models-key"}, model.keys)
	assert.Equal(t, metrics.Upstream{Calls: 1, InputTokens: 7, OutputTokens: 3}, line.Measured)
}

func TestABudgetReservesEveryReplyThatACallAsksFor(t *testing.T) {
	for body, status := range map[string]int{
		`{"max_tokens":300}`:       http.StatusOK,
		`{"max_tokens":300,"n":2}`: http.StatusOK,
		`{"max_tokens":300,"n":3}`: http.StatusPaymentRequired,
		`{}`:                       http.StatusPaymentRequired,
	} {
		m, _, model := open(t, budget.Amount{Tokens: 1000})
		assert.Equal(t, status, post(m, "/v1/chat/completions", body).Code, body)
		assert.Equal(t, status == http.StatusOK, len(model.keys) == 1, body)
	}
}

func TestACallThatCannotBeCountedIsRefusedOnlyUnderABudgetInTokens(t *testing.T) {
	m, line, _ := open(t, budget.Amount{Requests: 5})
	assert.Equal(t, http.StatusOK, post(m, "/v1/rerank", `{}`).Code)
	assert.Equal(t, "/v1/rerank", line.Measured.Uncounted)

	m, _, _ = open(t, budget.Amount{Tokens: 1_000_000})
	assert.Equal(t, http.StatusPaymentRequired, post(m, "/v1/rerank", `{}`).Code)
}
