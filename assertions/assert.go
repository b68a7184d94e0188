package assertions

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/perftest/metrics"
)

type helper interface{ Helper() }

// Assert judges a finished Result as perftest.Run would, and reports whether it passed.
// If not, it prints the table of SLOs and marks the test as failed. r is not changed.
func Assert(t assert.TestingT, r *metrics.Result, slos ...SLO) bool {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	if r == nil {
		t.Errorf("there is no Result to judge: check the error from Measure")
		return false
	}
	// Not assert.Fail: its Error Trace would show this package's frames.
	judged := judge.All(r, slos)
	if !judged.Passed() {
		t.Errorf("%s", report.Message(judged))
	}
	return judged.Passed()
}

// Require is [Assert], but also stops the test if r does not pass.
func Require(t require.TestingT, r *metrics.Result, slos ...SLO) {
	if h, ok := t.(helper); ok {
		h.Helper()
	}
	if !Assert(t, r, slos...) {
		t.FailNow()
	}
}
