// Package budget keeps a run within its dollars, requests and tokens.
package budget

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// An Amount is a limit, where 0 means none, or something spent.
type Amount = metrics.Spend

// Validate reports a limit that cannot be kept at this price. name is the setting that holds it.
func Validate(name string, limit Amount, price metrics.Price) error {
	switch {
	case !(limit.USD >= 0) || math.IsInf(limit.USD, 0):
		return fmt.Errorf("%s.USD is %v: give a finite number of dollars, or 0 for no limit", name, limit.USD)
	case limit.Requests < 0:
		return fmt.Errorf("%s.Requests is %d: give a positive number, or 0 for no limit", name, limit.Requests)
	case limit.Tokens < 0:
		return fmt.Errorf("%s.Tokens is %d: give a positive number, or 0 for no limit", name, limit.Tokens)
	case limit.USD > 0 && price == metrics.Price{}:
		return fmt.Errorf("%s is in dollars but the endpoint has no price: set Endpoint.Price or the PERFTEST_PRICE variables, or budget in tokens", name)
	}
	return nil
}

// A Ledger is one budget and what has been drawn on it. Runs may share it.
type Ledger struct {
	Name  string // the setting to raise
	Limit Amount

	mu    sync.Mutex
	drawn Amount
}

// Sum adds two amounts.
func Sum(a, b Amount) Amount {
	return Amount{USD: a.USD + b.USD, Requests: a.Requests + b.Requests, Tokens: a.Tokens + b.Tokens}
}

func minus(a, b Amount) Amount {
	return Sum(a, Amount{USD: -b.USD, Requests: -b.Requests, Tokens: -b.Tokens})
}

// Drawn is what has been spent, or is reserved by requests in flight. It is zero for a nil Ledger.
func (l *Ledger) Drawn() Amount {
	if l == nil {
		return Amount{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.drawn
}

func (l *Ledger) add(a Amount) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drawn = Sum(l.drawn, a)
}

// draw takes a, if that leaves at least spare dollars.
func (l *Ledger) draw(a Amount, spare float64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var what string
	switch after := Sum(l.drawn, a); {
	case l.Limit.Requests > 0 && after.Requests > l.Limit.Requests:
		what = fmt.Sprintf("all %d requests are used", l.Limit.Requests)
	case l.Limit.Tokens > 0 && after.Tokens > l.Limit.Tokens:
		what = fmt.Sprintf("%d of %d tokens are used or reserved, and the next request may use %d", l.drawn.Tokens, l.Limit.Tokens, a.Tokens)
	case l.Limit.USD > 0 && after.USD+spare > l.Limit.USD:
		what = fmt.Sprintf("%s of %s is used or reserved, and the next request may cost %s",
			measure.Dollars.Format(l.drawn.USD), measure.Dollars.Format(l.Limit.USD), measure.Dollars.Format(a.USD+spare))
		if spare > 0 {
			what += " by running until Scenario.Timeout"
		}
	default:
		l.drawn = after
		return nil
	}
	return fmt.Errorf("the budget ran out (%s): raise %s, or send less", what, l.Name)
}

// An Account is one run's use of its ledgers.
type Account struct {
	price   metrics.Price
	timeout time.Duration
	ledgers []*Ledger
	// countsTokens says that a ledger limits tokens or dollars, so every reply needs a limit.
	countsTokens bool

	mu     sync.Mutex
	tokens [3]int // input, cached, output: whole numbers add up the same in any order
	sent   int
	opened time.Time
	billed time.Duration // the time that has been charged by the hour
}

// Open starts an account. Nil ledgers are ignored. timeout is the longest that a request can take.
func Open(price metrics.Price, timeout time.Duration, ledgers ...*Ledger) *Account {
	a := &Account{price: price, timeout: timeout, opened: time.Now()}
	for _, l := range ledgers {
		if l != nil && l.Limit != (Amount{}) {
			a.ledgers = append(a.ledgers, l)
			a.countsTokens = a.countsTokens || l.Limit.Tokens > 0 || l.Limit.USD > 0
		}
	}
	return a
}

// CountsTokens reports whether a reply that is longer than its limit would break a budget.
func (a *Account) CountsTokens() bool { return a.countsTokens }

// A Reservation is the most tokens that a request may use.
type Reservation struct{ Input, Output int }

func (a *Account) worst(h Reservation) Amount {
	// Cached input is normally cheaper, but nothing makes it so.
	usd := max(measure.ListCost(a.price, h.Input, 0, h.Output), measure.ListCost(a.price, h.Input, h.Input, h.Output))
	return Amount{USD: usd, Requests: 1, Tokens: h.Input + h.Output}
}

// Check reports a request that has no worst case, where one is needed.
func (a *Account) Check(h Reservation) error {
	if a.countsTokens && h.Output == 0 {
		return errors.New("a budget in dollars or tokens needs a length limit on every request: set MaxTokens in the workload")
	}
	return nil
}

// Reserve draws a request's worst case from every ledger, or from none.
func (a *Account) Reserve(h Reservation) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.billTime()
	worst := a.worst(h)
	for i, l := range a.ledgers {
		if err := l.draw(worst, a.price.PerHour*a.timeout.Hours()); err != nil {
			for _, drawn := range a.ledgers[:i] {
				drawn.add(minus(Amount{}, worst))
			}
			return err
		}
	}
	a.sent++
	return nil
}

// Settle replaces a reservation with what was used. It returns an error if that was more.
func (a *Account) Settle(h Reservation, in, cached, out int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tokens = [3]int{a.tokens[0] + in, a.tokens[1] + cached, a.tokens[2] + out}
	used := Amount{USD: measure.ListCost(a.price, in, cached, out), Requests: 1, Tokens: in + out}
	for _, l := range a.ledgers {
		l.add(minus(used, a.worst(h)))
	}
	switch {
	case a.countsTokens && out > h.Output:
		return fmt.Errorf("the budget cannot be kept: a reply ran to %d tokens, past its limit of %d and so its reservation; the server may need another Endpoint.LimitField", out, h.Output)
	case a.countsTokens && in > h.Input:
		return fmt.Errorf("the budget cannot be kept: the server counted %d input tokens, past the reservation of %d; if it adds to prompts, budget in requests", in, h.Input)
	}
	return nil
}

func (a *Account) billTime() {
	if a.price.PerHour == 0 {
		return
	}
	elapsed := time.Since(a.opened)
	for _, l := range a.ledgers {
		l.add(Amount{USD: a.price.PerHour * (elapsed - a.billed).Hours()})
	}
	a.billed = elapsed
}

// Spent is what the run has used so far.
func (a *Account) Spent() Amount {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.billTime()
	usd := measure.ListCost(a.price, a.tokens[0], a.tokens[1], a.tokens[2]) + a.price.PerHour*a.billed.Hours()
	return Amount{USD: usd, Requests: a.sent, Tokens: a.tokens[0] + a.tokens[2]}
}
