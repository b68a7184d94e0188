package meter

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Line is the calls that are billed at one price.
type Line struct {
	// Model chooses the line. The first line of a tab also takes the models that have none.
	Model   string
	Account *budget.Account

	// Measured is what the measured calls used, and Models are a few of the names that they gave. Read them once the tab is closed.
	Measured metrics.Upstream
	Models   []string
	// Counted is like Measured, with the warm-up.
	Counted metrics.Upstream
}

// A Tab is one run's use of one meter.
type Tab struct {
	lines []*Line
	ctx   context.Context
	cut   context.CancelFunc

	mu             sync.Mutex
	measuring      bool
	begun, pending int
	err            error
}

// NewTab starts a tab with at least one line. Close it after use.
func NewTab(lines ...*Line) *Tab {
	t := &Tab{lines: lines}
	t.ctx, t.cut = context.WithCancel(context.Background())
	return t
}

// Measure counts the calls that begin from now on. Earlier ones are the warm-up's, and are only charged.
func (t *Tab) Measure() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.measuring = true
}

// State gives the calls so far, those of them that have not ended, and why the budget stops the run, if it does.
func (t *Tab) State() (begun, pending int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.begun, t.pending, t.err
}

// Close cuts off the calls that have not ended.
func (t *Tab) Close() { t.cut() }

func (t *Tab) lineFor(model string) int {
	return max(0, slices.IndexFunc(t.lines, func(l *Line) bool { return l.Model == model }))
}

// admit reserves a call's worst case, and sets what bills it.
func (t *Tab) admit(call *client.Relay, path string, worst budget.Reservation) error {
	line := t.lines[t.lineFor(call.Model)]
	t.mu.Lock()
	defer t.mu.Unlock()
	var hold budget.Hold
	switch {
	case t.err != nil:
	case call.API == nil && line.Account.CountsTokens():
		t.err = fmt.Errorf("the budget cannot be kept: the service called %s, whose tokens a meter cannot count: budget in requests, or serve that path apart", text.Cut(path, 100))
	default:
		hold, t.err = line.Account.Reserve(worst)
	}
	if t.err != nil {
		return t.err
	}
	if line.Account.CountsTokens() && worst.Output > 0 {
		call.MaxTokens = worst.Output + engine.OverrunTokens
	}
	t.begun, t.pending = t.begun+1, t.pending+1

	measured, relayed := t.measuring, call.Relayed
	call.Done = func(o *client.Outcome) {
		var charged measure.Tokens
		if relayed.API != nil {
			charged = engine.Billed(o, hold.Worst())
		}
		err := line.Account.Settle(hold, charged)
		if err != nil && relayed.Limit == 0 && charged.Output > defaultLimit {
			err = fmt.Errorf("the budget cannot be kept: the service set no length limit, and a reply ran past the %d tokens that were reserved: set one", defaultLimit)
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.pending--
		if count(&line.Counted, relayed, path, o); measured {
			count(&line.Measured, relayed, path, o)
			if relayed.API != nil && len(line.Models) < 4 && !slices.Contains(line.Models, relayed.Model) {
				line.Models = append(line.Models, relayed.Model)
			}
		}
		if t.err = cmp.Or(t.err, err); err != nil {
			t.cut() // the replies in flight would overrun too
		}
	}
	return nil
}

// count adds a call to m by its usage. What the server did not report is estimated, where a budget takes the worst.
func count(m *metrics.Upstream, call stream.Relayed, path string, o *client.Outcome) {
	const bytesPerToken = 4
	u := o.Usage
	if m.Calls++; o.Failure != nil && (o.Unbilled || o.Failure.Status != 0) {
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
