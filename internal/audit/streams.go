package audit

import (
	"bytes"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/mockserver"
)

// This file has the checks of what becomes of a reply on its way through.

// fewestTokens is the shortest answer in which a check can see a pace, or act in the middle.
const fewestTokens = 10

func (a *auditor) tooShort() (finding, bool) {
	n := len(a.answer.text.marks)
	return undecided(a.healthy, "the model's answer has %s, and this check needs %d: allow a longer one in AuditWorkload or AuditScript",
		text.Count(n, "token"), fewestTokens), a.answer.stream && n < fewestTokens
}

// midway is the number of tokens after which a fault falls in the answer.
func (a *auditor) midway() int {
	return min(10, max(1, len(strings.Fields(string(a.answer.text.text)))/2))
}

func (a *auditor) streaming(t testing.TB) (finding, error) {
	var whole bool
	v, err := a.visit(t, func(tr *trial) user {
		whole = tr.wholeReplies
		return user{}
	})
	if err != nil {
		return finding{}, err
	}
	answer, ok := v.answer()
	switch f, short := a.tooShort(); {
	case whole:
		return finding{skipped: true, text: "the endpoint has NoStream set"}, nil
	case short:
		return f, nil
	case !ok || !v.succeeded() || len(v.text.marks) == 0:
		return unreached(v), nil
	case !answer.stream:
		return failed(v, "the user sees nothing for %s, as the service asks the model for a whole reply and not a stream", duration(v.text.marks[0].at-v.asked)), nil
	}
	delay, token := answer.text.longestDelay(&v.text)
	if delay > a.MaxDelay+time.Millisecond {
		return failed(v, "tokens are held back: token %d reached the user %s after the model sent it, and the limit is %s", token, duration(delay), duration(a.MaxDelay)), nil
	}
	return passed("no token was held for over %s", duration(delay)), nil
}

func (a *auditor) cancellation(t testing.TB) (finding, error) {
	if f, short := a.tooShort(); short {
		return f, nil
	}
	type moment struct {
		during place
		after  time.Duration
		stall  int // the model is silent after this many tokens, so that a failed write cannot be what stops it
		when   string
	}
	var moments []moment
	for _, c := range a.healthy.calls {
		if !a.inBackground(c) && len(moments) < 4 || c.place == a.answer.place {
			moments = append(moments, moment{c.place, modelTTFT / 2, 0, "before the first token"})
		}
	}
	moments = append(moments, moment{a.answer.place, modelTTFT + time.Duration(a.midway())*modelTPOT, a.midway(), "in the middle of the reply"})

	var longest time.Duration
	for _, m := range moments {
		v, err := a.visit(t, func(tr *trial) user {
			slow := tr.withFault(mockserver.Fault{Kind: mockserver.Stall, AfterTokens: m.stall, Duration: a.Cancel + 2*time.Second})
			return user{linger: afterwards + a.Cancel, plan: func(c *call, hangUp func()) treatment {
				if c.place != m.during {
					return treatment{}
				}
				time.AfterFunc(m.after, hangUp)
				return slow
			}}
		})
		if err != nil {
			return finding{}, err
		} else if !v.hungUp || v.gaveUp || len(v.treated()) == 0 {
			return unreached(v), nil
		}
		for _, c := range v.calls {
			if c.open {
				c.ended = v.done + afterwards + a.Cancel
			}
			if a.inBackground(c) {
				continue
			}
			if longest = max(longest, c.ended-v.done); longest > a.Cancel {
				return failed(v, "the model went on for %s after the user left %s, which is paid for and holds a slot", duration(longest), m.when), nil
			}
		}
	}
	return passed("the model stopped within %s of the user leaving", duration(longest)), nil
}

// breaks are the ways in which a stream ends badly.
var breaks = []struct {
	kind mockserver.FaultKind
	what string
}{
	{mockserver.Cut, "ended with no finish"}, {mockserver.Reset, "was reset"}, {mockserver.StreamError, "reported an error"},
}

