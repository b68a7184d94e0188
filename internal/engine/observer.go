package engine

import (
	"context"
	"sync"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// An Observer watches one run.
type Observer interface {
	// Observe is told of each request as it ends, and can stop the run from sending more. It is called
	// from many goroutines at once, with no lock held, and before the request's user sends again.
	Observe(*Finished) (stop bool)
	// Finish adds what was seen to r, which has its requests. An error is why the run is incomplete.
	Finish(ctx context.Context, r *metrics.Result) error
}

// A Preparer is an Observer with work to do between the warm-up and the measured requests.
type Preparer interface{ Prepare(context.Context) }

// A Starter is an Observer that is told the run's time zero, just before it comes. Start must return at once.
type Starter interface {
	Start(ctx context.Context, zero time.Time)
}

// Finished is a request that has ended. It is valid only during the call of Observe.
type Finished struct {
	Request *metrics.Request
	// Chat is what was asked, and Reply what came.
	Chat  *openai.ChatCompletionRequest
	Reply *stream.Reply
	// Order numbers the requests from 1 as they were sent, warm-up included. It is 0 for one that timed out unsent.
	Order  int
	Warmup bool
	// Model is the request's own, if it overruled the endpoint's.
	Model string
	// Sized says that the workload declared the prompt's size.
	Sized bool
	// MissedCancel says that its user was to hang up, but the reply ended first.
	MissedCancel bool
}

// A recorder keeps the measured requests.
type recorder struct {
	mu       sync.Mutex
	requests measure.Recorder
}

func (rec *recorder) add(f *Finished) {
	if !f.Warmup {
		rec.mu.Lock()
		defer rec.mu.Unlock()
		rec.requests.Add(f.Request, f.Reply.Tokens)
	}
}

// shortMessage is how many bytes are kept of a failure's message, after the first of its kind. A request then fits in 512.
const shortMessage = 108

func (rec *recorder) fill(r *metrics.Result) {
	rec.requests.Fill(r)
	seen := map[metrics.Failure]bool{}
	for i := range r.Requests {
		if f := r.Requests[i].Failure; f != nil {
			kind := metrics.Failure{Kind: f.Kind, Status: f.Status}
			if seen[kind] {
				f.Message = text.Cut(f.Message, shortMessage)
			}
			seen[kind] = true
		}
	}
}
