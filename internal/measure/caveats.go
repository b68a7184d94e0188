package measure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/streamslo/streamslo/internal/stream"
)

// caveats reports whether the statistic is an estimate, and explains why it must not be judged, if so.
func (sc *scope) caveats() (estimated bool, partial error) {
	estimated, partial = sc.missingData()
	if api := sc.result.Target.API; inputOnly(api) {
		// No output is the whole truth here, so totals and input costs lack nothing.
		partial = sc.ValidOn(api, nil)
	}
	return estimated || sc.estimatedBill(), cmp.Or(sc.missedTies(), partial)
}

func inputOnly(api string) bool {
	return slices.ContainsFunc(stream.APIs, func(a *stream.API) bool { return a.InputOnly && a.Name == api })
}

// ValidOn reports a valid statistic that this API, or a workload of these parts, cannot give. parts is nil if they are not known.
func (s Stat) ValidOn(api string, parts []string) error {
	switch {
	case inputOnly(api) && s.Needs()&(Stream|Output) != 0 && s.Metric != TotalTokensPerSec:
		return fmt.Errorf("it needs output tokens, and the %s API has none: judge %v, %v, %v or %v", api, E2E, RequestRate, InputTokensPerSec, CostPerMtokIn)
	case s.Part == "" || parts == nil || slices.Contains(parts, s.Part):
		return nil
	case len(parts) == 0:
		return fmt.Errorf("the workload has no part %q, nor any other: drop it", s.Part)
	}
	return fmt.Errorf("the workload has no part %q: its parts are %q", s.Part, parts)
}
