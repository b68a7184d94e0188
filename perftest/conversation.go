package perftest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/internal/seed"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	// templateTokens allows for what a chat template adds to a prompt.
	templateTokens = 128
	// overrunEvents is how far past its limit a reply may run under a budget before it is cut off.
	overrunEvents = 16
	// latestCancel is early, as a reply may stop well short of its limit or bundle its tokens.
	latestCancel = 16
	cancelStream = 0xca9ce1
)

// A conversation draws requests from the workload and sends them.
type conversation struct {
	*runner
	draw   Draw
	turns  int
	tagged bool

	// The prepared turn.
	request Request
	chat    openai.ChatCompletionRequest // as sent: request.Chat with the model and the pass's tag
	body    client.Body
	hold    budget.Hold
	asked   int
}

func (rn *runner) open(index int, warmup bool) load.Conversation {
	if !warmup {
		index += rn.firstIndex
	}
	c := &conversation{runner: rn, draw: Draw{Index: index, Warmup: warmup, Seed: rn.scenario.Seed, Salt: rn.textSalt}}
	if !c.Prepare() {
		return nil
	}
	if c.turns = max(1, c.request.Turns); warmup {
		c.turns = 1
	}
	return c
}

func (c *conversation) Turns() int { return c.turns }

func (c *conversation) Prepare() bool {
	err := c.prepare()
	if err != nil {
		c.refuse(err)
	}
	return err == nil
}

func (c *conversation) prepare() (err error) {
	if c.request, err = c.scenario.Workload.Next(c.draw); err != nil {
		return err
	}
	c.chat = c.request.Chat
	c.chat.Model = cmp.Or(c.Model, c.chat.Model)
	limit := stream.Limit(&c.chat)
	switch {
	case len(c.chat.Messages) == 0:
		return errors.New("a request has no messages: set Request.Chat.Messages")
	case min(limit, c.chat.MaxTokens, c.chat.MaxCompletionTokens, c.request.InputTokens, c.request.Turns) < 0:
		return errors.New("a request has a negative length limit, InputTokens or Turns: give 0 or more")
	case c.request.Turns > 1 && c.scenario.StopWhenDecided:
		return errors.New("Scenario.StopWhenDecided would judge conversations by their short first turns: drop it")
	}
	if c.asked = c.request.InputTokens; c.asked == 0 {
		c.asked = countWords(&c.chat)
	}
	if c.draw.Turn == 0 { // later turns must keep the first one's prefix
		c.tagged = c.tag != "" && (c.tagAll || c.request.InputTokens == 0)
	}
	if c.tagged {
		c.chat.Messages = tagged(c.tag, c.chat.Messages)
	}
	if c.client != nil {
		c.body, err = c.client.Encode(&c.chat)
	} else {
		c.chat.MaxTokens, c.chat.MaxCompletionTokens = limit, limit
		c.body.JSON, err = json.Marshal(c.chat) // only for its size
	}
	if err != nil {
		return err
	}
	c.hold = budget.Hold{Input: len(c.body.JSON) + templateTokens, Output: limit} // no token is shorter than a byte
	return c.account.Check(c.hold)
}

func tagged(tag string, messages []openai.ChatCompletionMessage) []openai.ChatCompletionMessage {
	messages = slices.Clone(messages)
	if first := &messages[0]; len(first.MultiContent) > 0 {
		first.MultiContent = slices.Concat([]openai.ChatMessagePart{{Type: openai.ChatMessagePartTypeText, Text: tag}}, first.MultiContent)
	} else {
		first.Content = tag + " " + first.Content
	}
	return messages
}

