package audit

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"
)

// This file learns what the service does when nothing is wrong.

// idleTime is how long the service is watched with no user.
const idleTime = 2 * time.Minute

// measureHealthy learns what the service does for one request when nothing is wrong.
func (a *auditor) measureHealthy(t testing.TB) error {
	idle := map[uint32]bool{}
	if err := a.try(t, func(tr *trial) {
		time.Sleep(idleTime)
		for _, c := range tr.since(0) {
			idle[c.body] = true
		}
	}); err != nil {
		return err
	}
	a.idle = idle
	v, err := a.ask(t, func(*trial) user { return user{linger: afterwards} })
	switch {
	case err != nil:
		return err
	case !v.succeeded():
		return fmt.Errorf("the service fails on a healthy model, so no check could tell anything: mend that, or give it a request and a reply that it can use with AuditWorkload and AuditScript\n\n%s", v.timeline())
	}
	v.orderCalls()
	answer, ok := v.answer()
	if !ok {
		return fmt.Errorf("the service answered without asking the model for text: give it the model's URL and Client, or pass the model to perftest.Intercept\n\n%s", v.timeline())
	}
	// Of hedged calls, either may win.
	answer.place = v.calls[slices.IndexFunc(v.calls, func(c call) bool { return c.kind == answer.kind && c.body == answer.body })].place
	a.healthy, a.answer = v, answer
	return nil
}

// orderCalls gives calls of the same instant an order that does not depend on the scheduler.
func (v *exchange) orderCalls() {
	slices.SortStableFunc(v.calls, func(x, y call) int { return cmp.Or(cmp.Compare(x.arrived, y.arrived), cmp.Compare(x.body, y.body)) })
	seen := map[kind]int{}
	for i, c := range v.calls {
		v.calls[i].index = seen[c.kind]
		seen[c.kind]++
	}
}

// otherParts lists the streams besides the answer that the user got word for word, such as an agent's text before a tool call.
func (a *auditor) otherParts() []call {
	return slices.DeleteFunc(slices.Clone(a.healthy.calls), func(c call) bool {
		return !c.stream || !c.finished || c.body == a.answer.body || !c.text.isIn(&a.healthy.text)
	})
}

// answer is the call whose text the user got. If the service rewrites the text, it is the last to give any before the user's reply ended.
func (v *exchange) answer() (best call, ok bool) {
	most := 0
	for _, c := range v.calls {
		if len(c.text.marks) == 0 || c.text.marks[0].at > v.done {
			continue
		}
		_, found := c.text.find(&v.text)
		if 2*found < len(c.text.marks) {
			found = 0
		} else if !c.stream {
			found = c.text.words()
		}
		if found >= most {
			best, most, ok = c, found, true
		}
	}
	return best, ok
}

// targets are the sets of calls to break: the answer's, and if others come first, all of them.
// With all alone, a service that gave up at its first call would never show what it does with the answer's.
func (a *auditor) targets() []func(*call) bool {
	if a.healthy.calls[0].place == a.answer.place {
		return []func(*call) bool{a.answer.covers}
	}
	return []func(*call) bool{a.answer.covers, everyCall}
}

// inBackground reports whether the healthy service left this call to go on after the user's reply.
func (a *auditor) inBackground(c call) bool {
	return c.place != a.answer.place && slices.ContainsFunc(a.healthy.calls, func(h call) bool {
		return h.place == c.place && (h.open || h.ended > a.healthy.done)
	})
}
