package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/examples/gateway"
)

// Each variant is the good gateway with one well-meant change. Run with -v to read how it is caught.
func TestBrokenGatewaysAreCaught(t *testing.T) {
	// These failures are meant, so they stay out of reports and pull requests.
	t.Setenv("PERFTEST_REPORT_DIR", "")
	t.Setenv("GITHUB_ACTIONS", "")

	for _, bug := range []struct {
		name    string
		broken  constructor
		check   func(testing.TB, constructor)
		message string
	}{
		{"lost flush", withAccessLog, checkStreaming, `FAIL +TTFT p90`},
		{"lost cancel", withBilling, checkCancellation, `replies that the model stopped`},
		{"cut stream as success", withTerminator, checkCutStreams, `FAIL +Error`},
		{"retry storm", withRetryingClient, checkRetries, `"400" is not less than or equal to "80"`},
		{"slow failover", withSecondChance, checkFailover, `FAIL +TTFT max +2.2`},
	} {
		t.Run(bug.name, func(t *testing.T) {
			caught := &failures{TB: t}
			bug.check(caught, bug.broken)
			t.Log(caught.text.String())
			assert.Regexp(t, bug.message, caught.text.String())
		})
	}
}

// failures collects what would have failed the test.
type failures struct {
	testing.TB
	text strings.Builder
}

func (f *failures) Errorf(format string, args ...any) { fmt.Fprintf(&f.text, format+"\n", args...) }

// withAccessLog wraps the ResponseWriter to note the status, and so hides its Flush.
func withAccessLog(url string, client *http.Client, opts ...gateway.Option) http.Handler {
	next := gateway.New(url, client, opts...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&statusWriter{ResponseWriter: w}, r)
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// withBilling reads every reply to its end, where the usage is, whether or not the user is still there.
func withBilling(url string, client *http.Client, opts ...gateway.Option) http.Handler {
	next := gateway.New(url, client, opts...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&teeWriter{ResponseWriter: w}, r.WithContext(context.WithoutCancel(r.Context())))
	})
}

// A teeWriter keeps a copy of the reply.
type teeWriter struct {
	http.ResponseWriter
	reply strings.Builder
}

func (w *teeWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *teeWriter) Write(p []byte) (int, error) {
	_, _ = w.ResponseWriter.Write(p)
	return w.reply.Write(p)
}

// withTerminator makes sure that every stream ends in [DONE], as some clients insist.
func withTerminator(url string, client *http.Client, opts ...gateway.Option) http.Handler {
	next := gateway.New(url, client, opts...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tee := &teeWriter{ResponseWriter: w}
		next.ServeHTTP(tee, r)
		if reply := tee.reply.String(); strings.HasPrefix(reply, "data:") && !strings.Contains(reply, "[DONE]") {
			_, _ = io.WriteString(w, "data: [DONE]\n\n")
		}
	})
}

// withRetryingClient uses a client that has retries of its own, which multiply the gateway's.
func withRetryingClient(url string, client *http.Client, opts ...gateway.Option) http.Handler {
	return gateway.New(url, &http.Client{Transport: retrying{client.Transport}}, opts...)
}

type retrying struct{ http.RoundTripper }

func (rt retrying) RoundTrip(r *http.Request) (*http.Response, error) {
	for attempt := 1; ; attempt++ {
		again := r.Clone(r.Context())
		again.Body, _ = r.GetBody()
		resp, err := rt.RoundTripper.RoundTrip(again)
		if err != nil || resp.StatusCode < 500 || attempt == 5 {
			return resp, err
		}
		resp.Body.Close()
	}
}

// withSecondChance tries the primary twice before it turns to the standby.
func withSecondChance(url string, client *http.Client, opts ...gateway.Option) http.Handler {
	return gateway.New(url, client, append([]gateway.Option{gateway.Fallback(url)}, opts...)...)
}