func promptText(chat *openai.ChatCompletionRequest) string {
	var texts []string
	for _, m := range chat.Messages {
		texts = append(texts, m.Content)
		for _, part := range m.MultiContent {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n")
}

func countWords(chat *openai.ChatCompletionRequest) (n int) {
	for range strings.FieldsSeq(promptText(chat)) {
		n++
	}
	return n
}

func (c *conversation) Send(q metrics.Request, epoch time.Time) (ok bool) {
	if c.beat != nil {
		c.beat()
	}
	q.Part, q.AskedInput, q.AskedOutput = c.request.Part, c.asked, c.hold.Output
	timeout := c.scenario.timeout()
	if now := time.Since(epoch); now >= q.Due+timeout {
		q.Sent, q.Done = now, now
		q.Failure = &metrics.Failure{Kind: metrics.FailureTimeout, Message: fmt.Sprintf("not sent within %v of being due", timeout)}
		c.file(&q, nil, false)
		return false
	}
	if err := c.account.Reserve(c.hold); err != nil {
		c.halt(err)
		return false
	}
	c.sending.Add(1)
	defer c.sending.Add(-1)

	opens := c.opens()
	ctx, cancel := c.until(epoch.Add(q.Due+timeout), q.ID)
	defer cancel()
	leave := c.leaveAfter(q.ID)
	call := client.Call{
		Body: c.body, Epoch: epoch, LeaveAfter: leave, Again: c.again,
		KeepText: c.CountTokens != nil || q.Turn+1 < c.turns,
	}
	if leave == 0 && c.account.Metered() {
		call.LeaveAfter = c.hold.Output + overrunEvents
	}
	finish := func(o *client.Outcome) {
		c.fill(&q, o)
		c.file(&q, o.Tokens, leave > 0 && !o.Left)
		c.charge(&q, o)
		c.ended(&q, opens)
		if ok = q.Failure == nil; ok && q.Turn+1 < c.turns {
			// Servers refuse an empty message, as after a reply of tool calls or reasoning alone.
			answer := openai.ChatCompletionMessage{Role: openai.ChatMessageRoleAssistant, Content: cmp.Or(o.Answer, o.ToolText, "...")}
			c.draw.History = append(slices.Clip(c.request.Chat.Messages), answer)
			c.draw.Turn++
		}
	}
	q.Sent = time.Since(epoch)
	if c.client != nil {
		c.client.Send(ctx, call, finish)
	} else {
		finish(generate(ctx, c.Backend, c.chat, call))
	}
	return ok
}

// until returns the context of request id. A reply that ends exactly at its deadline is in time.
func (c *conversation) until(deadline time.Time, id int) (context.Context, func()) {
	if c.settle == nil {
		return context.WithDeadline(c.inFlight, deadline.Add(1))
	}
	ctx, cancel := context.WithCancelCause(c.inFlight)
	timer := time.AfterFunc(time.Until(deadline), func() {
		c.settle(id)
		cancel(context.DeadlineExceeded)
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// leaveAfter is the number of token events after which this request's user hangs up, or 0.
func (c *conversation) leaveAfter(id int) int {
	if c.scenario.CancelShare == 0 || c.draw.Warmup {
		return 0
	}
	rng := seed.Rand(c.scenario.Seed, cancelStream, uint64(id))
	if rng.Float64() >= c.scenario.CancelShare {
		return 0
	}
	return 1 + rng.IntN(max(1, min(cmp.Or(c.hold.Output, math.MaxInt)/2, latestCancel)))
}

// again counts a second attempt as a request. The first used no tokens, so its reservation serves.
func (c *conversation) again() bool {
	err := c.account.Reserve(budget.Hold{})
	c.halt(err)
	return err == nil
}

// file records q. stayed says that its user was to cancel it and did not.
func (c *conversation) file(q *metrics.Request, arrivals []time.Duration, stayed bool) {
	if !c.draw.Warmup {
		c.record(q, arrivals, c.request.InputTokens > 0, stayed)
	} else if q.Failure != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.notes.warmupFailed(q)
	}
}

// charge settles the request with the budget. What the server did not report counts at its worst.
func (c *conversation) charge(q *metrics.Request, o *client.Outcome) {
	used := o.Usage
	if !o.Unbilled {
		used.Input = cmp.Or(used.Input, c.hold.Input)
		if used.Output == 0 || q.Failure != nil || o.Left {
			used.Output = max(used.Output, c.hold.Output, q.Events)
		}
	}
	if err := c.account.Settle(c.hold, used.Input, used.Cached, used.Output); err != nil {
		c.halt(err)
		c.abort(err) // the replies in flight would overrun too
	}
	if o.Exhausted {
		c.halt(fmt.Errorf("the generator, not the server, ran out of file descriptors or ports (%s): "+
			"raise ulimit -n or the port range, lower the load, or shard the run", q.Failure.Message))
	}
}
