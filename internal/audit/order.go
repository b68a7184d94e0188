package audit

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"testing"
)

// This file finds tokens that are repeated or out of order. Words recur by chance, so each token is given a serial number.

var (
	// firstTokenText is tokenText for a reply's first token, which has no space before it.
	firstTokenText = regexp.MustCompile(`("(?:content|text|delta)":" ?\w+)"`)
	// serial matches a token's call and its number in that call.
	serial = regexp.MustCompile(`(?i)q(\d+)z(\d+)q`)
)

func numbering(c *call) injection {
	pattern, n := firstTokenText, 0
	return injection{rewrite: func(_ int, b []byte) []byte {
		return pattern.ReplaceAllFunc(b, func(token []byte) []byte {
			pattern, n = tokenText, n+1
			return fmt.Appendf(nil, `%sq%dz%dq"`, token[:len(token)-1], c.index, n)
		})
	}}
}

func (a *auditor) order(t testing.TB) (finding, error) {
	if !a.answer.stream {
		return passed("the answer came in one piece"), nil
	}
	v, err := a.ask(t, func(*trial) user {
		return user{plan: func(c *call, _ func()) injection {
			if !a.answer.matches(c) {
				return injection{}
			}
			return numbering(c)
		}}
	})
	switch {
	case err != nil:
		return finding{}, err
	case len(v.injected()) == 0:
		return unreached(v), nil
	case !v.succeeded():
		return failed(v, "a valid reply with digits in its words reached the user as a failure"), nil
	}
	if what := disorder(v.text.text); what != "" {
		return failed(v, "a healthy reply reached the user with %s", what), nil
	}
	return passed("every token came once and in order"), nil
}

// disorder says what is wrong with the numbered tokens in text. A service may quote part of the answer after words of its own.
func disorder(text []byte) string {
	seen, all := map[string]bool{}, serial.FindAllSubmatchIndex(text, -1)
	var lastCall string
	var last, lastEnd int
	for _, m := range all {
		call := string(text[m[2]:m[3]])
		n, _ := strconv.Atoi(string(text[m[4]:m[5]]))
		if adjacent := len(bytes.Fields(text[lastEnd:m[0]])) <= 1; adjacent && call == lastCall && n <= last {
			return fmt.Sprintf("its tokens repeated or out of order: token %d came after token %d", n, last)
		}
		seen[string(text[m[2]:m[5]])], lastCall, last, lastEnd = true, call, n, m[1]
	}
	if 2*len(all) > 3*len(seen) {
		return "most of its tokens repeated"
	}
	return ""
}
