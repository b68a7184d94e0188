package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	ms    = time.Millisecond
	key   = "made-up-key"
	token = "data: {\"choices\":[{\"delta\":{\"content\":\" w\"}}]}\n\n"
	end   = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n"
)

// A fakeServer is a transport that keeps each request, and answers it with no network.
type fakeServer struct {
	answer func(*http.Request) *http.Response
	got    []*http.Request
	bodies []string
}

func (s *fakeServer) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	s.got, s.bodies = append(s.got, r), append(s.bodies, string(body))
	resp := s.answer(r)
	resp.Request = r
	return resp, nil
}

func (s *fakeServer) client(t *testing.T, address string, change ...func(*Config)) *HTTP {
	u, err := url.Parse(address)
	require.NoError(t, err)
	cfg := Config{URL: u, API: stream.APIs[0], Model: "m", Key: key, HTTP: &http.Client{Transport: s}}
	for _, f := range change {
		f(&cfg)
	}
	c := NewHTTP(cfg)
	t.Cleanup(c.Close)
	return c
}

func answering(status int, body string, header ...string) *fakeServer {
	return &fakeServer{answer: func(*http.Request) *http.Response {
		h := http.Header{"Content-Type": {"text/event-stream"}}
		for i := 0; i < len(header); i += 2 {
			h.Set(header[i], header[i+1])
		}
		return &http.Response{StatusCode: status, Header: h, Body: io.NopCloser(strings.NewReader(body))}
	}}
}

// streaming sends a piece every 10ms.
func streaming(pieces ...string) *fakeServer {
	return &fakeServer{answer: func(*http.Request) *http.Response {
		body, w := io.Pipe()
		go func() {
			defer w.Close()
			for _, piece := range pieces {
				time.Sleep(10 * ms)
				_, _ = io.WriteString(w, piece)
			}
		}()
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}
	}}
}

func send(t *testing.T, s Sender, call Call) (o Outcome) {
	var err error
	call.Body, err = s.Encode(&Request{Chat: openai.ChatCompletionRequest{MaxTokens: 5, Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "hi"}}}})
	require.NoError(t, err)
	call.Epoch, call.MayResend = time.Now(), func() bool { return true }
	s.Send(context.Background(), call, func(got *Outcome) {
		o = *got
		o.Tokens = append([]time.Duration(nil), got.Tokens...)
	})
	return o
}

func TestTheKeyGoesOnlyToTheEndpointsOwnHost(t *testing.T) {
	for address, own := range map[string]bool{
		"https://model.test/metrics":      true,
		"https://other.test/metrics":      false,
		"https://model.test:9090/metrics": false,
		"http://model.test/metrics":       false,
	} {
		server := answering(http.StatusOK, "up 1")
		page, err := server.client(t, "https://model.test", func(c *Config) { c.Header = http.Header{"X-Team": {"search"}} }).Get(t.Context(), address)
		require.NoError(t, err)
		assert.Equal(t, "up 1", string(page))
		want := []string{"", ""}
		if own {
			want = []string{"Bearer " + key, "search"}
		}
		assert.Equal(t, want, []string{server.got[0].Header.Get("Authorization"), server.got[0].Header.Get("X-Team")}, address)
	}
}

func TestTheOperationsURL(t *testing.T) {
	for given, want := range map[string]string{
		"http://model.test":                            "http://model.test/v1/chat/completions",
		"http://model.test/v1/":                        "http://model.test/v1/chat/completions",
		"http://model.test/api/v3?team=a":              "http://model.test/api/v3/chat/completions?team=a",
		"http://model.test/inference/chat/completions": "http://model.test/inference/chat/completions",
	} {
		server := answering(http.StatusOK, token+end)
		assert.Nil(t, send(t, server.client(t, given), Call{}).Failure)
		assert.Equal(t, want, server.got[0].URL.String())
	}
}

func TestTokensAreTimedAsTheyArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := send(t, streaming(token, ": ping\n\n", token, end).client(t, "http://model.test"), Call{})
		assert.Nil(t, o.Failure)
		assert.Equal(t, []time.Duration{10 * ms, 30 * ms}, o.Tokens)
		assert.Equal(t, 40*ms, o.Done)

		o = send(t, streaming(token, token).client(t, "http://model.test"), Call{})
		assert.Equal(t, metrics.FailureTruncated, o.Failure.Kind)

		o = send(t, streaming(token, token, token, end).client(t, "http://model.test"), Call{HangUpAfter: 2})
		assert.Equal(t, []any{true, 20 * ms, (*metrics.Failure)(nil)}, []any{o.ClientHungUp, o.Done, o.Failure})
		time.Sleep(time.Second)
	})
}

func TestAStatusSaysWhetherTheRequestMayHaveBeenBilled(t *testing.T) {
	for status, unbilled := range map[int]bool{400: true, 429: true, 500: false, 502: false, 503: true, 529: true} {
		o := send(t, answering(status, `{"error":{"message":"no"}}`, "Retry-After", "1.5").client(t, "http://model.test"), Call{})
		assert.Equal(t, []any{status, "no", 1500 * ms, unbilled}, []any{o.Failure.Status, o.Failure.Message, o.Failure.RetryAfter, o.Unbilled})
		assert.Equal(t, status == 429, o.Failure.Kind == metrics.FailureRateLimited)
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	server := answering(http.StatusTemporaryRedirect, "", "Location", "http://other.test/")
	assert.Equal(t, http.StatusTemporaryRedirect, send(t, server.client(t, "http://model.test"), Call{}).Failure.Status)
	assert.Len(t, server.got, 1)
}

func TestTheLimitIsRenamedOnlyIfItsNameIsRefused(t *testing.T) {
	for message, attempts := range map[string]int{"Unsupported parameter: max_tokens": 2, "max_tokens is too large": 1} {
		server := answering(http.StatusBadRequest, message)
		o := send(t, server.client(t, "http://model.test"), Call{})
		require.Len(t, server.bodies, attempts, message)
		assert.Contains(t, server.bodies[0], `"max_tokens":5`)
		assert.Equal(t, attempts == 2, o.Resent && strings.Contains(server.bodies[attempts-1], `"max_completion_tokens":5`))
	}
}

func TestProbe(t *testing.T) {
	probe := func(s *fakeServer) Status { return s.client(t, "http://model.test").Probe(t.Context()) }
	assert.Equal(t, Status{Models: []string{"a", "b"}}, probe(answering(200, `{"data":[{"id":"a"},{"id":"b"}]}`)))
	assert.Equal(t, Status{Loading: "Loading model"}, probe(answering(503, `{"error":{"message":"Loading model"}}`)))
	assert.Equal(t, Status{}, probe(answering(503, "busy")))
	assert.Equal(t, Status{Refused: true}, probe(answering(401, "")))
}
