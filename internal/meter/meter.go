// Package meter relays a service's calls to a model, and bills them to the run that is under way.
package meter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/stream"
)

const (
	maxBody = 64 << 20
	// defaultLimit is reserved for a call that has no length limit. Under a budget, a longer reply is cut off.
	defaultLimit = 4096
)

// A Meter is the handler in front of one model.
type Meter struct {
	Client *client.HTTP
	// API is the model's own. Model, if set, replaces the service's names but for those with a price of their own, and Extra is added to the body.
	// Both apply to every API that is as InputOnly as this one: embeddings have another model than chat.
	API   *stream.API
	Model string
	Extra map[string]json.RawMessage
	// Idle takes the calls that are made outside any run.
	Idle *Tab

	tab atomic.Pointer[Tab]
}

// Open bills calls to tab until release is called.
func (m *Meter) Open(tab *Tab) (release func(), err error) {
	if !m.tab.CompareAndSwap(nil, tab) {
		return nil, errors.New("another run is using the same meter, and their calls cannot be told apart: give each parallel test a stack of its own")
	}
	return func() { m.tab.Store(nil) }, nil
}

// free matches the operations that no provider charges for.
var free = regexp.MustCompile(`(/count_tokens|/input_tokens|:countTokens|/(de)?tokenize|/apply-template|/moderations)$`)

func (m *Meter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		refuse(w, http.StatusRequestEntityTooLarge, "the meter could not read the body: "+err.Error())
		return
	}
	call := client.Relay{Relayed: stream.Relayed{Body: body}, Done: func(*client.Outcome) {}}
	path := r.URL.EscapedPath()
	if r.Method != http.MethodPost || free.MatchString(path) {
		m.Client.Relay(context.Background(), w, r, call)
		return
	}
	tab := cmp.Or(m.tab.Load(), m.Idle)
	rename := func(model string) string {
		if m.Model == "" || tab.lineFor(model) > 0 {
			return model
		}
		return m.Model
	}
	worst := budget.Reservation{Input: len(body) + engine.TemplateTokens}
	if api := stream.APIAt(path); api != nil {
		if api.InputOnly == m.API.InputOnly {
			call.Relayed = api.Relay(path, body, rename, m.Extra)
		} else {
			call.Relayed = api.Relay(path, body, nil, nil)
		}
		if worst.Output = call.Limit; call.Limit == 0 && !api.InputOnly {
			worst.Output = defaultLimit
		}
	}

	if err := tab.admit(&call, path, worst); err != nil {
		refuse(w, http.StatusPaymentRequired, err.Error()) // a status that SDKs do not retry
		return
	}
	m.Client.Relay(tab.ctx, w, r, call)
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]map[string]string{"error": {"message": message}})
}
