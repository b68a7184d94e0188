package infer

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRankMatchesIntegerArithmetic(t *testing.T) {
	assert.Equal(t, 40959, Rank(99.9, 41000))
	assert.Equal(t, 0, Rank(50, 0))
	assert.Equal(t, 1, Rank(1e-9, 5))
	for _, n := range []int{1, 2, 10, 29, 100, 1000, 41000, 100_000, 9_999_999, 10_000_000} {
		for milli := 1; milli <= 100_000; milli++ {
			if got, want := Rank(float64(milli)/1000, n), (milli*n+99_999)/100_000; got != want {
				require.Equal(t, want, got, "p%v of %d", float64(milli)/1000, n)
			}
		}
	}
}

func TestBinomialMatchesExactFractions(t *testing.T) {
	for _, percent := range []int64{1, 10, 50, 90} {
		for _, alpha := range []int64{1, 5, 25} {
			for n := int64(0); n <= 70; n++ {
				// Probabilities are whole numbers of 100^-n.
				power := func(base, exp int64) *big.Int { return new(big.Int).Exp(big.NewInt(base), big.NewInt(exp), nil) }
				rare := func(p *big.Int) bool {
					return new(big.Rat).SetFrac(p, power(100, n)).Cmp(big.NewRat(alpha, 100)) <= 0
				}
				below := new(big.Int)
				for k := int64(0); k <= n; k++ {
					want := Undecided
					if rare(new(big.Int).Sub(power(100, n), below)) {
						want = Fail
					}
					term := new(big.Int).Binomial(n, k)
					below.Add(below, term.Mul(term, power(percent, k)).Mul(term, power(100-percent, n-k)))
					if rare(below) {
						want = Pass
					}
					got, _ := Binomial(int(n), int(k), float64(percent)/100, 1-float64(alpha)/100)
					require.Equal(t, want, got, "%d of %d, allowed %d%%, alpha %d%%", k, n, percent, alpha)
				}
			}
		}
	}
}

func TestBinomial(t *testing.T) {
	for _, c := range []struct {
		name                string
		n, past             int
		allowed, confidence float64
		want                Decision
		more                int
	}{
		{"29 clean", 29, 0, 0.1, 0.95, Pass, 0},
		{"28 clean", 28, 0, 0.1, 0.95, Undecided, 1},
		{"none yet", 0, 0, 0.01, 0.95, Undecided, 299},
		{"all past", 1, 1, 0.5, 0.95, Undecided, 4},
		{"on the limit", 100, 10, 0.1, 0.95, Undecided, 0},
		{"p100 cannot pass", 1000, 0, 0, 0.95, Undecided, 0},
		{"p100 can fail", 1000, 1, 0, 0.95, Fail, 0},
		{"NaN allowed", 1000, 0, math.NaN(), 0.95, Undecided, 0},
		{"NaN confidence", 1000, 0, 0.1, math.NaN(), Undecided, 0},
		{"no confidence", 1000, 500, 0.1, 0, Undecided, 0},
		{"more past than sent", 10, 11, 0.1, 0.95, Undecided, 0},
	} {
		d, more := Binomial(c.n, c.past, c.allowed, c.confidence)
		assert.Equal(t, c.want, d, c.name)
		assert.Equal(t, c.more, more, c.name)
	}
}

func TestBinomialForecast(t *testing.T) {
	for _, past := range []int{8, 12} {
		_, more := Binomial(100, past, 0.1, 0.95)
		enough, short := (100+more)/100+1, (100+more)/100-1
		d, _ := Binomial(100*enough, past*enough, 0.1, 0.95)
		assert.NotEqual(t, Undecided, d)
		d, _ = Binomial(100*short, past*short, 0.1, 0.95)
		assert.Equal(t, Undecided, d)
	}
}

func TestTailsOfTenMillion(t *testing.T) {
	// At p = 1/2 the normal approximation's error is of order 1/n.
	const n = 1e7
	for _, k := range []float64{n/2 - 5000, n/2 - 2601, n / 2, n/2 + 1000} {
		normal := math.Erfc(-(k+0.5-n/2)/math.Sqrt(n/2)) / 2
		assert.InEpsilon(t, normal, atMost(k, n, 0.5), 1e-5)
		assert.InEpsilon(t, 1-normal, atLeast(k+1, n, 0.5), 1e-5)
	}
}

func TestQuantileRanksAgreeWithBinomial(t *testing.T) {
	lo, hi := QuantileRanks(100, 50, 0.975)
	assert.Equal(t, [2]int{40, 61}, [2]int{lo, hi}, "the textbook interval for a median")
	for _, q := range []float64{10, 50, 90, 99.9, 100} {
		for _, n := range []int{0, 1, 5, 28, 29, 300, 10_000_000} {
			lo, hi := QuantileRanks(n, q, 0.95)
			for _, r := range []int{0, lo - 1, lo, hi - 1, hi, n} {
				if r >= 0 && r <= n {
					d, _ := Binomial(n, n-r, 1-q/100, 0.95)
					assert.Equal(t, r >= hi, d == Pass, "p%v of %d, rank %d", q, n, r)
					assert.Equal(t, r < lo, d == Fail, "p%v of %d, rank %d", q, n, r)
				}
			}
		}
	}
}

func TestStudentT(t *testing.T) {
	assert.InEpsilon(t, math.Tan(math.Pi*0.495), studentT(1, 0.005), 1e-9)
	for df, want := range map[int]float64{2: 9.925, 3: 5.841, 9: 3.250, 30: 2.750, 1e6: 2.576, horizon: 2.576} {
		assert.InDelta(t, want, studentT(df, 0.005), 0.0005, "df %d", df)
	}
}
