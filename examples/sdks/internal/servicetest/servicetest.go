// Package servicetest holds what the tests of the example services share.
package servicetest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/streamslo/streamslo/perftest"
)

// A Service builds a service in front of a model.
type Service func(t testing.TB, model perftest.Endpoint) perftest.Endpoint

// Failures runs a gate that is meant to fail, and returns what it reported. Run with -v to read that.
func Failures(t *testing.T, gate func(testing.TB, Service), broken Service) string {
	// These failures are meant, so they stay out of reports and pull requests.
	t.Setenv("PERFTEST_REPORT_DIR", "")
	t.Setenv("GITHUB_ACTIONS", "")
	caught := &recorder{TB: t}
	gate(caught, broken)
	t.Log(caught.text.String())
	return caught.text.String()
}

type recorder struct {
	testing.TB
	text strings.Builder
}

func (r *recorder) Errorf(format string, args ...any) { fmt.Fprintf(&r.text, format+"\n", args...) }
