package mockserver_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/mockserver"
)

func TestModerationFlagsNothing(t *testing.T) {
	for body, want := range map[string]int{`{"input":"a"}`: 1, `{"input":["a","b"]}`: 2, `{"input":[{"type":"text"},{"type":"image_url"}]}`: 1, `{}`: 0} {
		w := httptest.NewRecorder()
		mockserver.New(mockserver.Config{}).ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/moderations", strings.NewReader(body)))
		var reply openai.ModerationResponse
		require.NoError(t, json.Unmarshal(w.Body.Bytes(), &reply))
		assert.Equal(t, want == 0, w.Code == http.StatusBadRequest, body)
		assert.Len(t, reply.Results, want, body)
		assert.NotContains(t, reply.Results, openai.Result{Flagged: true})
	}
}
