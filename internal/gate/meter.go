package gate

import (
	"context"
	"errors"
	"slices"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/meter"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Meter is the handler that relays to a model, and its connection to that.
type Meter struct {
	meter.Meter
	conn *connection
}

// NewMeter checks and reaches a model. The meter works until the gate is closed.
func (g *Gate) NewMeter(ctx context.Context, e Endpoint) (*Meter, error) {
	var budgetErr error
	if e.live() {
		e.EnvBudget, budgetErr = g.Env.budget, g.Env.budgetErr
	}
	withoutBudgets := e // they are checked against the prices in Upstreams, which may still change
	withoutBudgets.Budget, withoutBudgets.EnvBudget = budget.Amount{}, nil
	switch err := errors.Join(withoutBudgets.validate(), budgetErr); {
	case e.Backend != nil || e.Route != nil || e.Meter != nil || len(e.Upstreams) > 0:
		return nil, errors.New("it relays to a model's own HTTP API: give it an endpoint with no Backend, Route or Upstreams, and meter it once")
	case err != nil:
		return nil, err
	case g.Virtual && (e.live() || !e.inMemory()):
		return nil, errors.New("a real model takes no virtual time: use a mock from Serve, or call the stack yourself, as in Run(t, stack(t), ...)")
	case g.Cacheable && e.live():
		return nil, errCacheable
	}
	conn, err := connect(ctx, e, engine.Clock{Virtual: g.Virtual})
	if err != nil {
		return nil, err
	}
	m := &Meter{conn: conn}
	m.Client, m.API = conn.http, stream.APIs[e.API]
	m.Extra, _ = e.extraFields()
	if e.ServedRuns == nil { // a mock takes any name
		m.Model = conn.endpoint.Model
	}
	price := e.Price
	price.PerHour, price.OutputWeight = 0, 0 // only runs are charged by the hour
	m.Idle = meter.NewTab(&meter.Line{Account: budget.Open(price, 0, e.EnvBudget)})
	g.cleanups = append(g.cleanups, conn.close, m.Idle.Close)
	return m, nil
}

// ModelName is the model that the meter leads to, if one was set or the server lists only one.
func (m *Meter) ModelName() string { return m.conn.endpoint.Model }

// upstreams lists the meters that e's bill comes from. A run on a meter itself is billed by it.
func (e *Endpoint) upstreams() []Endpoint {
	if len(e.Upstreams) == 0 && e.Meter != nil {
		return []Endpoint{*e}
	}
	return e.Upstreams
}

// leadsToLive reports whether e is a meter before a live model.
func (e Endpoint) leadsToLive() bool {
	return e.Meter != nil && (e.Live || e.Meter.conn.endpoint.live())
}

func (e *Endpoint) liveUpstream() bool {
	return slices.ContainsFunc(e.upstreams(), Endpoint.leadsToLive)
}

func (e *Endpoint) billing() measure.Billing {
	b := measure.Billing{Price: e.Price}
	for _, u := range e.upstreams() {
		var model Endpoint
		if u.Meter != nil {
			model = u.Meter.conn.endpoint
		}
		model.Model, model.Price = u.Model, u.Price
		b.Upstreams = append(b.Upstreams, metrics.Upstream{Target: model.Describe()})
	}
	return b
}
