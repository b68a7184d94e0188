package calls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/endpoint"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/served"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// Budgets are the ledgers that the runs of one call share.
type Budgets struct {
	// Own are drawn on by every request, or with upstreams, by every call. Env is the process's, or nil.
	Own []*budget.Ledger
	Env *budget.Ledger
	// upstreams has one for each of the endpoint's.
	upstreams []*budget.Ledger
}

// CheckBudget reports a limit of the environment's that cannot be kept at e's prices.
func CheckBudget(e *spec.Endpoint, env *budget.Ledger) (err error) {
	payers := endpoint.Upstreams(e)
	if len(payers) == 0 {
		payers = []spec.Endpoint{{Live: true, Price: e.Price}}
	}
	for _, p := range payers {
		if env != nil && endpoint.Live(&p) {
			err = cmp.Or(err, budget.ValidateUSD(env.Names.USD, env.Limit.USD, p.Price))
		}
	}
	return err
}

// A Bill is what one run spends, by its own requests or through its endpoint's meters.
// It is the observer that stops the run when those run out of budget.
type Bill struct {
	// Account is for the run's own requests. With upstreams it is free, as the meters keep the budgets.
	Account *budget.Account

	conn     *endpoint.Conn
	scenario engine.Scenario
	lines    []*line // one for each upstream
	endLog   func() (served.Tokens, string)
	// When ctx ends, the calls that are under way are cut off.
	ctx context.Context
	cut context.CancelFunc

	mu             sync.Mutex
	measuring      bool
	begun, pending int
	err            error
}

func newBill() *Bill {
	b := new(Bill)
	b.ctx, b.cut = context.WithCancel(context.Background())
	return b
}

// Open starts the bill of a run of s.
func (bs *Budgets) Open(ctx context.Context, conn *endpoint.Conn, s engine.Scenario) (*Bill, error) {
	log := served.LogOf(ctx)
	if server := served.By(conn); server != nil {
		log = server.Log
	}
	if bs.Own == nil {
		bs.Own = []*budget.Ledger{{Names: budget.OwnNames(), Limit: budget.Amount(conn.Budget)}}
	}
	b, billing := newBill(), endpoint.Billing(&conn.Endpoint)
	b.conn, b.scenario = conn, s
	b.Account = budget.Open(conn.Price, s.RequestTimeout(), append(slices.Clip(bs.Own), bs.Env)...)
	for i, u := range endpoint.Upstreams(&conn.Endpoint) {
		if i == len(bs.upstreams) {
			bs.upstreams = append(bs.upstreams, &budget.Ledger{Names: budget.NamesAfter("the upstream's Budget"), Limit: budget.Amount(u.Budget)})
		}
		ledgers := append(slices.Clip(bs.Own), bs.upstreams[i])
		if endpoint.Live(&u) {
			ledgers = append(ledgers, bs.Env)
		}
		b.Account = budget.Open(metrics.Price{}, 0)
		b.lines = append(b.lines, &line{
			meter: served.By(&u).Handler.(*Meter), model: u.Model,
			account: budget.Open(u.Price, s.RequestTimeout(), ledgers...), measured: billing.Upstreams[i],
		})
	}
	for _, l := range b.lines {
		if !l.meter.bill.CompareAndSwap(nil, b) && l.meter.bill.Load() != b {
			b.close()
			return nil, errors.New("another run is using the same meter, and their calls cannot be told apart: give each parallel test a stack of its own")
		}
	}
	b.endLog = log.Begin()
	return b, nil
}

// close cuts off the calls that are under way, and frees the meters.
func (b *Bill) close() {
	b.cut()
	for _, l := range b.lines {
		l.meter.bill.CompareAndSwap(b, nil)
	}
}

// state gives the calls so far, those of them that have not ended, and why the budget stops the run, if it does.
func (b *Bill) state() (begun, pending int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.begun, b.pending, engine.WithReason(metrics.IncompleteBudget, b.err)
}

// Spent is what the run has used so far.
func (b *Bill) Spent() (total metrics.Spend) {
	if len(b.lines) == 0 {
		return b.Account.Spent()
	}
	for _, l := range b.lines {
		total = budget.Sum(total, l.account.Spent())
	}
	return total
}

