package perftest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/examples/gateway"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// The examples' t and b stand for the parameter of your test or benchmark.
var (
	t *testing.T
	b *testing.B
)

var chat = perftest.Scenario{Load: perftest.Users(50), Workload: fixtures.Synthetic(100, 300), Requests: 200}

func stack(t testing.TB) perftest.Endpoint {
	return perftest.Serve(t, mockserver.New(mockserver.Config{TTFT: 200 * time.Millisecond, TPOT: 20 * time.Millisecond, Slots: 64}))
}

func ExampleRun() {
	perftest.Run(t, perftest.Simulated(stack), chat,
		assertions.TTFT().P(90).AtMost(300*time.Millisecond),
		assertions.Stall().Max().AtMost(250*time.Millisecond))
}

func ExampleBench() {
	perftest.Bench(b, stack(b), chat, assertions.TPOT().P(50).AtMost(25*time.Millisecond))
}

func ExampleMeasure() {
	server := httptest.NewServer(mockserver.New(mockserver.Config{}))
	defer server.Close()

	r, err := perftest.Measure(context.Background(), perftest.Endpoint{URL: server.URL},
		perftest.Scenario{Load: perftest.Users(2), Workload: fixtures.Synthetic(100, 30), Requests: 10})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(len(r.Requests), "requests,", r.Spend.Tokens, "tokens")
	// Output: 10 requests, 1300 tokens
}

func ExampleServe() {
	model := perftest.Serve(t, mockserver.New(mockserver.Config{TTFT: 20 * time.Millisecond}))
	perftest.Run(t, model, chat) // on loopback and the real clock
}

func ExampleSimulated() {
	target := perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		return perftest.Serve(t, mockserver.New(mockserver.Config{TTFT: time.Minute}))
	})
	perftest.Run(t, target, chat, assertions.TTFT().Max().AtMost(time.Minute)) // takes a moment, and is exact
}

func ExampleFromEnv() {
	live := perftest.FromEnv(t) // skips the test if PERFTEST_URL is not set
	live.Body["ignore_eos"] = true
	live.Budget = perftest.Budget{Tokens: 200_000}
	perftest.Run(t, live, chat, assertions.TTFT().P(90).AtMost(time.Second).Confidence(0.95))
}

func ExampleCompare() {
	base := perftest.FromEnv(t)
	canary := base
	canary.Model = "canary"
	perftest.Compare(t, perftest.Pair{Base: base, Candidate: canary, MaxBlocks: 40}, chat,
		assertions.TTFT().P(90).AddsAtMost(5*time.Millisecond),
		assertions.TPOT().P(50).WorseByAtMost(0.03))
}

func ExampleSweep() {
	loads := []perftest.Load{perftest.Users(1), perftest.Users(8), perftest.Users(64)}
	perftest.Sweep(t, perftest.Simulated(stack), chat, loads, assertions.TTFT().P(90).AtMost(time.Second))
}

func ExampleCapacity() {
	s := perftest.Scenario{Workload: fixtures.Synthetic(100, 300), Duration: time.Minute}
	curve := perftest.Capacity(t, perftest.Simulated(stack), s, perftest.Poisson(1), perftest.Poisson(100),
		assertions.TTFT().P(90).AtMost(time.Second))
	if curve.Capacity < 8 {
		t.Errorf("only %v requests a second are within SLO", curve.Capacity)
	}
}

func ExampleLoadResult() {
	r, err := perftest.LoadResult("reports/run.json")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(assertions.TTFT().P(99).Of(r))
}

func ExampleLoad() {
	fmt.Println(perftest.Users(50).Think(2 * time.Second))
	fmt.Println(perftest.Rate(10).MaxInFlight(100))
	fmt.Println(perftest.Poisson(10))
	fmt.Println(perftest.Bursty(10, 3))
	// Output:
	// 50 users thinking 2s
	// 10 req/s with at most 100 in flight
	// 10 req/s Poisson
	// 10 req/s in bursts (cv 3)
}

func ExampleStages() {
	fmt.Println(perftest.Stages(
		perftest.Stage{Name: "ramp", Duration: 30 * time.Second, Load: perftest.Users(0), RampTo: perftest.Users(50)},
		perftest.Stage{Name: "peak", Duration: 45 * time.Second, Load: perftest.Users(50)},
	))
	// Output: 0 to 50 users for 30s then 50 users for 45s
}

