package assertions_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// The examples' t stands for the parameter of your test, and result for what perftest.Run or Measure returned.
var (
	t      *testing.T
	result = run(28)
)

func ExampleStat_Of() {
	fmt.Println(assertions.TTFT().P(90).Of(result))
	fmt.Println(assertions.TPOT().TokenMean().Of(result))
	fmt.Println(assertions.Speed().P(10).Of(result))
	// Output:
	// 100ms <nil>
	// 10ms <nil>
	// 100 <nil>
}

func ExampleStat_AtMost() {
	v := assertions.E2E().P(90).AtMost(100 * time.Millisecond).Check(result)
	fmt.Println(v)
	// Output: fail E2E p90 200ms <= 100ms: 2.0x the limit, in 28 of 28 requests
}

func ExampleThreshold_Confidence() {
	v := assertions.TTFT().P(90).AtMost(300 * time.Millisecond).Confidence(0.95).Check(result)
	fmt.Println(v.Status, "until there are", v.Needs, "requests")
	// Output: inconclusive until there are 29 requests
}

func ExampleGoodput() {
	good := assertions.Goodput(assertions.TTFT().Limit(300*time.Millisecond), assertions.Speed().Limit(40))
	fmt.Println(good.AtLeast(0.95).Check(result).Status)
	// Output: pass
}

func ExampleStat_Part() {
	assertions.Assert(t, result,
		assertions.TTFT().P(90).Part("interactive").AtMost(300*time.Millisecond),
		assertions.ErrorRate().Stage("peak").AtMost(0.01))
}

func ExampleStat_NoWorseThan() {
	assertions.Assert(t, result, assertions.TTFT().P(90).NoWorseThan("testdata/chat.baseline.json", 0.05))
}

func ExampleAssert() {
	if !assertions.Assert(t, result, assertions.Stall().Max().AtMost(250*time.Millisecond)) {
		t.Log("the test goes on")
	}
}

func ExampleRequire() {
	assertions.Require(t, result, assertions.ErrorRate().AtMost(0.01))
}

func ExampleNoWarnings() {
	// This server sends several tokens in each event, which is known and accepted.
	fmt.Println(assertions.NoWarnings(metrics.WarningBundled).Check(result))
	// Output: pass Warnings 0 none
}

func ExampleOutputTokens() {
	fmt.Println(assertions.OutputTokens().P(10).AtLeast(250).Check(result))
	// Output: fail OutputTokens p10 11 >= 250: 96% under the limit, in 28 of 28 requests
}

func ExampleInputTokens() {
	// A gateway that adds to the prompt must keep it under 2,000 tokens.
	fmt.Println(assertions.InputTokens().Max().AtMost(2000).Check(result).Status)
	// Output: pass
}

func ExampleCostPerRequest() {
	// Both count every call that the service made to a model.
	assertions.Assert(t, result, assertions.CostPerRequest().AtMost(0.02), assertions.UpstreamCallsPerRequest().AtMost(2))
}

func ExampleOverhead() {
	// However slow the model is, the service may add only 50ms before the first token.
	assertions.Assert(t, result, assertions.Overhead().P(90).AtMost(50*time.Millisecond))
}

func ExampleUpstreamCalls() {
	// Retries must not multiply the calls, even in an outage.
	assertions.Assert(t, result, assertions.UpstreamCalls().Mean().WorstWindow(5*time.Second).AtMost(2))
}

func ExampleStat_Admitted() {
	// A tenant over its limit may get 429, but no other failure.
	assertions.Assert(t, result, assertions.ErrorRate().Admitted().AtMost(0), assertions.TTFT().P(90).Admitted().AtMost(time.Second))
}
