package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/meter"
	"github.com/streamslo/streamslo/internal/scene"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// upstreamBill is one run's use of its endpoint's meters. It is the observer that stops the run when they run out of budget.
type upstreamBill struct {
	conn    *connection
	lines   []*meter.Line // one for each upstream
	tabs    []*meter.Tab  // one for each meter
	release []func()
}

// openBill starts to bill the calls of conn's upstreams, if it has any. Close the bill after use.
func (t *target) openBill(conn *connection, s engine.Scenario) (*upstreamBill, error) {
	e, b := &conn.endpoint, &upstreamBill{conn: conn}
	byMeter := map[*Meter][]*meter.Line{}
	for i, u := range e.upstreams() {
		if i == len(t.upstreamLedgers) {
			t.upstreamLedgers = append(t.upstreamLedgers, &budget.Ledger{Name: "the upstream's Budget", Limit: u.Budget})
		}
		ledgers := []*budget.Ledger{t.ledgers[0], t.upstreamLedgers[i], nil}
		if u.leadsToLive() {
			ledgers[2] = e.EnvBudget
		}
		line := &meter.Line{Model: u.Model, Account: budget.Open(u.Price, s.RequestTimeout(), ledgers...), Measured: e.billing().Upstreams[i]}
		b.lines, byMeter[u.Meter] = append(b.lines, line), append(byMeter[u.Meter], line)
	}
	for m, lines := range byMeter {
		tab := meter.NewTab(lines...)
		release, err := m.Open(tab)
		if err != nil {
			b.close()
			return nil, err
		}
		b.tabs, b.release = append(b.tabs, tab), append(b.release, tab.Close, release)
	}
	return b, nil
}

func (b *upstreamBill) close() {
	for _, release := range b.release {
		release()
	}
}

func (b *upstreamBill) state() (begun, pending int, err error) {
	for _, tab := range b.tabs {
		n, open, stop := tab.State()
		begun, pending, err = begun+n, pending+open, cmp.Or(err, stop)
	}
	return begun, pending, engine.WithReason(metrics.IncompleteBudget, err)
}

func (b *upstreamBill) Observe(*engine.Finished) bool {
	_, _, err := b.state()
	return err != nil
}

// waitUntilQuiet lets the service end its calls, and make those that it makes just after a reply, for up to limit.
func (b *upstreamBill) waitUntilQuiet(ctx context.Context, limit time.Duration) {
	quiet := 100 * time.Millisecond
	if b.conn.clock.Virtual || b.conn.endpoint.liveUpstream() {
		quiet = time.Second
	}
	for began := time.Now(); len(b.tabs) > 0 && ctx.Err() == nil && time.Since(began) < limit; {
		before, open, _ := b.state()
		time.Sleep(quiet)
		if begun, _, err := b.state(); open == 0 && begun == before || err != nil && open == 0 {
			return
		}
	}
}

// startMeasuring leaves the warm-up's calls out of the figures.
func (b *upstreamBill) startMeasuring(ctx context.Context, s engine.Scenario) {
	if s.Warmup > 0 {
		b.waitUntilQuiet(ctx, s.RequestTimeout())
	}
	for _, tab := range b.tabs {
		tab.Measure()
	}
}

// settle returns when every call has ended and been billed.
func (b *upstreamBill) settle(ctx context.Context, s engine.Scenario) {
	for _, line := range b.lines {
		line.Account.StopClock()
	}
	b.waitUntilQuiet(ctx, s.RequestTimeout())
	b.close()
	b.release = nil
	for _, pending, _ := b.state(); pending > 0; _, pending, _ = b.state() {
		time.Sleep(time.Millisecond)
	}
}

// spent is the upstreams' spend, or with none, that of the run's own account.
func (b *upstreamBill) spent(own *budget.Account) (total metrics.Spend) {
	if len(b.lines) == 0 {
		return own.Spent()
	}
	for _, line := range b.lines {
		total = budget.Sum(total, line.Account.Spent())
	}
	return total
}

// fill puts the upstreams' bill in r, if there are any, and holds what was charged against the tokens of the test's mocks.
// own is the account of the run's own requests.
func (b *upstreamBill) fill(r *metrics.Result, own *budget.Account, mocks scene.Tokens) {
	charged := own.Tokens()
	if len(b.lines) > 0 {
		r.Spend, charged = b.spent(own), measure.Tokens{}
	}
	for i, line := range b.lines {
		line.Measured.Uncounted = b.conn.redact(line.Measured.Uncounted)
		r.Upstreams, charged = append(r.Upstreams, line.Measured), charged.Plus(measure.UpstreamTokens(line.Counted))
		b.warn(r, i)
	}
	if 20*mocks.Input > 21*charged.Input || 20*mocks.Output > 21*charged.Output {
		r.UnbilledTokens = max(0, mocks.Input-charged.Input) + max(0, mocks.Output-charged.Output)
	}
}

// warn says what may be wrong with the i-th upstream's bill.
func (b *upstreamBill) warn(r *metrics.Result, i int) {
	upstreams, line := b.conn.endpoint.upstreams(), b.lines[i]
	measure.Warn(r, upstreams[i].Meter.conn.warnings...)
	if p := upstreams[i].Price; p.PerHour > 0 || p == (metrics.Price{}) {
		return
	}
	warn := func(kind metrics.WarningKind, format string, args ...any) {
		measure.Warn(r, metrics.Warning{Kind: kind, Text: b.conn.redact(fmt.Sprintf(format, args...))})
	}
	names := func(l *meter.Line) string {
		return text.Cut(strings.Join(slices.Sorted(slices.Values(l.Models)), ", "), 200)
	}
	if m := line.Measured; m.Estimated > 0 {
		warn(metrics.WarningEstimated, "%d of %s to a model ended with no usage, so their cost is estimated (~) from what was seen, and may be too low", m.Estimated, text.Count(m.Calls, "call"))
	}
	first := b.lines[slices.IndexFunc(upstreams, func(u Endpoint) bool { return u.Meter == upstreams[i].Meter })]
	if len(line.Models) > 1 {
		warn(metrics.WarningPrice, "calls to several models (%s) are billed at one price: list the meter in Endpoint.Upstreams once for each, with that Model and its Price", names(line))
	} else if line != first && len(line.Models) == 0 && len(first.Models) > 0 && !slices.Equal(first.Models, []string{first.Model}) {
		warn(metrics.WarningPrice, "no call named the model %q of Endpoint.Upstreams[%d], and calls to %s got the first price: set each entry's Model to the name that the service uses", line.Model, i, names(first))
	}
}

// checkMetered refuses a service that may call a live model outside the environment's budget.
func (g *Gate) checkMetered(e *Endpoint) error {
	if !g.UsedFromEnv || g.Virtual || e.ServedRuns == nil || e.IsMock || len(e.upstreams()) > 0 || g.Env.budget == nil || g.Env.budget.Limit == (budget.Amount{}) {
		return nil
	}
	return errors.New("this test called FromEnv, and the environment's budget cannot see what a served handler sends there: " +
		"give the handler perftest.Meter(t, model) in place of its model, and list that in Endpoint.Upstreams")
}
