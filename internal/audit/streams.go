package audit

import (
	"net/http"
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
func (a *auditor) midway() int { return max(1, a.answer.text.midway()) }

func (a *auditor) streaming(t testing.TB) (finding, error) {
	var whole bool
	v, err := a.ask(t, func(tr *trial) user {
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
		v, err := a.ask(t, func(tr *trial) user {
			slow := tr.withFault(mockserver.Fault{Kind: mockserver.Stall, AfterTokens: m.stall, Duration: a.Cancel + 2*time.Second})
			return user{linger: afterwards + a.Cancel, plan: func(c *call, hangUp func()) injection {
				if c.place != m.during {
					return injection{}
				}
				time.AfterFunc(m.after, hangUp)
				return slow
			}}
		})
		if err != nil {
			return finding{}, err
		} else if !v.hungUp || v.gaveUp || len(v.injected()) == 0 {
			return unreached(v), nil
		}
		longest = max(longest, a.wentOn(v))
		if longest > a.Cancel {
			return failed(v, wentOn, duration(longest), m.when), nil
		}
	}

	v, err := a.ask(t, func(tr *trial) user {
		return user{linger: afterwards + a.Cancel, plan: func(c *call, hangUp func()) injection {
			if c.place != a.answer.place {
				return injection{}
			}
			time.AfterFunc(modelTTFT/2, hangUp)
			return tr.refusing(http.StatusServiceUnavailable, time.Second)
		}}
	})
	if err != nil {
		return finding{}, err
	}
	longest = max(longest, a.wentOn(v))
	if longest > a.Cancel {
		return failed(v, wentOn, duration(longest), "during the wait for a retry"), nil
	}
	return passed("the model stopped within %s of the user leaving", duration(longest)), nil
}

const wentOn = "the model went on for %s after the user left %s, which is paid for and holds a slot"

// wentOn is how long the model worked for a user who had hung up.
func (a *auditor) wentOn(v *exchange) (longest time.Duration) {
	for _, c := range v.calls {
		if c.open {
			c.ended = v.done + afterwards + a.Cancel
		}
		if v.hungUp && !a.inBackground(c) {
			longest = max(longest, c.ended-max(v.done, c.arrived))
		}
	}
	return longest
}
