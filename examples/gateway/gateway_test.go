package gateway_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/examples/gateway"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

const ms = time.Millisecond

// Each check takes the gateway's constructor only so that broken_test.go can hand it a broken one.
// In your own tests, call yours directly.
type constructor func(url string, client *http.Client, opts ...gateway.Option) http.Handler

func TestStreaming(t *testing.T)    { checkStreaming(t, gateway.New) }
func TestCancellation(t *testing.T) { checkCancellation(t, gateway.New) }
func TestCutStreams(t *testing.T)   { checkCutStreams(t, gateway.New) }
func TestRetries(t *testing.T)      { checkRetries(t, gateway.New) }
func TestFailover(t *testing.T)     { checkFailover(t, gateway.New) }

var chat = perftest.Scenario{
	Load:     perftest.Users(10),
	Workload: fixtures.Synthetic(100, 60), // tokens in, tokens out
	Requests: 40,
}

func newModel(faults ...mockserver.Fault) *mockserver.Server {
	return mockserver.New(mockserver.Config{TTFT: 200 * ms, TPOT: 20 * ms, Faults: faults})
}

// stack puts a gateway in front of a model, in virtual time.
func stack(newGateway constructor, model http.Handler) perftest.Simulated {
	return func(t testing.TB) perftest.Endpoint {
		upstream := perftest.Serve(t, model)
		return perftest.Serve(t, newGateway(upstream.URL, upstream.Client))
	}
}

// Tokens reach the user as the model makes them.
func checkStreaming(t testing.TB, newGateway constructor) {
	perftest.Run(t, stack(newGateway, newModel()), chat,
		assertions.TTFT().P(90).AtMost(210*ms),
		assertions.Stall().Max().AtMost(30*ms),
	)
}

// When a user hangs up, the model stops working for them.
func checkCancellation(t testing.TB, newGateway constructor) {
	model, impatient := newModel(), chat
	impatient.CancelShare = 0.5
	r := perftest.Run(t, stack(newGateway, model), impatient)

	var left, received, stopped, generated int
	for _, q := range r.Requests {
		received += q.Events
		if q.Cancelled {
			left++
		}
	}
	for _, e := range model.Log() {
		generated += e.OutputTokens
		if e.Cancelled {
			stopped++
		}
	}
	assert.Positive(t, left, "users who left")
	assert.Equal(t, left, stopped, "replies that the model stopped")
	assert.Equal(t, received, generated, "tokens that the model generated")
}

// A reply that breaks off reaches the user as a failure, and is not sent again.
func checkCutStreams(t testing.TB, newGateway constructor) {
	for _, kind := range []mockserver.FaultKind{mockserver.Cut, mockserver.Reset, mockserver.StreamError} {
		model := newModel(mockserver.Fault{Kind: kind, AfterTokens: 10}) // every request
		perftest.Run(t, stack(newGateway, model), chat, assertions.ErrorRate().AtLeast(1))
		assert.Equal(t, chat.Requests, len(model.Log()), "calls to the model")
	}
}

// A retry hides a blip, but an outage does not multiply the load on the model.
func checkRetries(t testing.TB, newGateway constructor) {
	blip := newModel(mockserver.Fault{Kind: mockserver.Status, Status: 503, Requests: []int{3, 17}})
	perftest.Run(t, stack(newGateway, blip), chat, assertions.ErrorRate().AtMost(0))

	outage := newModel(mockserver.Fault{Kind: mockserver.Status, Status: 503})
	perftest.Run(t, stack(newGateway, outage), chat,
		assertions.ErrorRate().AtMost(1), // failures are expected
	)
	assert.LessOrEqual(t, len(outage.Log()), 2*chat.Requests, "calls to a model that is down")
}

// When the primary hangs, the user waits for one timeout and then gets the standby's reply.
// A 200 does not show that it is well: vLLM sends one before it has a token, and others send keep-alives.
func checkFailover(t testing.TB, newGateway constructor) {
	hang := []mockserver.Fault{{Kind: mockserver.Hang}}
	for _, hanging := range []mockserver.Config{
		{Faults: hang},
		{Faults: hang, EarlyHeaders: true},
		{Faults: []mockserver.Fault{{Kind: mockserver.Hang, KeepAlive: 300 * ms}}},
	} {
		perftest.Run(t, withStandby(newGateway, mockserver.New(hanging), newModel()), chat, assertions.TTFT().Max().AtMost(1250*ms))
	}
}

func withStandby(newGateway constructor, primary, standby http.Handler) perftest.Simulated {
	return func(t testing.TB) perftest.Endpoint {
		first, second := perftest.Serve(t, primary), perftest.Serve(t, standby)
		return perftest.Serve(t, newGateway(first.URL, first.Client, gateway.HeaderTimeout(time.Second), gateway.Fallback(second.URL)))
	}
}

// Anthropic's keep-alives are events, and they do not count as a beginning either.
func TestFailoverDespitePings(t *testing.T) {
	primary := newModel(mockserver.Fault{Kind: mockserver.Hang, KeepAlive: 300 * ms})
	perftest.Run(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		e := withStandby(gateway.New, primary, newModel())(t)
		e.API = perftest.Messages
		return e
	}), chat, assertions.TTFT().Max().AtMost(1200*ms))
}

// A primary that sends its 200 early and its first token in time keeps the request, however long the reply then takes.
func TestNoFailoverFromAHealthyPrimary(t *testing.T) {
	primary, standby := mockserver.New(mockserver.Config{TTFT: 900 * ms, TPOT: 20 * ms, EarlyHeaders: true}), newModel()
	perftest.Run(t, withStandby(gateway.New, primary, standby), chat,
		assertions.TTFT().Max().AtMost(900*ms),
		assertions.Stall().Max().AtMost(20*ms),
	)
	assert.Empty(t, standby.Log())
}

// A stream that ends before its first event has told the user nothing, so the standby can still answer.
func TestFailoverFromAnEmptyStream(t *testing.T) {
	for _, kind := range []mockserver.FaultKind{mockserver.Cut, mockserver.Reset} {
		primary := mockserver.New(mockserver.Config{TTFT: 100 * ms, EarlyHeaders: true, Faults: []mockserver.Fault{{Kind: kind}}})
		perftest.Run(t, withStandby(gateway.New, primary, newModel()), chat, assertions.TTFT().Max().AtMost(300*ms))
	}
}

// The real clock shows what virtual time cannot: the gateway's CPU cost. Compare the two lines.
func BenchmarkGateway(b *testing.B) {
	model := perftest.Serve(b, mockserver.New(mockserver.Config{TTFT: 20 * ms, TPOT: 2 * ms}))
	direct, proxied := chat, chat
	direct.Name, proxied.Name = "direct", "gateway"
	perftest.Bench(b, model, direct)
	perftest.Bench(b, perftest.Serve(b, gateway.New(model.URL, model.Client)), proxied)
}
