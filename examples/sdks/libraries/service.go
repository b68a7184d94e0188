// Package libraries is one thin service on each of several client libraries, for the audit to judge.
// Each reads the stream as its library's own example does, so each has that example's faults: do not copy them.
//
// POST /chat takes the prompt as its body, and answers with server-sent events: any number of "token", and then "done" or "error".
package libraries

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// A Library asks the model through one client library, and calls emit with each piece of the answer.
type Library func(ctx context.Context, model Upstream, prompt string, emit func(text string)) error

// Handler returns the service. It passes on the request's context, flushes after each token, and reports every error that the library returns.
func Handler(ask Library, model Upstream) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /chat", func(w http.ResponseWriter, r *http.Request) {
		prompt, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil {
			http.Error(w, "cannot read the prompt", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(event, text string) {
			data, _ := json.Marshal(text)
			// A write that fails ends the request's context, and so the call to the model.
			_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
			_ = http.NewResponseController(w).Flush()
		}
		err = ask(r.Context(), model, string(prompt), func(text string) {
			if text != "" {
				send("token", text)
			}
		})
		if err != nil {
			send("error", err.Error())
		} else {
			send("done", "")
		}
	})
	return mux
}
