package text

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// Keys shorter than this are placeholders, and hiding them would garble every message.
const shortestSecret = 4

// A Redactor hides secrets in text that a server or an error may have echoed them into.
type Redactor struct{ replacer *strings.Replacer }

// NewRedactor hides each secret as it is, and as URLs and JSON would escape it.
func NewRedactor(secrets ...string) Redactor {
	var forms []string
	for _, s := range secrets {
		if len(s) < shortestSecret {
			continue
		}
		quoted, _ := json.Marshal(s) // a string always encodes
		inJSON := string(quoted[1 : len(quoted)-1])
		forms = append(forms, s, url.QueryEscape(s), url.PathEscape(s), inJSON, strings.ReplaceAll(inJSON, "/", `\/`))
	}
	// Longest first, or a secret that starts another would leave the rest of that one showing.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, "[redacted]")
	}
	return Redactor{strings.NewReplacer(pairs...)}
}

// Safe returns s without secrets, and as [Clean] leaves it.
func (r Redactor) Safe(s string) string {
	if r.replacer != nil {
		s = r.replacer.Replace(s)
	}
	return strings.TrimSpace(Clean(s))
}
