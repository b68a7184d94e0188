package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClean(t *testing.T) {
	assert.Equal(t, `##\[error]`, Clean(Clean("##[error]")))
	assert.Equal(t, `a b\x1b[0m\u0085\u202e\xff\x00 é �`, Clean("a\nb\x1b[0m\u0085\u202e\xff\x00\té \uFFFD"))
}

func TestCutKeepsCharactersWhole(t *testing.T) {
	assert.Equal(t, "é...", Cut("ééé", 3))
	assert.Equal(t, "ééé", Cut("ééé", 6))
}

func TestNumbers(t *testing.T) {
	for want, ns := range map[string]float64{"0s": 0, "999ns": 999, "21.61ms": 21605351, "6.18s": 6.18e9, "-1.5µs": -1500, "86400s": 864e11} {
		assert.Equal(t, want, Nanos(ns, 4))
	}
}

func TestRedactorHidesEveryForm(t *testing.T) {
	r := NewRedactor("abcd", `abcd/e f"`, "", "x")
	assert.Equal(t, "x [redacted] [redacted] [redacted] [redacted] [redacted]", r.Safe(`x abcd abcd/e f" abcd%2Fe+f%22 abcd%2Fe%20f%22 abcd\/e f\"`))
}
