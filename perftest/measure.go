package perftest

import (
	"context"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/interrupt"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/internal/testcall"
)

// Measure runs a scenario and returns what it measured, with no test and no SLOs.
// Requests that fail are in the Result, and are not an error.
//
// For bad input it returns only an error. If ctx ends or the budget runs out, it returns
// both an error and what it has, marked as Incomplete. Nothing that it started outlives it.
func Measure(ctx context.Context, e Endpoint, s Scenario) (*Result, error) {
	g := testcall.NewGate()
	defer g.Close()
	g.Env.Err, g.Reports.Dir = nil, "" // those variables are for tests
	if !g.Virtual {                    // a test's Run may have caught Ctrl-C, which would otherwise have ended the process
		var cancel context.CancelFunc
		ctx, cancel = interrupt.Context(ctx)
		defer cancel()
	}
	return g.Measure(ctx, e, engine.Scenario(s))
}

// LoadResult reads the JSON file that a run left in PERFTEST_REPORT_DIR or among go test's artifacts.
func LoadResult(path string) (*Result, error) { return store.ReadResult(path) }
