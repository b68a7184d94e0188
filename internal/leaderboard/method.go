// Package leaderboard keeps the history of providers' figures, and ranks them.
package leaderboard

import (
	"fmt"
	"time"

	"github.com/streamslo/streamslo/internal/measure"
)

// The method. A change to it makes old figures incomparable, and needs a new file format.
const (
	PromptTokens = 100
	Warmup       = 2
)

// A Cell is one load of the method.
type Cell struct {
	Concurrency int `json:"concurrency"`
	Tokens      int `json:"tokens"`
}

// Cells are in the order of running: the lighter first, so that a rate limit is met as late as can be.
var Cells = []Cell{{2, 100}, {2, 1000}, {20, 100}, {20, 1000}, {50, 100}, {50, 1000}}

// Requests is how many are measured. Two are too few for a percentile, so they are repeated.
func (c Cell) Requests() int {
	if c.Concurrency == 2 {
		return 5 * c.Concurrency
	}
	return c.Concurrency
}

// Timeout limits one request, so that a provider that hangs is recorded as failing before the test runs out of time.
func (c Cell) Timeout() time.Duration {
	if c.Tokens > 100 {
		return 3 * time.Minute
	}
	return time.Minute
}

func (c Cell) String() string {
	return fmt.Sprintf("%d concurrent requests, %d output tokens", c.Concurrency, c.Tokens)
}

// Name is the cell as a subtest or an anchor.
func (c Cell) Name() string { return fmt.Sprintf("%dx%d", c.Concurrency, c.Tokens) }

// A Metric is a figure of a cell. Key names it in files and flags.
type Metric struct {
	Key  string
	Stat measure.Stat
}

// Metrics include the p10 of throughput, because its p90 is the fast end.
var Metrics = []Metric{
	{"ttft-p50", measure.TTFT.P(50)},
	{"ttft-p90", measure.TTFT.P(90)},
	{"throughput-p50", measure.RequestThroughput.P(50)},
	{"throughput-p90", measure.RequestThroughput.P(90)},
	{"throughput-p10", measure.RequestThroughput.P(10)},
}
