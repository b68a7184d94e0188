// Package websocketchat is a chat front end on WebSocket. It knows nothing of streamslo.
//
// A socket is one conversation, whose history the server keeps. The user sends a [Frame] with Text,
// and gets frames with Text, and then one with Done or Error.
package websocketchat

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/openai/openai-go/v3"

	"github.com/streamslo/streamslo/examples/sdks/internal/llm"
)

// A Frame is one JSON message, in either direction.
type Frame struct {
	Text  string `json:"text,omitempty"`
	Done  bool   `json:"done,omitempty"`
	Error string `json:"error,omitempty"`
}

// Handler returns the service's handler.
func Handler(model llm.Model) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // Accept has answered
		}
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(1 << 20)
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()

		// Only a read shows that the user has left, so reading goes on during an answer.
		questions := make(chan string, 1)
		go func() {
			defer close(questions)
			defer cancel()
			for f := (Frame{}); wsjson.Read(ctx, conn, &f) == nil; f = (Frame{}) {
				select {
				case questions <- f.Text:
				default:
					_ = conn.Close(websocket.StatusPolicyViolation, "wait for the answer before you ask again")
					return
				}
			}
		}()
		converse(ctx, conn, model, questions)
	})
}

func converse(ctx context.Context, conn *websocket.Conn, model llm.Model, questions <-chan string) {
	var history []llm.Message
	for question := range questions {
		var answer strings.Builder
		chat := append(history, openai.UserMessage(question))
		err := model(ctx, chat, func(text string) error {
			answer.WriteString(text)
			return wsjson.Write(ctx, conn, Frame{Text: text})
		})
		last := Frame{Done: true}
		if err == nil {
			history = append(chat, openai.AssistantMessage(answer.String()))
		} else if ctx.Err() == nil {
			slog.Error("cannot answer", "error", err)
			last = Frame{Error: "the model is unavailable"}
		}
		if ctx.Err() != nil || wsjson.Write(ctx, conn, last) != nil {
			return
		}
	}
}
