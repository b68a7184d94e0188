// Package servicetest holds the checks that the example services share.
package servicetest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

const ms = time.Millisecond

// A Service builds a service in front of a model.
type Service func(t testing.TB, model perftest.Endpoint) perftest.Endpoint

// Failures runs a gate that is meant to fail, and returns what it reported. Run with -v to read that.
func Failures(t *testing.T, gate func(testing.TB, Service), broken Service) string {
	// These failures are meant, so they stay out of reports and pull requests.
	t.Setenv("PERFTEST_REPORT_DIR", "")
	t.Setenv("GITHUB_ACTIONS", "")
	caught := &recorder{TB: t}
	gate(caught, broken)
	t.Log(caught.text.String())
	return caught.text.String()
}

type recorder struct {
	testing.TB
	text strings.Builder
}

func (r *recorder) Errorf(format string, args ...any) { fmt.Fprintf(&r.text, format+"\n", args...) }

// CheckStreaming checks that a service passes on tokens, failures and cancellation, and that its runs repeat.
// lag is how long it may take to notice that a user has left.
func CheckStreaming(t *testing.T, service Service, lag time.Duration) {
	load := perftest.Scenario{Load: perftest.Users(3), Workload: fixtures.Synthetic(20, 40), Requests: 6}
	// run gives the result, and the model's log from before the service was shut down.
	run := func(t *testing.T, s perftest.Scenario, faults []mockserver.Fault, slos ...perftest.SLO) (*perftest.Result, []mockserver.Entry) {
		var log []mockserver.Entry
		r := perftest.Run(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
			model := mockserver.New(mockserver.Config{TTFT: 203 * ms, TPOT: 20 * ms, ReplyTokens: 40, Faults: faults})
			// Embeddings stay healthy, or a RAG app would fail before it reached the stream.
			mux := http.NewServeMux()
			mux.Handle("/", model)
			mux.Handle("/v1/embeddings", mockserver.New(mockserver.Config{}))
			app := service(t, perftest.Serve(t, mux))
			t.Cleanup(func() {
				time.Sleep(lag + ms)
				log = model.Log()
			})
			return app
		}), s, slos...)
		return r, log
	}
	anyErrors := assertions.ErrorRate().AtMost(1)
	cancelled := func(log []mockserver.Entry) (n int) {
		for _, e := range log {
			if e.Cancelled {
				n++
			}
		}
		return n
	}

	t.Run("tokens keep the model's pace, and runs repeat", func(t *testing.T) {
		first, _ := run(t, load, nil, assertions.ITL().Min().AtLeast(20*ms), assertions.ITL().Max().AtMost(20*ms))
		assert.Equal(t, 40, first.Requests[0].Events)
		second, _ := run(t, load, nil)
		assert.Equal(t, first.Requests, second.Requests)
	})
	t.Run("a user leaves in mid-reply", func(t *testing.T) {
		s := load
		s.CancelShare = 1
		_, log := run(t, s, nil)
		assert.Equal(t, s.Requests, cancelled(log))
	})
	t.Run("a user leaves while the model is silent", func(t *testing.T) {
		s := load
		s.Timeout = 5100 * ms
		_, log := run(t, s, []mockserver.Fault{{Kind: mockserver.Hang}}, anyErrors)
		assert.Equal(t, s.Requests, cancelled(log))
	})
	for _, kind := range []mockserver.FaultKind{mockserver.Status, mockserver.Cut, mockserver.Reset, mockserver.StreamError} {
		t.Run(fmt.Sprint("the model fails: ", kind), func(t *testing.T) {
			fault := mockserver.Fault{Kind: kind}
			if kind != mockserver.Status {
				fault.AfterTokens = 5
			}
			r, _ := run(t, load, []mockserver.Fault{fault}, anyErrors)
			require.Len(t, r.Requests, load.Requests)
			for _, q := range r.Requests {
				require.NotNil(t, q.Failure)
				assert.Contains(t, q.Failure.Message, "the model is unavailable")
			}
		})
	}
}
