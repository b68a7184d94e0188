package shard

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Facts are what must be the same in all processes of a run, by the name that a user knows each by.
type Facts map[string]string

// Hidden is the value of a fact that is compared but not stored, as it may hold a secret.
func Hidden(value string) string { return fmt.Sprintf("#%.8x", sha256.Sum256([]byte(value))) }

// differ describes the first fact that is not as in other, or returns "".
func (f Facts) differ(other Facts) string {
	for _, name := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(f)), maps.Keys(other)))) {
		switch a, b := f[name], other[name]; {
		case a == b:
		case strings.HasPrefix(a, "#") || strings.HasPrefix(b, "#"):
			return "another " + name
		default:
			return fmt.Sprintf("another %s (%s, not %s)", name, cmp.Or(a, "none"), cmp.Or(b, "none"))
		}
	}
	return ""
}

// FactsOf describes a valid scenario of a test.
func FactsOf(test metrics.Test, s engine.Scenario) Facts {
	return Facts{
		"test":                 test.Package + "." + test.Name,
		"Scenario.Name":        s.Name,
		"Scenario.Load":        strings.Join(append([]string{s.Load.String()}, s.Load.StageNames()...), ", "),
		"Scenario.Workload":    Hidden(sampleOf(s)),
		"Scenario.Requests":    fmt.Sprint(s.Requests),
		"Scenario.Duration":    s.Duration.String(),
		"Scenario.Warmup":      fmt.Sprint(s.Warmup),
		"Scenario.Timeout":     s.RequestTimeout().String(),
		"Scenario.CancelShare": fmt.Sprint(s.CancelShare),
		"Scenario.Seed":        fmt.Sprint(s.Seed),
	}
}

// sampleOf tells workloads apart by the sizes of their first requests.
func sampleOf(s engine.Scenario) string {
	var b strings.Builder
	for index, id := 0, 0; index < 64 && (s.MaxRequests() == 0 || id < s.MaxRequests()); index++ {
		r, err := s.Workload(engine.Draw{Index: index, Seed: s.Seed})
		if err != nil {
			break // the run will say so, if it gets this far
		}
		fmt.Fprintln(&b, r.Part, r.Turns, r.InputTokens, r.Words(), stream.Limit(&r.Chat))
		id += max(1, r.Turns)
	}
	return b.String()
}
