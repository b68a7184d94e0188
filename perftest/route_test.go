package perftest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// writing answers with these writes, 100ms apart, and ends 100ms after the last.
func writing(contentType string, writes ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", contentType)
		for _, text := range writes {
			time.Sleep(100 * ms)
			if text == "abort" {
				panic(http.ErrAbortHandler)
			}
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
		}
		time.Sleep(100 * ms)
	})
}

func ask(call perftest.Call) ([]byte, error) {
	return json.Marshal(map[string]string{"q": call.Prompt()})
}

func decodeOwn(name string, data []byte) (e perftest.Event, err error) {
	if name == "end" {
		return perftest.Event{Done: true}, nil
	}
	var v struct {
		perftest.Event
		Problem string
	}
	err = json.Unmarshal(data, &v)
	if v.Problem != "" {
		err = errors.New(v.Problem)
	}
	return v.Event, err
}

func routed(route perftest.Route) func(*perftest.Endpoint) {
	return func(e *perftest.Endpoint) { e.Route = &route }
}

var (
	ownRoute  = perftest.Route{Path: "/ask", Encode: ask, Decode: decodeOwn}
	eofRoute  = perftest.Route{Path: "/ask", Encode: ask, Decode: decodeOwn, EndsAtEOF: true}
	textRoute = perftest.Route{Path: "/ask", Encode: ask}
)

const (
	sse       = "text/event-stream"
	word      = `{"text":" w"}`
	lastEvent = `{"done":true,"inputTokens":20,"outputTokens":2}`
)

func data(s string) string { return "data: " + s + "\n\n" }

func TestARouteIsTimedInEveryFraming(t *testing.T) {
	type timing struct {
		first, done time.Duration
		events      int
	}
	for name, c := range map[string]struct {
		route   perftest.Route
		handler http.Handler
		want    timing
	}{
		"events":             {ownRoute, writing(sse, data(`{}`), data(word), ": wait\n\n", data(word), data(lastEvent), data("[DONE]")), timing{200 * ms, 500 * ms, 2}},
		"a named end":        {ownRoute, writing(sse, data(word), "event: ping\ndata: x\n\n", data(word), "event: end\n\n"), timing{100 * ms, 400 * ms, 2}},
		"events to the end":  {eofRoute, writing(sse, data(word)[:9], data(word)[9:], data(word)), timing{200 * ms, 400 * ms, 2}},
		"lines":              {ownRoute, writing("application/x-ndjson", word+"\n", word+"\n\n", lastEvent), timing{100 * ms, 300 * ms, 2}},
		"lines called JSON":  {ownRoute, writing("application/json", word+"\n", word+"\n", lastEvent+"\n"), timing{100 * ms, 300 * ms, 2}},
		"one body":           {ownRoute, writing("application/json", "{\n", `"text":"a b"}`+"\n"), timing{0, 200 * ms, 0}},
		"one body on a line": {ownRoute, writing("application/json", word+"\n"), timing{0, 100 * ms, 0}},
		"text":               {textRoute, writing("text/plain", "{a", " ", "data: b"), timing{100 * ms, 400 * ms, 3}},
	} {
		q := perftest.Run(t, simulate(c.handler, routed(c.route)), oneRequest(2), a.NoWarnings()).Requests[0]
		assert.Equal(t, c.want, timing{q.First, q.Done, q.Events}, name)
	}

	r := perftest.Run(t, simulate(writing(sse, data(`{"text":"hm","reasoning":true}`), data(word), data(lastEvent)), routed(ownRoute)), oneRequest(2))
	q := r.Requests[0]
	assert.Equal(t, []any{200 * ms, 20, 2, false}, []any{q.FirstAnswer, q.InputTokens, q.OutputTokens, q.OutputEstimated})
	assert.Equal(t, "route", r.Target.API)
}

func TestARouteFailsInTheUsualKinds(t *testing.T) {
	for name, c := range map[string]struct {
		route   perftest.Route
		handler http.Handler
		kind    metrics.FailureKind
		message string
	}{
		"never done":        {ownRoute, writing(sse, data(word)), metrics.FailureTruncated, "set Route.EndsAtEOF"},
		"Decode's error":    {ownRoute, writing(sse, data(word), data(`{"problem":"bad sk-made-up-key"}`), data(lastEvent)), metrics.FailureInStream, "Route.Decode: bad [redacted]"},
		"an error event":    {eofRoute, writing(sse, data(word), "event: error\ndata: boom\n\n"), metrics.FailureInStream, "boom"},
		"a reset":           {eofRoute, writing(sse, data(word), "abort"), metrics.FailureTruncated, "broke"},
		"half an event":     {eofRoute, writing(sse, data(word), `data: {"te`), metrics.FailureTruncated, "middle of an event"},
		"half a line":       {eofRoute, writing("application/x-ndjson", word+"\n", `{"te`), metrics.FailureTruncated, "middle of a line"},
		"half a body":       {ownRoute, writing("application/json", `{"te`), metrics.FailureTruncated, "broke off"},
		"text with a reset": {textRoute, writing("text/plain", "a", "abort"), metrics.FailureTruncated, "broke"},
		"events as text":    {textRoute, writing(sse, data(word)), metrics.FailureMalformed, "set Route.Decode"},
		"a page":            {eofRoute, writing("text/html", "<html><title>Sign in</title>"), metrics.FailureMalformed, "Sign in"},
		"nothing":           {ownRoute, writing(sse, data(`{"done":true}`)), metrics.FailureEmpty, "no output"},
		"no text":           {textRoute, writing("text/plain"), metrics.FailureEmpty, "no output"},
		"a wrong count":     {ownRoute, writing(sse, data(word), data(`{"done":true,"outputTokens":-1}`)), metrics.FailureMalformed, "-1"},
		"no such path":      {ownRoute, http.NotFoundHandler(), metrics.FailureStatus, "POST /ask"},
	} {
		withKey := func(e *perftest.Endpoint) { e.APIKey = "sk-made-up-key" }
		f := perftest.Run(t, simulate(c.handler, routed(c.route), withKey), oneRequest(2), anyErrors).Requests[0].Failure
		if assert.NotNil(t, f, name) {
			assert.Equal(t, c.kind, f.Kind, name)
			assert.Contains(t, f.Message, c.message, name)
		}
	}
}

