package perftest_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// A turn is one request, as a hand-written service sees it. Such a service gives no usage, and always ends with a success.
type turn struct {
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	model  perftest.Endpoint
	prompt string
	limit  int
}

// say sends the user some text.
func (u *turn) say(text string) {
	quoted, _ := json.Marshal(text)
	send(u.w, fmt.Sprintf("data: {\"choices\":[{\"delta\":{\"content\":%s}}]}\n\n", quoted))
}

// ask streams a reply until each returns false, and reports whether that reached its finish.
func (u *turn) ask(each func(token string) bool) (whole bool) {
	body, _ := json.Marshal(openai.ChatCompletionRequest{Model: "big", Stream: true, MaxTokens: u.limit, Messages: []openai.ChatCompletionMessage{{Role: "user", Content: u.prompt}}})
	req, _ := http.NewRequestWithContext(u.ctx, http.MethodPost, u.model.URL+chatPath, bytes.NewReader(body))
	resp, err := u.model.Client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		var event openai.ChatCompletionStreamResponse
		if json.Unmarshal([]byte(strings.TrimPrefix(lines.Text(), "data: ")), &event) != nil || len(event.Choices) == 0 {
			continue
		}
		whole = whole || event.Choices[0].FinishReason != ""
		if token := event.Choices[0].Delta.Content; token != "" && !each(token) {
			return false
		}
	}
	return whole
}

func (u *turn) pass(token string) bool {
	u.say(token)
	return true
}

func ignore(string) bool { return true }

func (u *turn) relay() { u.ask(u.pass) }

// edited relays what edit makes of each token, counted from 0.
func (u *turn) edited(edit func(i int, token string) string) {
	i := -1
	u.ask(func(token string) bool {
		i++
		return u.pass(edit(i, token))
	})
}

// apologise relays the reply, and if there was none says sorry.
func (u *turn) apologise() {
	said := false
	u.ask(func(token string) bool {
		said = true
		return u.pass(token)
	})
	if !said {
		u.say("Sorry, the assistant is resting. Try again in a while.")
	}
}

func (u *turn) embed() {
	post(u.ctx, u.model, "/v1/embeddings", fmt.Sprintf(`{"model":"embed","input":%q}`, u.prompt))
}

// detach drops the request's context, as a pool of workers does.
func (u *turn) detach() *turn {
	u.ctx = context.Background()
	return u
}

// rewrite leaves nothing of the user's words in the prompt.
func (u *turn) rewrite() *turn {
	u.prompt = fmt.Sprintf("%x", u.prompt)
	return u
}

func handling(model perftest.Endpoint, serve func(*turn)) http.Handler {
	return onPost(func(w http.ResponseWriter, r *http.Request) {
		var chat openai.ChatCompletionRequest
		_ = json.NewDecoder(r.Body).Decode(&chat)
		serve(&turn{r.Context(), w, r, model, chat.Messages[len(chat.Messages)-1].Content, chat.MaxTokens})
		send(w, endEvents)
	})
}

// service is a stack whose mock is its upstream.
func service(c mockserver.Config, serve func(*turn)) perftest.Simulated {
	return func(t testing.TB) perftest.Endpoint {
		model := mock(c, priced(listPrice))(t)
		app := perftest.Serve(t, handling(model, serve))
		app.Upstreams = []perftest.Endpoint{model}
		return app
	}
}

// bare is service with no Upstreams.
func bare(c mockserver.Config, serve func(*turn)) perftest.Simulated {
	return func(t testing.TB) perftest.Endpoint { return perftest.Serve(t, handling(mock(c)(t), serve)) }
}

func after(d time.Duration, serve func(*turn)) func(*turn) {
	return func(u *turn) {
		time.Sleep(d)
		serve(u)
	}
}

var forty = scenario(perftest.Users(10), 40, 100)
