package gateway_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/examples/gateway"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// What one caller is told, and when. Serve also works in a bubble of your own.
func TestAnswers(t *testing.T) {
	const hello = `{"messages":[{"role":"user","content":"hello"}]}`
	failing := func(kind mockserver.FaultKind, status int, retryAfter time.Duration) mockserver.Config {
		return mockserver.Config{RetryAfter: retryAfter, Faults: []mockserver.Fault{{Kind: kind, Status: status}}}
	}
	for name, c := range map[string]struct {
		model         mockserver.Config
		body          string
		status, calls int
		took          time.Duration
	}{
		"the key is passed on":          {mockserver.Config{APIKey: "key"}, hello, 200, 1, 0},
		"a bad request is not retried":  {failing(mockserver.Status, 400, 0), hello, 400, 1, 0},
		"pauses double":                 {failing(mockserver.Status, 500, 0), hello, 500, 3, 300 * ms},
		"Retry-After is obeyed":         {failing(mockserver.Status, 429, time.Second), hello, 429, 3, 2 * time.Second},
		"a long one is left to callers": {failing(mockserver.Status, 429, time.Minute), hello, 429, 1, 0},
		"silence":                       {failing(mockserver.Hang, 0, 0), hello, 504, 3, 3300 * ms},
		"a huge body":                   {mockserver.Config{}, strings.Repeat(" ", 32<<20+1), 413, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				model := mockserver.New(c.model)
				upstream := perftest.Serve(t, model)
				gw := gateway.New(upstream.URL, upstream.Client, gateway.Retries(2), gateway.HeaderTimeout(time.Second))

				req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/chat/completions", strings.NewReader(c.body))
				req.Header.Set("Authorization", "Bearer key")
				w, start := httptest.NewRecorder(), time.Now()
				gw.ServeHTTP(w, req)

				assert.Equal(t, c.status, w.Code)
				assert.Equal(t, c.took, time.Since(start))
				assert.Len(t, model.Log(), c.calls)
			})
		})
	}
}
