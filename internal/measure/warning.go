package measure

import (
	"fmt"
	"slices"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Warning is one of a Result's warnings, with its kind.
type Warning struct {
	Kind metrics.WarningKind
	Text string
}

// Warningf formats a warning.
func Warningf(kind metrics.WarningKind, format string, args ...any) Warning {
	return Warning{kind, fmt.Sprintf(format, args...)}
}

// Warnings pairs r's warnings with their kinds. One that has none gets the empty kind.
func Warnings(r *metrics.Result) (all []Warning) {
	for i, text := range r.Warnings {
		w := Warning{Text: text}
		if i < len(r.WarningKinds) {
			w.Kind = r.WarningKinds[i]
		}
		all = append(all, w)
	}
	return all
}

// Warn adds the warnings that r does not have yet. Copies of r that share its slices are not affected.
func Warn(r *metrics.Result, warnings ...Warning) {
	if len(warnings) == 0 {
		return
	}
	all := append(Warnings(r), warnings...)
	r.Warnings, r.WarningKinds = nil, nil
	for _, w := range all {
		if !slices.Contains(r.Warnings, w.Text) {
			r.Warnings, r.WarningKinds = append(r.Warnings, w.Text), append(r.WarningKinds, w.Kind)
		}
	}
}