// Observe implements [engine.Observer].
func (b *Bill) Observe(*engine.Finished) bool {
	_, _, err := b.state()
	return err != nil
}

// Prepare leaves the warm-up's calls out of the figures.
func (b *Bill) Prepare(ctx context.Context) {
	if b.scenario.Warmup > 0 {
		b.waitUntilQuiet(ctx)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.measuring = true
}

// waitUntilQuiet lets the service end its calls, and make those that it makes just after a reply.
func (b *Bill) waitUntilQuiet(ctx context.Context) {
	quiet := 100 * time.Millisecond
	if b.conn.Virtual || endpoint.Live(&b.conn.Endpoint) {
		quiet = time.Second
	}
	for began := time.Now(); len(b.lines) > 0 && ctx.Err() == nil && time.Since(began) < b.scenario.RequestTimeout(); {
		before, open, _ := b.state()
		time.Sleep(quiet)
		if begun, _, err := b.state(); open == 0 && (begun == before || err != nil) {
			return
		}
	}
}

// Finish waits until every call has been billed, and holds what was charged against the tokens of the test's mocks.
func (b *Bill) Finish(ctx context.Context, r *metrics.Result) error {
	for _, l := range b.lines {
		l.account.StopClock()
	}
	b.waitUntilQuiet(ctx)
	b.close()
	for _, pending, _ := b.state(); pending > 0; _, pending, _ = b.state() {
		time.Sleep(time.Millisecond)
	}
	charged := b.Account.Tokens()
	if len(b.lines) > 0 {
		r.Spend, charged = b.Spent(), measure.Tokens{}
	}
	for i, l := range b.lines {
		l.measured.Uncounted = b.conn.Redact(l.measured.Uncounted)
		r.Upstreams, charged = append(r.Upstreams, l.measured), charged.Plus(measure.UpstreamTokens(l.counted))
		b.warn(r, i)
	}
	mocks, refused := b.endLog()
	if 20*mocks.Input > 21*charged.Input || 20*mocks.Output > 21*charged.Output {
		r.UnbilledTokens = max(0, mocks.Input-charged.Input) + max(0, mocks.Output-charged.Output)
	}
	if refused != "" {
		measure.Warn(r, measure.Warningf(metrics.WarningUnreachable,
			"a connection to %s was refused: only endpoints from Serve, and hosts given to Intercept, can be reached", b.conn.Redact(refused)))
	}
	_, _, err := b.state()
	return err
}

// warn says what may be wrong with the i-th upstream's bill.
func (b *Bill) warn(r *metrics.Result, i int) {
	l := b.lines[i]
	measure.Warn(r, l.meter.model.Warnings...)
	if p := l.measured.Target.Price; p.PerHour > 0 || p == (metrics.Price{}) {
		return
	}
	warn := func(kind metrics.WarningKind, format string, args ...any) {
		measure.Warn(r, metrics.Warning{Kind: kind, Text: b.conn.Redact(fmt.Sprintf(format, args...))})
	}
	names := func(l *line) string { return text.Cut(strings.Join(slices.Sorted(slices.Values(l.models)), ", "), 200) }
	if m := l.measured; m.Estimated > 0 {
		warn(metrics.WarningEstimated, "%d of %s to a model ended with no usage, so their cost is estimated (~) from what was seen, and may be too low", m.Estimated, text.Count(m.Calls, "call"))
	}
	first := b.lineFor(l.meter, "")
	if len(l.models) > 1 {
		warn(metrics.WarningPrice, "calls to several models (%s) are billed at one price: list the meter in Endpoint.Upstreams once for each, with that Model and its Price", names(l))
	} else if l != first && len(l.models) == 0 && len(first.models) > 0 && !slices.Equal(first.models, []string{first.model}) {
		warn(metrics.WarningPrice, "no call named the model %q of Endpoint.Upstreams[%d], and calls to %s got the first price: set each entry's Model to the name that the service uses", l.model, i, names(first))
	}
}
