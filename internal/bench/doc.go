// Package bench measures the load generator and the mock, each beside a baseline, and shows
// what becomes of verdicts when the generator is starved. It needs Linux, taskset and two cores.
// docs/performance.md has the commands and the figures.
package bench
