package measure

import (
	"regexp"
	"strconv"
	"strings"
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
