// Command study measures the gate's error rates by seeded simulation and prints
// the tables of docs/statistics.md. It exits 1 if a rate misses its target.
package main

import (
	"flag"
	"fmt"
	"os"
)

func main() {
	trials := flag.Int("trials", 2000, "trials for each figure; the cheap ones get five times as many")
	key := flag.Uint64("seed", 2, "seed; the sample sizes were chosen with -search -seed 1")
	search := flag.Bool("search", false, "look for the smallest sample sizes that meet the targets")
	flag.Parse()
	if *trials < 1 {
		fmt.Fprintln(os.Stderr, "study: -trials must be at least 1")
		os.Exit(2)
	}

	s := &study{trials: *trials, seed: *key}
	tables := []func() table{s.confidence, s.stopping, s.savings, s.comparisons, s.growing, s.coverage}
	if *search {
		tables = []func() table{s.search}
	}
	for _, build := range tables {
		fmt.Println(build())
	}
	for _, miss := range s.missed {
		fmt.Fprintln(os.Stderr, "missed:", miss)
	}
	if len(s.missed) > 0 {
		os.Exit(1)
	}
}
