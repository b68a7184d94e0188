// Package fasthttpchat is a chat front end on fasthttp. It knows nothing of streamslo.
//
// POST /chat takes {"message": "..."} and answers with server-sent events: any number of "token", and then "done" or "error".
package fasthttpchat

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/valyala/fasthttp"

	"github.com/streamslo/streamslo/examples/sdks/internal/llm"
)

// Heartbeat is how often a reply gets a comment. fasthttp learns that a user has left only when a write fails.
const Heartbeat = 500 * time.Millisecond

// Handler returns the service's handler.
func Handler(model llm.Model) fasthttp.RequestHandler {
	return func(c *fasthttp.RequestCtx) {
		if !c.IsPost() || string(c.Path()) != "/chat" {
			c.NotFound()
			return
		}
		var body struct{ Message string }
		if json.Unmarshal(c.PostBody(), &body) != nil || body.Message == "" {
			c.Error(`send {"message": "..."}`, fasthttp.StatusBadRequest)
			return
		}
		// c is no use as a context: it ends only when the server shuts down.
		ctx, cancel := context.WithCancel(context.Background())
		r, w := io.Pipe()
		go beat(ctx, w)
		go answer(ctx, w, model, body.Message)
		c.SetContentType("text/event-stream")
		c.SetBodyStream(&reply{r, cancel}, -1)
	}
}

// A reply is a body that fasthttp sends as it comes. It closes it at the end, or when a write fails.
type reply struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (r *reply) Close() error {
	r.cancel()
	return r.PipeReader.Close()
}

func answer(ctx context.Context, w io.WriteCloser, model llm.Model, message string) {
	defer w.Close()
	send := func(event, field, text string) error {
		data, _ := json.Marshal(map[string]string{field: text})
		_, err := fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
		return err
	}
	err := model(ctx, []llm.Message{openai.UserMessage(message)}, func(text string) error { return send("token", "text", text) })
	if err == nil {
		_ = send("done", "status", "ok")
	} else if ctx.Err() == nil {
		slog.Error("cannot answer", "error", err)
		_ = send("error", "message", "the model is unavailable")
	}
}

func beat(ctx context.Context, w io.Writer) {
	tick := time.NewTicker(Heartbeat)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			_, _ = io.WriteString(w, ":\n\n")
		case <-ctx.Done():
			return
		}
	}
}
