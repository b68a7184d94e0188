package mockserver

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/streamslo/streamslo/internal/turn"
	"github.com/streamslo/streamslo/mockserver/internal/wire"
)

const maxBody = 32 << 20

// An exchange is one request for a reply, as its handler sees it.
type exchange struct {
	*Server
	client
	api    wire.API
	record *record
	job    *job // nil until the engine has it
	pace   pace
	reply  wire.Reply

	firstToken time.Time
	closed     bool
}

func (s *Server) generate(w http.ResponseWriter, r *http.Request, route wire.Route) {
	x := &exchange{Server: s, client: newClient(w, r), api: route.API}
	defer x.stopTimer()
	body, status, err := readBody(r)
	arrived := time.Now().Add(s.config.NetworkDelay)
	var req wire.Request
	if err == nil {
		req, err = x.api.Parse(body)
	}
	if !s.authorized(r) {
		status, err = http.StatusUnauthorized, errors.New(badKey)
	}
	reached := s.config.NetworkDelay == 0 || x.sleepUntil(arrived)
	if !reached {
		arrived = time.Now()
	}

	x.record = &record{identity: s.journal.identify(&req, arrived), Entry: Entry{
		Path: excerpt(r.URL.Path), Model: excerpt(cmp.Or(req.Model, route.Model)), Stream: req.Stream,
		MaxTokens: req.Limit, Prompt: excerpt(req.Prompt...), Tools: len(req.Tools), Arrived: arrived,
	}}
	if err == nil && reached {
		x.job = newJob(&s.config, &req, x.record.identity)
		x.record.InputTokens = x.job.input
		x.plan(&req)
		s.engine.arrive(x.job, arrived)
	}
	s.journal.open(x.record)
	defer x.close(cancelled) // unless it has ended in another way by then
	switch {
	case x.job != nil:
		x.serve()
	case reached:
		x.fail(status, err.Error())
	}
}

// readBody also returns the status for a body that turns out to be bad.
func readBody(r *http.Request) ([]byte, int, error) {
	// The declared length is only a claim, so it reserves no more than a modest buffer.
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 1<<20)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(r.Body, maxBody+1)); err != nil {
		return nil, http.StatusBadRequest, fmt.Errorf("reading the body: %w", err)
	}
	if body.Len() > maxBody {
		discard(r)
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over %d MiB: send a shorter prompt", maxBody>>20)
	}
	return body.Bytes(), http.StatusBadRequest, nil
}

// plan decides what the reply will say.
func (x *exchange) plan(req *wire.Request) {
	c, j := &x.config, x.job
	x.reply = wire.Reply{
		ID: j.key, Created: x.record.Arrived.Unix(), Model: cmp.Or(x.record.Model, c.Model),
		Input: j.input, Output: j.length, Usage: req.Usage, Batch: req.Batch,
	}
	if req.Batch != nil {
		return
	}
	x.reply.AtLimit = j.length == req.Limit
	if !req.Plain {
		x.reply.Reasoning, x.reply.Hidden = min(c.ReasoningTokens, j.length-1), c.HideReasoning
	}
	x.reply.Generate(req.Tool(chance(c.ToolCallShare, j.key, drawTool)))
}

func (x *exchange) serve() {
	j := x.job
	for !j.decided.Load() {
		if !x.await(j.wake) {
			// The decision may be due at this very instant, and must not depend on who woke first.
			if x.engine.catchUp(j); !j.decided.Load() {
				return
			}
		}
	}
	if len(j.script) > 0 {
		x.journal.update(func() {
			for _, f := range j.script {
				x.record.Faults = append(x.record.Faults, f.Kind)
			}
		})
	}
	if f := j.script.find(Status); f != nil {
		if f.Duration == 0 || x.sleepUntil(j.arrived.Add(f.Duration)) {
			x.fail(f.Status, scripted(f))
		}
		return
	}
	if j.refused {
		x.fail(x.config.BusyStatus, "every slot is taken and the queue is full: retry later")
		return
	}
	if j.started.After(time.Now()) && !x.sleepUntil(j.started) {
		return
	}
	x.journal.update(func() {
		x.record.Started, x.record.CachedTokens = j.started, j.cached
		x.journal.stats.start(&x.record.Entry)
	})

	x.pace = j.pace(&x.config)
	x.split = j.script.find(Split) != nil
	x.reply.Cached = j.cached
	x.reply.Usage = x.reply.Usage && j.script.find(NoUsage) == nil
	if x.record.Stream {
		x.stream()
	} else {
		x.whole()
	}
}

func scripted(f *Fault) string {
	return fmt.Sprintf("the mock server was told to fail with %d", f.Status)
}

// awaitToken waits until a token, counted from 1, has been generated. It is false if the client left first.
func (x *exchange) awaitToken(token int) bool {
	if !x.config.batched() {
		return x.sleepUntil(x.pace.at(token))
	}
	j := x.job
	for !x.left() {
		if j.made.Load() >= int64(token) {
			return true
		}
		x.await(j.wake)
	}
	// As in sleepUntil, the token wins a tie.
	return x.engine.catchUp(j).Equal(time.Now()) && j.made.Load() >= int64(token)
}

// generated notes that the reply has come this far.
func (x *exchange) generated(tokens int) {
	if x.record.tokens.Swap(int64(tokens)) == 0 && tokens > 0 {
		x.firstToken = time.Now()
	}
}

// yield puts a reply's beginning and end in a fixed order under perftest.Simulated: after the timers of the
// code under test that are due at that instant, and before the load's own timeouts, whose numbers are not negative.
func (x *exchange) yield() {
	if x.job != nil && time.Now().After(x.job.arrived) { // until the handler has slept, its caller may hold a mutex
		turn.Wait(x.ctx, -1-int(x.job.key>>33))
	}
}

// begin sets the status and headers, which go out with the first bytes.
func (x *exchange) begin(status int, contentType string) {
	x.yield()
	x.journal.update(func() { x.record.Status = status })
	x.w.Header().Set("Content-Type", contentType)
	x.w.WriteHeader(status)
}

// fail answers with the API's error.
func (x *exchange) fail(status int, message string) {
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || status == wire.StatusOverloaded {
		roundUp := func(unit time.Duration) string { return strconv.FormatInt(int64((x.config.RetryAfter-1)/unit+1), 10) }
		x.w.Header().Set("Retry-After", roundUp(time.Second))
		x.w.Header().Set("Retry-After-Ms", roundUp(time.Millisecond))
	}
	x.begin(status, "application/json")
	x.close(failed)
	_, _ = x.w.Write(x.api.Error(status, message))
}

type outcome int

const (
	finished outcome = iota
	failed
	cancelled
)

// close ends the request in the engine and the log. It comes before the last write,
// so that a client that has its reply finds the slot free and the entry complete.
func (x *exchange) close(how outcome) {
	if x.closed {
		return
	}
	if x.closed = true; how != cancelled {
		x.yield()
	}
	if x.job != nil {
		x.engine.leave(x.job)
	}
	x.journal.update(func() {
		r := x.record
		r.Ended, r.Cancelled, r.OutputTokens = time.Now(), how == cancelled, int(r.tokens.Load())
		x.journal.stats.end(&r.Entry, x.firstToken, how, x.reply.AtLimit)
	})
}
