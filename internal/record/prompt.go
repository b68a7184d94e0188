package record

import (
	"cmp"
	"slices"
	"time"
)

// A call that its connection does not tie is tied by its text: it holds the end of one user's last message.

// tailLengths are how many words of a message are looked for. They are few, as each is looked for at every word of a call.
var tailLengths = [...]int{32, 16, 8, 7, 6, 5, 4, 3, 2, 1}

// shortestTail is the fewest words that are not in other text by chance. A shorter message must stand alone in the call.
const shortestTail = 4

// A tail is the end of a message.
type tail struct {
	words int
	sum   word
}

// sums returns the hashes of all of words' beginnings, from which that of any run follows in one step.
func sums(words []word) []word {
	all := make([]word, len(words)+1)
	for i, w := range words {
		all[i+1] = all[i]*prime + w
	}
	return all
}

var powers = sums(append([]word{1}, make([]word, tailLengths[0])...))[1:]

func tailAt(sums []word, end, words int) tail {
	return tail{words, sums[end] - sums[end-words]*powers[words]}
}

func tailOf(message string) tail {
	words := passageOf(message[max(0, len(message)-1024):]).words
	for _, n := range tailLengths {
		if n <= len(words) {
			return tailAt(sums(words), len(words), n)
		}
	}
	return tail{}
}

// LateCalls is how long after its reply a request may still lead to a call.
const LateCalls = 30 * time.Second

// An asker is the latest request whose message ended in some way.
type asker struct {
	*Request
	// open counts all such requests that have not ended, and lastEnd is when one last did.
	open    int
	lastEnd time.Time
	// shared says that a call could be an earlier one's too.
	shared bool
}

// askerOf returns the one open request whose message is in prompt. If no open one's is, it returns the latest that has ended.
func askerOf(prompt []string, runs []*Run) (req *Request, open bool) {
	var found []asker
	for _, text := range prompt {
		hashes := sums(passageOf(text).words)
		for _, run := range runs {
			found = run.appendAskers(found, hashes)
		}
	}
	if slices.ContainsFunc(found, func(a asker) bool { return a.open > 0 }) {
		found = slices.DeleteFunc(found, func(a asker) bool { return a.open == 0 })
	}
	if len(found) == 0 {
		return nil, false
	}
	last := slices.MaxFunc(found, func(a, b asker) int { return cmp.Compare(a.asked.order, b.asked.order) })
	if last.shared || slices.ContainsFunc(found, func(a asker) bool { return a.open > 0 && a.Request != last.Request }) {
		return nil, false
	}
	return last.Request, last.open > 0
}

func (run *Run) appendAskers(found []asker, sums []word) []asker {
	run.mu.Lock()
	defer run.mu.Unlock()
	for end := range sums {
		for _, n := range tailLengths {
			if !run.tailLengths[n] || n > end || n < shortestTail && n != len(sums)-1 {
				continue
			}
			if a, ok := run.askers[tailAt(sums, end, n)]; ok {
				found = append(found, a)
				break
			}
		}
	}
	return found
}
