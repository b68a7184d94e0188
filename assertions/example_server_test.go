package assertions_test

import (
	"fmt"
	"time"

	"github.com/streamslo/streamslo/assertions"
)

func ExampleStat_WorstWindow() {
	slowStart := run(600, first(20, late(time.Second)))
	p90 := assertions.TTFT().P(90)
	fmt.Println(p90.AtMost(300 * time.Millisecond).Check(slowStart))
	fmt.Println(p90.WorstWindow(time.Minute).AtMost(300 * time.Millisecond).Check(slowStart))
	// Output:
	// pass TTFT p90 100ms <= 300ms
	// fail TTFT p90, worst 1m 1.1s <= 300ms: 3.7x the limit, in 20 of 60 requests; worst from 0s to 1m
}

// These need Endpoint.MetricsURL.
func ExampleGauge() {
	assertions.Assert(t, result,
		assertions.KVCacheUse().Max().AtMost(0.9),
		assertions.ServerQueue().Mean().AtMost(2),
		assertions.ServerGauge("process_resident_memory_bytes").Max().AtMost(8e9))
}

func ExamplePreemptions() {
	assertions.Assert(t, result, assertions.Preemptions().AtMost(0))
}

func ExampleServerCounter() {
	assertions.Assert(t, result, assertions.ServerCounter("vllm:prefix_cache_hits_total").AtLeast(1000))
}
