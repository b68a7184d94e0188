package measure

import (
	"errors"
	"fmt"
	"math"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// ValidPrice reports a price that cannot be used. The zero Price is valid, and means none.
func ValidPrice(p metrics.Price) error {
	for _, f := range []struct {
		name  string
		value float64
	}{
		{"PerHour", p.PerHour}, {"OutputWeight", p.OutputWeight}, {"InputPerMtok", p.InputPerMtok},
		{"CachedInputPerMtok", p.CachedInputPerMtok}, {"OutputPerMtok", p.OutputPerMtok},
	} {
		if !(f.value >= 0) || math.IsInf(f.value, 0) {
			return fmt.Errorf("Price.%s is %v: give a finite number, 0 or more", f.name, f.value)
		}
	}
	switch {
	case p.PerHour > 0 && p.InputPerMtok+p.CachedInputPerMtok+p.OutputPerMtok > 0:
		return errors.New("Price.PerHour is set beside list prices: keep PerHour for your own hardware, or InputPerMtok and OutputPerMtok for a provider")
	case p.OutputWeight > 0 && p.PerHour == 0:
		return errors.New("Price.OutputWeight splits an hourly bill: set Price.PerHour too, or drop it")
	}
	return nil
}

// ListCost is what the tokens cost at p's list prices. in includes cached.
func ListCost(p metrics.Price, in, cached, out int) float64 {
	cachedPrice := p.CachedInputPerMtok
	if cachedPrice == 0 {
		cachedPrice = p.InputPerMtok
	}
	// The conversions stop fused multiply-adds, which would make processors disagree.
	return (float64(float64(in-cached)*p.InputPerMtok) + float64(float64(cached)*cachedPrice) + float64(float64(out)*p.OutputPerMtok)) / 1e6
}

// bill includes what failed requests reported using: it was paid, and bought nothing.
func (sc *scope) bill() (float64, error) {
	p := sc.result.Target.Price
	if p.PerHour > 0 {
		w, err := sc.window()
		return p.PerHour * w.Hours(), err
	}
	var in, cached, out int
	for _, q := range sc.requests {
		in, cached, out = in+q.InputTokens, cached+q.CachedTokens, out+q.OutputTokens
	}
	return ListCost(p, in, cached, out), nil
}

// costPerMtok charges the bill to own tokens alone, or with a weight, to both sides.
func (sc *scope) costPerMtok(own float64, weight float64) (float64, error) {
	bill, err := sc.bill()
	if err != nil {
		return 0, err
	}
	if own == 0 {
		return 0, errors.New("undefined: no tokens were delivered, and it needs 1 request that succeeds")
	}
	if w := sc.result.Target.Price.OutputWeight; w > 0 {
		return weight * bill * 1e6 / (sc.sum(inputTokens) + float64(w*sc.sum(outputTokens))), nil
	}
	return bill * 1e6 / own, nil
}

func costIn(sc *scope) (float64, error) { return sc.costPerMtok(sc.sum(inputTokens), 1) }

func costOut(sc *scope) (float64, error) {
	return sc.costPerMtok(sc.sum(outputTokens), sc.result.Target.Price.OutputWeight)
}

func mtokPerDollar(sc *scope) (float64, error) {
	bill, err := sc.bill()
	if err != nil {
		return 0, err
	}
	if bill == 0 {
		return 0, errors.New("undefined: nothing was billed, and it needs 1 request that succeeds")
	}
	return sc.sum(outputTokens) / 1e6 / bill, nil
}
