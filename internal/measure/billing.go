package measure

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Billing is where a run's bill comes from: the endpoint's own price, or else its upstreams'.
type Billing struct {
	Price     metrics.Price
	Upstreams []metrics.Upstream
}

// BillingOf returns r's.
func BillingOf(r *metrics.Result) Billing { return Billing{r.Target.Price, r.Upstreams} }

// Prices lists those that make up the bill.
func (b Billing) Prices() (all []metrics.Price) {
	if len(b.Upstreams) == 0 {
		return []metrics.Price{b.Price}
	}
	for _, u := range b.Upstreams {
		all = append(all, u.Target.Price)
	}
	return all
}

// supports reports why s cannot be taken from this billing, if it cannot.
func (b Billing) supports(s Stat) error {
	needs, metered := s.Metric.Needs, len(b.Upstreams) > 0
	switch {
	case needs&(Priced|Metered) == 0:
		return nil
	case needs&Metered != 0 && !metered:
		return errors.New("no model call is counted: " + setting.Either("put a perftest.Meter before each model, and list them in Endpoint.Upstreams", "only a test can count them, so drop this SLO, and start from what -go then prints"))
	case metered && (s.Part != "" || s.Stage != ""):
		return errors.New("a meter cannot tell which request a call was made for: drop Part and Stage, or run that traffic in a scenario of its own")
	case needs&Priced == 0:
		return nil
	}
	for i, p := range b.Prices() {
		switch err := ValidPrice(p); {
		case err != nil:
			return err
		case p == metrics.Price{} && metered:
			return fmt.Errorf("Endpoint.Upstreams[%d] has no price: set its Price, as the service's own is not used", i)
		case p == metrics.Price{}:
			return errors.New("the endpoint has no price: " + PriceRemedy())
		case p.PerHour > 0 && s.Part != "":
			return errors.New("an hourly bill cannot be divided among parts: drop the part, or give list prices")
		}
	}
	return nil
}

// ByTheToken reports whether some of the bill is at list prices.
func (b Billing) ByTheToken() bool {
	return slices.ContainsFunc(b.Prices(), func(p metrics.Price) bool { return p.PerHour == 0 })
}

// UpstreamTokens returns u's counts.
func UpstreamTokens(u metrics.Upstream) Tokens {
	return Tokens{Input: u.InputTokens, Cached: u.CachedTokens, CacheWrite: u.CacheWriteTokens, Output: u.OutputTokens}
}

// missedCalls explains why the bill or the count of calls leaves some out, or returns nil.
func (sc *scope) missedCalls() error {
	r := sc.result
	uncounted := slices.IndexFunc(r.Upstreams, func(u metrics.Upstream) bool { return u.Uncounted != "" && u.Target.Price.PerHour == 0 })
	switch metered := len(r.Upstreams) > 0; {
	case r.UnbilledTokens > 0 && metered:
		return fmt.Errorf("the test's mocks read or generated %d tokens that no meter counted: "+
			"put a Meter before every model and list each in Endpoint.Upstreams, and let calls run until they give their usage", r.UnbilledTokens)
	case r.UnbilledTokens > 0 && BillingOf(r).ByTheToken():
		return fmt.Errorf("the test's mocks read or generated %d more tokens than the replies reported, as when a service makes calls of its own: "+
			"put a perftest.Meter before the model, and list it in Endpoint.Upstreams", r.UnbilledTokens)
	case metered && sc.upstreamCalls() == 0 && r.Spend.Requests == 0 && r.Incomplete == "":
		return errors.New("no call reached a meter, even in the warm-up: give the service the endpoint that Meter returned, or pass that to Intercept")
	case uncounted >= 0 && sc.Metric.Needs&Priced != 0:
		return fmt.Errorf("the service called %s, whose tokens a meter cannot count: serve that path apart, with no meter", r.Upstreams[uncounted].Uncounted)
	}
	return nil
}

func (sc *scope) upstreamCalls() (calls int) {
	for _, u := range sc.result.Upstreams {
		calls += u.Calls
	}
	return calls
}

func callsPerRequest(sc *scope) (float64, error) {
	return float64(sc.upstreamCalls()) / float64(len(sc.requests)), sc.missedCalls()
}

// costPerRequest charges what failed requests used to those that did not fail.
func costPerRequest(sc *scope) (float64, error) {
	bill, err := sc.bill()
	served := sc.sum(func(*metrics.Request) int { return 1 })
	if sc.result.Target.Price.PerHour > 0 {
		served = sc.delivered(shareBy)
	}
	if err == nil && served == 0 {
		err = errors.New("undefined: it needs 1 request that succeeds")
	}
	return bill / served, err
}

// poolUpstreams adds up the counts of runs on one endpoint.
func poolUpstreams(runs []*metrics.Result) (all []metrics.Upstream) {
	for _, r := range runs {
		for i, u := range r.Upstreams {
			if i == len(all) {
				all = append(all, metrics.Upstream{Target: u.Target})
			}
			a := &all[i]
			a.Calls, a.Estimated, a.Uncounted = a.Calls+u.Calls, a.Estimated+u.Estimated, cmp.Or(a.Uncounted, u.Uncounted)
			t := UpstreamTokens(*a).Plus(UpstreamTokens(u))
			a.InputTokens, a.CachedTokens, a.CacheWriteTokens, a.OutputTokens = t.Input, t.Cached, t.CacheWrite, t.Output
		}
	}
	return all
}
