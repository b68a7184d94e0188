package mockserver

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/streamslo/streamslo/mockserver/internal/wire"
)

// serveModerations flags nothing, at once, so that a service with a moderation step can run. It is not logged.
func (s *Server) serveModerations(w http.ResponseWriter, r *http.Request) {
	if !s.authorized(r) {
		refuse(w, r, wire.Chat, http.StatusUnauthorized, badKey)
		return
	}
	body, status, err := readBody(r)
	var asked struct{ Input json.RawMessage }
	if err != nil || json.Unmarshal(body, &asked) != nil || asked.Input == nil {
		refuse(w, r, wire.Chat, status, `send a JSON object with "input"`)
		return
	}
	var texts []string
	if json.Unmarshal(asked.Input, &texts) != nil { // one text, or the parts of one input
		texts = []string{""}
	}
	result := json.RawMessage(`{"flagged":false,"categories":{},"category_scores":{}}`)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct {
		ID      string            `json:"id"`
		Model   string            `json:"model"`
		Results []json.RawMessage `json:"results"`
	}{"modr-mock", s.config.Model, slices.Repeat([]json.RawMessage{result}, len(texts))})
}