func ExampleArrivals() {
	s := perftest.Scenario{
		Load:     perftest.Arrivals([]time.Duration{0, 0, 150 * time.Millisecond, time.Second}),
		Workload: fixtures.Synthetic(100, 30),
	}
	perftest.Run(t, perftest.Simulated(stack), s)
}

// parrot is a model in this process.
type parrot struct{}

func (parrot) Generate(_ context.Context, call perftest.Call) (perftest.Reply, error) {
	words := strings.Fields(call.Chat.Messages[0].Content)
	for _, word := range words {
		call.Emit(perftest.Token{Text: word})
	}
	return perftest.Reply{InputTokens: len(words), OutputTokens: len(words)}, nil
}

func ExampleBackend() {
	r, err := perftest.Measure(context.Background(), perftest.Endpoint{Backend: parrot{}},
		perftest.Scenario{Load: perftest.Users(1), Workload: fixtures.Synthetic(12, 100), Requests: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Requests[0].Events, "token events")
	// Output: 12 token events
}

// sdk stands for a model's own client library.
type sdk struct{}

func (sdk) Generate(context.Context, perftest.Call) (perftest.Reply, error) {
	return perftest.Reply{}, &perftest.StatusError{Status: 429, RetryAfter: time.Second, Message: "slow down"}
}

func ExampleStatusError() {
	once := perftest.Scenario{Load: perftest.Users(1), Workload: fixtures.Synthetic(10, 10), Requests: 1}
	r, _ := perftest.Measure(context.Background(), perftest.Endpoint{Backend: sdk{}}, once)
	fmt.Println(r.Requests[0].Failure)
	// Output: rate-limited 429: slow down
}

func ExampleRoute() {
	stack := func(t testing.TB) perftest.Endpoint {
		app := perftest.Serve(t, http.NotFoundHandler()) // your service
		app.Route = &perftest.Route{
			Path:   "/api/chat",
			Encode: func(c perftest.Call) ([]byte, error) { return json.Marshal(map[string]string{"question": c.Prompt()}) },
			Decode: func(name string, data []byte) (perftest.Event, error) {
				var e struct{ Delta string }
				err := json.Unmarshal(data, &e)
				return perftest.Event{Text: e.Delta, Done: name == "done"}, err
			},
		}
		return app
	}
	perftest.Run(t, perftest.Simulated(stack), fixtures.Chat(), assertions.TTFT().P(90).AtMost(time.Second))
}

func ExampleMeter() {
	stack := func(t testing.TB) perftest.Endpoint {
		model := perftest.Serve(t, mockserver.New(fixtures.HostedProfile())) // or perftest.FromEnv(t), on the real clock
		model.Price = perftest.Price{InputPerMtok: 2.50, OutputPerMtok: 10}
		model = perftest.Meter(t, model)

		app := perftest.Serve(t, gateway.New(model.URL, model.Client))
		app.Upstreams = []perftest.Endpoint{model}
		return app
	}
	perftest.Run(t, perftest.Simulated(stack), fixtures.Chat(),
		assertions.CostPerRequest().AtMost(0.01), assertions.UpstreamCallsPerRequest().AtMost(1))
}

func ExampleIntercept() {
	stack := func(t testing.TB) perftest.Endpoint {
		perftest.Intercept(t, "llm.example.com", perftest.Serve(t, mockserver.New(fixtures.HostedProfile())))
		return perftest.Serve(t, gateway.New("https://llm.example.com", http.DefaultClient))
	}
	perftest.Run(t, perftest.Simulated(stack), fixtures.Chat())
}

func ExampleListen() {
	stack := func(t testing.TB) perftest.Endpoint {
		listener, app := perftest.Listen(t)
		server := &http.Server{Handler: mockserver.New(fixtures.HostedProfile())} // or any server that takes a net.Listener
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { _ = server.Close() })
		return app
	}
	perftest.Run(t, perftest.Simulated(stack), fixtures.Chat())
}

func ExampleEndpoint_DialContext() {
	stack := func(t testing.TB) perftest.Endpoint {
		model := perftest.Serve(t, mockserver.New(fixtures.HostedProfile()))
		client := &http.Client{Transport: &http.Transport{DialContext: model.DialContext}}
		return perftest.Serve(t, gateway.New("http://llm.example.com", client))
	}
	perftest.Run(t, perftest.Simulated(stack), fixtures.Chat())
}

func ExampleAllowGoroutines() {
	perftest.AllowGoroutines(t, "go-cache.(*janitor).Run")
}
