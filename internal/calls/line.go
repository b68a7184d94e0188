package calls

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A line is the calls to one meter that are billed at one price.
type line struct {
	meter *Meter
	// model chooses the line. A meter's first line also takes the models that have none.
	model   string
	account *budget.Account
	// measured is what the measured calls used, and counted includes the warm-up.
	measured, counted metrics.Upstream
	// models are a few of the names that the measured calls gave.
	models []string
}

func (b *Bill) lineFor(m *Meter, model string) (first *line) {
	for _, l := range b.lines {
		switch {
		case l.meter != m:
		case model != "" && l.model == model:
			return l
		case first == nil:
			first = l
		}
	}
	return first
}

// admit reserves a call's worst case, and sets what bills it.
func (b *Bill) admit(m *Meter, call *client.Relay, path string, worst budget.Reservation) error {
	l := b.lineFor(m, call.Model)
	b.mu.Lock()
	defer b.mu.Unlock()
	var hold budget.Hold
	switch {
	case b.err != nil:
	case call.API == nil && l.account.CountsTokens():
		b.err = fmt.Errorf("the budget cannot be kept: the service called %s, whose tokens a meter cannot count: budget in requests, or serve that path apart", text.Cut(path, 100))
	default:
		hold, b.err = l.account.Reserve(worst)
	}
	if b.err != nil {
		return b.err
	}
	if l.account.CountsTokens() && worst.Output > 0 {
		call.MaxTokens = worst.Output + engine.OverrunTokens
	}
	b.begun, b.pending = b.begun+1, b.pending+1

	measured, relayed := b.measuring, call.Relayed
	call.Done = func(o *client.Outcome) {
		var charged measure.Tokens
		if relayed.API != nil {
			charged = engine.Billed(o, hold.Worst())
		}
		err := l.account.Settle(hold, charged)
		if err != nil && relayed.Limit == 0 && charged.Output > defaultLimit {
			err = fmt.Errorf("the budget cannot be kept: the service set no length limit, and a reply ran past the %d tokens that were reserved: set one", defaultLimit)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.pending--
		count(&l.counted, relayed, path, o)
		if measured {
			count(&l.measured, relayed, path, o)
			if relayed.API != nil && len(l.models) < 4 && !slices.Contains(l.models, relayed.Model) {
				l.models = append(l.models, relayed.Model)
			}
		}
		b.err = cmp.Or(b.err, err)
		if err != nil {
			b.cut() // the replies in flight would overrun too
		}
	}
	return nil
}

// count adds a call to m by its usage. What the server did not report is estimated, where a budget takes the worst.
func count(m *metrics.Upstream, call stream.Relayed, path string, o *client.Outcome) {
	const bytesPerToken = 4
	u := o.Usage
	m.Calls++
	if o.Failure != nil && (o.Unbilled || o.Failure.Status != 0) {
		return
	}
	if call.API == nil {
		m.Uncounted = cmp.Or(m.Uncounted, text.Cut(path, 100))
		return
	}
	if u.Input == 0 || !call.API.InputOnly && (u.Output == 0 || o.Failure != nil) {
		m.Estimated++
		u.Input = cmp.Or(u.Input, max(len(call.Body)/bytesPerToken, bytes.Count(call.Body, []byte(" "))))
		u.Output = max(u.Output, o.Size.MinTokens(), cmp.Or(len(o.Tokens), o.Size.Bytes/bytesPerToken))
	}
	m.InputTokens, m.OutputTokens = m.InputTokens+u.Input, m.OutputTokens+u.Output
	m.CachedTokens, m.CacheWriteTokens = m.CachedTokens+u.Cached, m.CacheWriteTokens+u.CacheWrite
}
