package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/endpoint"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/record"
	"github.com/streamslo/streamslo/internal/sim"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/testcall"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

const (
	// patience is how long a user waits before the service counts as hung.
	patience = 10 * time.Minute
	// mostCalls ends the wait sooner, for a service that would retry until then.
	mostCalls = 300
	// afterwards is how long the model is watched once the user has gone.
	afterwards = 30 * time.Second
)

// A trial is a fresh service before a fresh model, in virtual time.
type trial struct {
	*model
	ctx      context.Context
	workload perftest.Workload
	sender   client.Sender
	redact   func(string) string
	state    *sim.State
	// wholeReplies says that the endpoint asks for replies that are not streamed.
	wholeReplies bool

	errOnce sync.Once
	err     error
}

// try builds the service, and lets use put it to the test.
func (a *auditor) try(t testing.TB, use func(*trial)) error {
	tr := &trial{workload: a.Workload}
	build := perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		tr.model, tr.state = newModel(a.Script), sim.Of(t)
		tr.idle = a.idle
		if a.healthy != nil {
			tr.expected = a.healthy.calls
		}
		return a.Service(t, perftest.Serve(t, tr.model))
	})
	c := testcall.Begin(t)
	defer c.End()
	_, err := c.Simulate(c.Context, build, func(ctx context.Context, e *spec.Endpoint, _ engine.Clock) (*metrics.Result, error) {
		// What is left over is for the check of leaks alone to judge.
		defer tr.state.Allow("")
		defer tr.begin(nil) // so that a service that is still retrying can end
		if err := endpoint.Validate(e); err != nil {
			return nil, err
		}
		conn, err := endpoint.Connect(ctx, e, true)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		tr.ctx, tr.wholeReplies, tr.sender, tr.redact = ctx, e.NoStream, conn.Sender, conn.Redact
		use(tr)
		return nil, cmp.Or(tr.err, context.Cause(ctx))
	})
	return err
}

// An exchange is one user's request, and what came of it.
type exchange struct {
	asked, done time.Duration
	text        transcript
	// failure is nil on success. hungUp says that the user left, and gaveUp that they did so because the service hung.
	failure        *metrics.Failure
	hungUp, gaveUp bool
	// calls are those that the model got meanwhile, and just after.
	calls []call
}

func (v *exchange) succeeded() bool     { return v.failure == nil && !v.hungUp }
func (v *exchange) took() time.Duration { return v.done - v.asked }

// injected lists the calls that met a fault.
func (v *exchange) injected() []call {
	return slices.DeleteFunc(slices.Clone(v.calls), func(c call) bool { return !c.injected })
}

// A user says how one request differs from the usual.
type user struct {
	// prompt is the index of its request in the workload, and conversation tells it from users at the same time.
	prompt, conversation int
	patience             time.Duration
	// onFirstText, if set, is called at the first text. The user reads no more until it returns.
	onFirstText func()
	// plan chooses the faults of the calls that the request leads to. It may call hangUp.
	plan func(c *call, hangUp func()) injection
	// linger is how long the model is watched after the request.
	linger time.Duration
}

// ask makes a request while no other is under way.
func (tr *trial) ask(u user) *exchange {
	ctx, hangUp := context.WithCancel(tr.ctx)
	defer hangUp()
	calls, stormed := 0, false
	first := tr.begin(func(c *call) injection {
		calls++
		if calls > mostCalls {
			stormed = true
			hangUp()
		}
		if u.plan == nil || stormed {
			return injection{}
		}
		return u.plan(c, hangUp)
	})
	v := tr.send(ctx, u)
	time.Sleep(max(u.linger, time.Millisecond)) // the model may end its call in the same instant
	tr.update(func() { v.gaveUp = v.gaveUp || stormed && v.hungUp })
	v.calls = tr.since(first)
	return v
}

func (tr *trial) send(ctx context.Context, u user) *exchange {
	v := &exchange{asked: tr.now()}
	asked, err := tr.workload.Next(perftest.Draw{Index: u.prompt})
	var body client.Body
	if err == nil {
		body, err = tr.sender.Encode(&client.Request{
			Chat: asked.Chat, Model: asked.Model, Header: asked.Header, Part: asked.Part, Conversation: u.conversation, Turns: 1,
		})
	}
	if err != nil {
		tr.errOnce.Do(func() { tr.err = fmt.Errorf("the workload's request %d: %w", u.prompt, err) })
		v.failure = &metrics.Failure{Kind: metrics.FailureInterrupted}
		return v
	}

	waiting, cancel := context.WithTimeout(ctx, cmp.Or(u.patience, patience))
	defer cancel()
	var mu sync.Mutex // a Backend may emit from any goroutine, and late
	var heard transcript
	onText := func(_ record.Channel, text []byte) {
		mu.Lock()
		first := len(heard.marks) == 0
		heard.add(text, tr.now())
		mu.Unlock()
		if first && u.onFirstText != nil {
			u.onFirstText()
		}
	}
	call := client.Call{Body: body, Epoch: tr.epoch, MayResend: func() bool { return true }, ReadOptions: stream.ReadOptions{OnText: onText}}
	tr.sender.Send(waiting, call, func(o *client.Outcome) {
		mu.Lock()
		defer mu.Unlock()
		v.done, v.text, v.hungUp = tr.now(), heard, o.ContextEnded
		v.gaveUp = o.ContextEnded && ctx.Err() == nil
		if !o.ContextEnded && o.Failure != nil {
			v.failure = o.Failure
			v.failure.Message = text.Cut(new(client.RequestSecrets).Safe(body.Request(), tr.redact(o.Failure.Message)), 120)
		}
	})
	return v
}

// together sends the users' requests at once, but for a millisecond between them that keeps their order fixed.
func (tr *trial) together(users ...user) []*exchange {
	exchanges := make([]*exchange, len(users))
	var all sync.WaitGroup
	for i, u := range users {
		all.Go(func() { exchanges[i] = tr.send(tr.ctx, u) })
		time.Sleep(time.Millisecond)
	}
	all.Wait()
	return exchanges
}

// injecting is the plan that injects t into the calls that match, and no others.
func injecting(match func(*call) bool, t injection) func(*call, func()) injection {
	return func(c *call, _ func()) injection {
		if match(c) {
			return t
		}
		return injection{}
	}
}

func everyCall(*call) bool { return true }
