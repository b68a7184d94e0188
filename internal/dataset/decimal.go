package dataset

import (
	"math/big"
	"math/bits"
	"strconv"
	"strings"
	"time"
)

// A decimal is an exact number: whole + fraction/scale, or else exact, which is much slower.
type decimal struct {
	whole, fraction, scale uint64
	exact                  *big.Rat
}

// parseDigits reads a number with no sign, exponent or thousands mark, if each side of its point fits 64 bits.
func parseDigits(s string) (d decimal, ok bool) {
	whole, fraction, _ := strings.Cut(s, ".")
	if whole == "" || len(whole) > 19 || len(fraction) > 19 {
		return d, false
	}
	for _, c := range []byte(whole) {
		if c-'0' > 9 {
			return d, false
		}
		d.whole = d.whole*10 + uint64(c-'0')
	}
	d.scale = 1
	for _, c := range []byte(fraction) {
		if c-'0' > 9 {
			return d, false
		}
		d.fraction, d.scale = d.fraction*10+uint64(c-'0'), d.scale*10
	}
	return d, true
}

func (d decimal) isWhole() bool { return d.fraction == 0 && (d.exact == nil || d.exact.IsInt()) }

func (d decimal) float() float64 {
	if d.exact != nil {
		v, _ := d.exact.Float64()
		return v
	}
	return float64(d.whole) + float64(d.fraction)/float64(d.scale)
}

// times returns d units to the nearest nanosecond, since exports write 0.3 as 0.29999999999999999. It fails on overflow.
func (d decimal) times(unit time.Duration) (ns int64, ok bool) {
	if d.exact != nil {
		ns, err := strconv.ParseInt(new(big.Rat).Mul(d.exact, big.NewRat(int64(unit), 1)).FloatString(0), 10, 64)
		return ns, err == nil
	}
	high, low := bits.Mul64(d.fraction, uint64(unit))
	part, remainder := bits.Div64(high, low, d.scale)
	if remainder >= d.scale-remainder {
		part++
	}
	high, low = bits.Mul64(d.whole, uint64(unit))
	return int64(low + part), high == 0 && low <= maxInstant && part <= maxInstant
}