func (a *auditor) cutStream(t testing.TB) (finding, error) {
	for _, b := range breaks {
		v, err := a.visit(t, func(tr *trial) user {
			return user{plan: treating(a.answer.covers, tr.withFault(mockserver.Fault{Kind: b.kind, AfterTokens: a.midway()}))}
		})
		switch {
		case err != nil:
			return finding{}, err
		case len(v.treated()) == 0:
			return unreached(v), nil
		case v.succeeded():
			return failed(v, "the model's stream %s after %s, and the user got that part as a whole answer", b.what, text.Count(a.midway(), "token")), nil
		case v.gaveUp && len(v.treated()) == 1:
			return failed(v, "the model's stream %s after %s, and the user was left waiting", b.what, text.Count(a.midway(), "token")), nil
		case v.gaveUp:
			return undecided(v, "the service kept retrying, so the user never saw how the reply ended"), nil
		}
	}
	return passed("a cut, a reset and an error each reached the user as a failure"), nil
}

// tokenText matches the end of a token's text in an event of any API.
var tokenText = regexp.MustCompile(`("(?:content|text|delta)":" \w+)"`)

// lengthen adds to the text of each token.
func lengthen(suffix string) func(int, []byte) []byte {
	return func(_ int, b []byte) []byte { return tokenText.ReplaceAll(b, []byte("${1}"+suffix+`"`)) }
}

// largeEvent is past bufio.Scanner's limit, as a Responses stream's last event or one with log probabilities may be.
const largeEvent = 100 << 10

func (a *auditor) framing(t testing.TB) (finding, error) {
	if f, short := a.tooShort(); short {
		return f, nil
	}
	accents := lengthen("é語")
	// The first is the control, as the service may change such text in its own way.
	variants := []struct {
		what  string
		treat func(*trial) treatment
	}{
		{"text that is not ASCII", func(*trial) treatment { return treatment{} }},
		{"events that are split across reads", func(*trial) treatment { return treatment{split: true} }},
		{"keep-alives", func(tr *trial) treatment {
			return tr.with(func(c *mockserver.Config) {
				for _, after := range []int{0, a.midway()} {
					c.Faults = append(c.Faults, mockserver.Fault{Kind: mockserver.Stall, AfterTokens: after, Duration: 450 * time.Millisecond, KeepAlive: 100 * time.Millisecond})
				}
			})
		}},
		{"an event of 100 KiB", func(*trial) treatment {
			return treatment{rewrite: func(n int, b []byte) []byte {
				if n != a.midway() && a.answer.stream {
					return b
				}
				return bytes.Replace(b, []byte("{"), []byte(`{"obfuscation":"`+strings.Repeat("x", largeEvent)+`",`), 1)
			}}
		}},
	}
	type outcome struct{ lost, extraBytes int }
	var control outcome
	for i, variant := range variants {
		v, err := a.visit(t, func(tr *trial) user {
			treat := variant.treat(tr)
			more := treat.rewrite
			treat.rewrite = func(n int, b []byte) []byte {
				if b = accents(n, b); more != nil {
					b = more(n, b)
				}
				return b
			}
			return user{plan: treating(a.answer.covers, treat)}
		})
		if err != nil {
			return finding{}, err
		} else if len(v.treated()) == 0 {
			return unreached(v), nil
		}
		sent := &v.treated()[0].text
		_, found := sent.find(&v.text)
		got := outcome{len(sent.marks) - found, len(v.text.text) - len(sent.text)}
		switch {
		case !v.succeeded():
			return failed(v, "a valid reply with %s reached the user as a failure", variant.what), nil
		case i == 0:
			control = got
		case got != control || !v.treated()[0].finished:
			return failed(v, "a valid reply with %s reached the user with text lost or damaged", variant.what), nil
		}
	}
	return passed("split bytes, keep-alives and a large event left the text whole"), nil
}
