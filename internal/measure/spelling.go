package measure

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/streamslo/streamslo/internal/setting"
)

var wordStart = regexp.MustCompile(`([a-z])([A-Z])|([A-Z])([A-Z][a-z])`)

// SnakeCase turns a Go name such as KVCacheUse into kv_cache_use.
func SnakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}

// Spelling is a row's name on the command line and in CSV.
func (m *Metric) Spelling() string { return SnakeCase(m.Func) }

// Method is the method of package assertions that gives this kind of statistic. Total has none.
func (k Kind) Method() string { return [...]string{"", "P", "Min", "Max", "Mean", "TokenMean"}[k] }

// KindSpelling is the rest of a statistic's name there, such as "p90".
func (s Stat) KindSpelling() string {
	if s.Kind == Percentile {
		return "p" + strconv.FormatFloat(s.Q, 'f', -1, 64)
	}
	return SnakeCase(s.Kind.Method())
}

// String is the metric as the user would write it in an SLO.
func (m *Metric) String() string { return setting.Either(m.Func, m.Spelling()) }

// PercentileName is a percentile as the user would write it in an SLO.
func PercentileName(q float64) string { return fmt.Sprintf(setting.Either("P(%.6g)", "p%.6g"), q) }
