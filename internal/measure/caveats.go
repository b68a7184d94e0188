package measure

import (
	"fmt"
	"slices"

	"github.com/streamslo/streamslo/internal/stream"
)

// caveats reports whether the statistic is an estimate, and explains why it must not be judged, if so.
func (sc *scope) caveats() (estimated bool, partial error) {
	estimated, partial = sc.missingData()
	api := sc.result.Target.API
	if slices.ContainsFunc(stream.APIs, func(a *stream.API) bool { return a.InputOnly && a.Name == api }) {
		// No output is the whole truth here, so totals and input costs lack nothing.
		if partial = nil; sc.Needs()&(Stream|Output) != 0 && sc.Metric != TotalTokensPerSec {
			partial = fmt.Errorf("it needs output tokens, and the %s API has none: judge E2E, RequestsPerSec, InputTokensPerSec or CostPerMtokIn", api)
		}
	}
	return estimated || sc.estimatedBill(), partial
}
