package audit

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// tokenText matches the end of a token's text in an event of any API.
var tokenText = regexp.MustCompile(`("(?:content|text|delta)":" \w+)"`)

// lengthen adds to the text of each token.
func lengthen(suffix string) func(int, []byte) []byte {
	return func(_ int, b []byte) []byte { return tokenText.ReplaceAll(b, []byte("${1}"+suffix+`"`)) }
}

const accent = "é語"

// largeEvent is past bufio.Scanner's limit, as a Responses stream's last event or one with log probabilities may be.
const largeEvent = 100 << 10

func (a *auditor) framing(t testing.TB) (finding, error) {
	if f, short := a.tooShort(); short {
		return f, nil
	}
	accents := lengthen(accent)
	// The first is the control, as the service may change such text in its own way.
	variants := []struct {
		what  string
		treat func(*trial) injection
	}{
		{"text that is not ASCII", func(*trial) injection { return injection{} }},
		{"events that are split across reads", func(*trial) injection { return injection{split: true} }},
		{"keep-alives", func(tr *trial) injection {
			return tr.with(func(c *mockserver.Config) {
				for _, after := range []int{0, a.midway()} {
					c.Faults = append(c.Faults, mockserver.Fault{Kind: mockserver.Stall, AfterTokens: after, Duration: 450 * time.Millisecond, KeepAlive: 100 * time.Millisecond})
				}
			})
		}},
		{"an event of 100 KiB", func(*trial) injection {
			return injection{rewrite: func(n int, b []byte) []byte {
				if n != a.midway() && a.answer.stream {
					return b
				}
				return bytes.Replace(b, []byte("{"), []byte(`{"obfuscation":"`+strings.Repeat("x", largeEvent)+`",`), 1)
			}}
		}},
	}
	var control *exchange
	for i, variant := range variants {
		v, err := a.ask(t, func(tr *trial) user {
			treat := variant.treat(tr)
			more := treat.rewrite
			treat.rewrite = func(n int, b []byte) []byte {
				b = accents(n, b)
				if more != nil {
					b = more(n, b)
				}
				return b
			}
			return user{plan: injecting(a.answer.covers, treat)}
		})
		if err != nil {
			return finding{}, err
		} else if len(v.injected()) == 0 {
			return unreached(v), nil
		}
		switch {
		case !v.succeeded():
			return failed(v, "a valid reply with %s reached the user as a failure", variant.what), nil
		case i == 0:
			if damage := a.damage(v); damage != "" {
				return failed(v, "a healthy reply reached the user with %s", damage), nil
			}
			control = v
		case !v.hasTextOf(control):
			return failed(v, "a valid reply with %s reached the user with text lost or damaged", variant.what), nil
		}
	}
	if plainWords.Match(a.answer.text.text) { // line breaks and numbers would spoil JSON
		if f, err := a.lineBreaks(t, control); err != nil || f.status != metrics.Pass {
			return f, err
		}
		if f, err := a.order(t); err != nil || f.status != metrics.Pass {
			return f, err
		}
	}
	return passed("split bytes, keep-alives and a large event left the text whole"), nil
}

// lineBreaks finds a service that puts a token in an event as it is, where a line break ends the event's data.
func (a *auditor) lineBreaks(t testing.TB, control *exchange) (finding, error) {
	v, err := a.ask(t, func(*trial) user {
		return user{plan: injecting(a.answer.covers, injection{rewrite: lengthen(`\n` + accent)})}
	})
	if err != nil {
		return finding{}, err
	} else if !v.succeeded() || v.accents() != control.accents() {
		return failed(v, "a valid reply with line breaks in its tokens reached the user with text lost or damaged"), nil
	}
	return passed("line breaks left the text whole"), nil
}

func (v *exchange) accents() int { return bytes.Count(v.text.text, []byte(accent)) }

// hasTextOf reports whether the user got as much as in another exchange. With several calls, the words themselves may differ.
func (v *exchange) hasTextOf(control *exchange) bool {
	got, want := &v.text, &control.text
	return slices.ContainsFunc(v.injected(), func(c call) bool { return c.finished }) &&
		got.words() == want.words() && v.accents() == control.accents() &&
		(len(v.calls) > 1 || len(got.text) == len(want.text))
}

// plainWords matches an answer with no markup or structure in it, that a service could have a reason to leave out.
var plainWords = regexp.MustCompile(`^[a-zA-Z ]+$`)

// damage says what is wrong with the text of a service that passes the model's words on. One that rewrites them is not judged.
func (a *auditor) damage(v *exchange) string {
	answer, ok := v.answer()
	if !ok || !answer.stream || !plainWords.Match(a.answer.text.text) {
		return ""
	}
	sent, got := &answer.text, bytes.ToLower(v.text.text)
	// Tokens are counted in any order, as those of several calls may be mixed.
	inAnswer := map[string]int{}
	for i := range sent.marks {
		inAnswer[string(bytes.ToLower(sent.word(i)))]++
	}
	lost := 0
	for word, n := range inAnswer {
		lost += max(0, n-bytes.Count(got, []byte(word)))
	}
	n := len(sent.marks)
	switch {
	case lost > 0 && (2*lost <= n || bytes.HasPrefix(letters(sent.text), letters(got))):
		return fmt.Sprintf("%d of its %d tokens missing", lost, n)
	case lost == 0 && 2*v.text.words() < sent.words():
		return "its words run together"
	}
	return ""
}
