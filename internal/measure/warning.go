package measure

import (
	"fmt"
	"slices"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// Warningf formats a warning.
func Warningf(kind metrics.WarningKind, format string, args ...any) metrics.Warning {
	return metrics.Warning{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// Warn adds the warnings that r does not have yet. Copies of r that share its slices are not affected.
func Warn(r *metrics.Result, warnings ...metrics.Warning) {
	for _, w := range warnings {
		if !slices.Contains(r.Warnings, w) {
			r.Warnings = append(slices.Clip(r.Warnings), w)
		}
	}
}

// Warned reports whether r has a warning of this kind.
func Warned(r *metrics.Result, kind metrics.WarningKind) bool {
	return slices.ContainsFunc(r.Warnings, func(w metrics.Warning) bool { return w.Kind == kind })
}