func TestARoutesUserCanHangUp(t *testing.T) {
	s := oneRequest(2)
	s.CancelShare = 1
	q := perftest.Run(t, simulate(writing("text/plain", "a", "b", "c"), routed(textRoute)), s).Requests[0]
	assert.Equal(t, []any{true, 100 * ms}, []any{q.Cancelled, q.Done})
}

func TestWhatARouteSends(t *testing.T) {
	var got string
	service := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = fmt.Sprint(r.Method, r.URL, r.Header["Authorization"], r.Header["Content-Type"], r.Header["X-Tenant"], string(body))
		_, _ = io.WriteString(w, "a")
	})
	route := perftest.Route{Path: "/ask?v=2", Encode: func(call perftest.Call) ([]byte, error) {
		call.Header.Set("Content-Type", "text/plain")
		return fmt.Append(nil, len(strings.Fields(call.Prompt())), call.Chat.MaxTokens), nil
	}}
	s := oneRequest(2)
	s.Workload = fixtures.WithHeader("x-tenant", "a", s.Workload)
	perftest.Run(t, simulate(service, routed(route), func(e *perftest.Endpoint) { e.URL, e.APIKey = e.URL+"/app/", "key" }), s)
	assert.Equal(t, "POST/app/ask?v=2 [Bearer key] [text/plain] [a]20 2", got)
}

func TestABadRouteIsRefused(t *testing.T) {
	failing := func(perftest.Call) ([]byte, error) { return nil, errors.New("no") }
	for want, change := range map[string]func(*perftest.Endpoint){
		"starts with a slash": routed(perftest.Route{Path: "ask", Encode: ask}),
		"Route.Encode is nil": routed(perftest.Route{Path: "/ask"}),
		"Route.Encode: no":    routed(perftest.Route{Path: "/ask", Encode: failing}),
		"unset Backend, API":  func(e *perftest.Endpoint) { e.Route, e.API = &ownRoute, perftest.Messages },
	} {
		r, seen := try(t, mock(steady, change), oneRequest(2))
		assert.Nil(t, r)
		assert.Contains(t, seen.String(), want)
	}
}

func TestTheVercelAIRoute(t *testing.T) {
	event := func(kind, more string) string { return data(`{"type":"` + kind + `"` + more + `}`) }
	opening := event("start", "") + event("tool-input-delta", `,"inputTextDelta":"{"`)
	text, route := event("text-delta", `,"id":"0","delta":"a"`), routed(*fixtures.VercelAIRoute("/api/chat"))
	q := perftest.Run(t, simulate(writing(sse, opening, event("reasoning-delta", `,"delta":"r"`), text, event("finish", ""), data("[DONE]")), route), oneRequest(2)).Requests[0]
	assert.Equal(t, []time.Duration{200 * ms, 300 * ms, 400 * ms}, []time.Duration{q.First, q.FirstAnswer, q.Done})

	for _, end := range []string{"", event("abort", ""), event("error", `,"errorText":"boom"`) + event("finish", ""), event("finish", `,"finishReason":"error"`)} {
		r := perftest.Run(t, simulate(writing(sse, text, end+data("[DONE]")), route), oneRequest(2), anyErrors)
		assert.NotNil(t, r.Requests[0].Failure, end)
	}
}

type generateFunc func(context.Context, perftest.Call) (perftest.Reply, error)

func (f generateFunc) Generate(ctx context.Context, call perftest.Call) (perftest.Reply, error) {
	return f(ctx, call)
}

func TestACallSaysWhereItStands(t *testing.T) {
	var mu sync.Mutex
	var calls []string
	w := fixtures.Synthetic(5, 1)
	tenant := fixtures.Conversation(fixtures.Fixed(2), fixtures.WithHeader("X-Tenant", "a", fixtures.WithModel("small", w)), w)
	perftest.Run(t, backend(generateFunc(func(_ context.Context, call perftest.Call) (perftest.Reply, error) {
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, fmt.Sprint(call.Conversation, call.Turn, " ", call.Part, " ", call.Chat.Model, call.Header["X-Tenant"]))
		return perftest.Reply{Text: "a"}, nil
	})), perftest.Scenario{Load: perftest.Users(1), Requests: 4, Warmup: 1, Workload: fixtures.Mix(fixtures.Part{Name: "chat", Weight: 1, Workload: tenant})})
	require.Equal(t, []string{"-1 0 chat small[a]", "0 0 chat small[a]", "0 1 chat small[a]", "1 0 chat small[a]", "1 1 chat small[a]"}, calls)
}
