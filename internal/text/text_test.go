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
	var r Redactor
	for _, secret := range []string{"abcd", ` ab/e f+" `, "", "x"} {
		r.Hide(secret)
	}
	r.HideKey("sk-0123456789abcxyzQ")
	for _, form := range []string{
		`abcd`, `ab/e f+"`, `ab%2Fe+f%2B%22`, `ab%2fe%20f+%22`, `ab%252Fe%2520f%252B%2522`, `ab\/e f\u002b\"`, `ab\\/e f+\\\"`, `ab/e f&#43;&quot;`, `ab&#x2F;e f&amp;#43;"`,
		"sk-0123456789abcxyzQ", "sk-0123456789a", "456789abcxyzQ", "c2stMDEyMzQ1Njc4OWFiY3h5elE",
	} {
		assert.Equal(t, "x [redacted] 5% &amp; y", r.Safe("x "+form+" 5% &amp; y"), form)
	}
	assert.Equal(t, "sk-012... abc", r.Safe("sk-012... abc"), "too little to matter")
}
