// Command oracle is an OpenAI-style streaming server with known timing. It shares no code with the
// product, and it records what it really did, so a load tool's figures can be held against the truth.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var (
	port    = flag.Int("port", 0, "loopback port; 0 picks one. The URL is printed on the first line")
	ttft    = flag.Duration("ttft", 100*time.Millisecond, "wait before the first token")
	gap     = flag.Duration("gap", 10*time.Millisecond, "wait between tokens; 0 streams flat out")
	stall   = flag.Duration("stall", 0, "one extra pause in the middle of request number -stall-at")
	stallAt = flag.Int64("stall-at", 50, "the request that stalls, counted from 1 since the last /truth")
	life    = flag.Duration("life", 30*time.Minute, "exit after this long")
)

// truth is what the server did since the last GET /truth. Times are in milliseconds.
type truth struct {
	mu                sync.Mutex
	ttft, tpot, stall []float64
	tokens            int
	first, last       time.Time
	seen, open, peak  atomic.Int64
}

var current atomic.Pointer[truth]

func main() {
	flag.Parse()
	current.Store(new(truth))
	ln, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", ln.Addr())
	http.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) { complete(w, r, true) })
	http.HandleFunc("POST /v1/completions", func(w http.ResponseWriter, r *http.Request) { complete(w, r, false) })
	http.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"object":"list","data":[{"id":"oracle","object":"model","root":"oracle"}]}`)
	})
	http.HandleFunc("GET /truth", report)
	time.AfterFunc(*life, func() { ln.Close() })
	log.Print(http.Serve(ln, nil))
}

func complete(w http.ResponseWriter, r *http.Request, chat bool) {
	start, t := time.Now(), current.Load()
	var req struct {
		Max           int `json:"max_tokens"`
		MaxCompletion int `json:"max_completion_tokens"`
		Options       struct {
			Usage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	n := max(req.Max, req.MaxCompletion)
	if n == 0 {
		n = 100
	}
	id, open := t.seen.Add(1), t.open.Add(1)
	defer t.open.Add(-1)
	for p := t.peak.Load(); open > p && !t.peak.CompareAndSwap(p, open); {
		p = t.peak.Load()
	}

	object, text := "text_completion", `"text":" word"`
	if chat {
		object, text = "chat.completion.chunk", `"delta":{"content":" word"}`
	}
	head := fmt.Sprintf(`data: {"id":"chatcmpl-%032x","object":%q,"created":%d,"model":"oracle","choices":[`, id, object, start.Unix())
	chunk := func(body, finish string) []byte {
		return fmt.Appendf(nil, "%s{\"index\":0,%s,\"logprobs\":null,\"finish_reason\":%s}]}\n\n", head, body, finish)
	}
	token, final := chunk(text, "null"), chunk(text, `"length"`)
	rc := http.NewResponseController(w)
	w.Header().Set("Content-Type", "text/event-stream")

	var first, prev time.Time
	var worst time.Duration
	due := start.Add(*ttft)
	for i := range n {
		if i == n/2 && id == *stallAt {
			due = due.Add(*stall)
		}
		time.Sleep(time.Until(due))
		due = due.Add(*gap)
		now := time.Now()
		if i == 0 {
			first = now
			if chat { // as vLLM does: the role goes out with the first token, not before it
				_, _ = w.Write(chunk(`"delta":{"role":"assistant","content":""}`, "null"))
			}
		} else {
			worst = max(worst, now.Sub(prev))
		}
		prev = now
		if i == n-1 {
			token = final
		}
		if _, err := w.Write(token); err != nil || rc.Flush() != nil {
			return
		}
	}
	t.mu.Lock()
	t.ttft, t.stall = append(t.ttft, ms(first.Sub(start))), append(t.stall, ms(worst))
	if n > 1 {
		t.tpot = append(t.tpot, ms(prev.Sub(first))/float64(n-1))
	}
	t.tokens += n
	if t.first.IsZero() || start.Before(t.first) {
		t.first = start
	}
	t.last = prev
	t.mu.Unlock()
	if req.Options.Usage {
		fmt.Fprintf(w, "%s],\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":%d,\"total_tokens\":%d}}\n\n", head, n, n+100)
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// report gives the truth and starts a new one. ?last=N keeps the latencies of only the last N replies,
// which leaves out a warm-up. Times start when the handler does: a wait to be accepted is not in them.
func report(w http.ResponseWriter, r *http.Request) {
	t := current.Swap(new(truth))
	t.mu.Lock()
	defer t.mu.Unlock()
	if n, err := strconv.Atoi(r.FormValue("last")); err == nil && n >= 0 {
		last := func(v []float64) []float64 { return v[max(0, len(v)-n):] }
		t.ttft, t.tpot, t.stall = last(t.ttft), last(t.tpot), last(t.stall)
	}
	out := map[string]float64{
		"completed": float64(len(t.ttft)), "tokens": float64(t.tokens), "peak_open": float64(t.peak.Load()),
		"ttft_p50_ms": rank(t.ttft, 50), "ttft_p90_ms": rank(t.ttft, 90), "ttft_p99_ms": rank(t.ttft, 99),
		"tpot_p50_ms": rank(t.tpot, 50), "stall_max_ms": rank(t.stall, 100),
	}
	if s := t.last.Sub(t.first).Seconds(); s > 0 {
		out["window_s"], out["out_tok_per_s"] = s, float64(t.tokens)/s
	}
	_ = json.NewEncoder(w).Encode(out)
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// rank is the nearest-rank percentile, or 0 of no values.
func rank(v []float64, p float64) float64 {
	if len(v) == 0 {
		return 0
	}
	slices.Sort(v)
	return v[max(0, int(math.Ceil(p/100*float64(len(v))))-1)]
}
