package record

import "slices"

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

// askers are the requests whose messages end alike.
type askers struct {
	open   []*Request
	latest *Request
}

// askerOf returns the one open request whose message is in prompt. If no open one's is, it returns the latest that has ended.
func askerOf(prompt []string, runs []*Run) (req *Request, open bool) {
	var all askers
	for _, text := range prompt {
		hashes := sums(passageOf(text).words)
		for _, run := range runs {
			run.findAskers(hashes, &all)
		}
	}
	switch len(all.open) {
	case 0:
		return all.latest, false
	case 1:
		return all.open[0], true
	}
	return nil, false
}

func (run *Run) findAskers(sums []word, all *askers) {
	run.mu.Lock()
	defer run.mu.Unlock()
	for end := range sums {
		for _, n := range tailLengths {
			if !run.tailLengths[n] || n > end || n < shortestTail && n != len(sums)-1 {
				continue
			}
			found, ok := run.askers[tailAt(sums, end, n)]
			if !ok {
				continue
			}
			for _, req := range found.open[:min(2, len(found.open))] {
				if len(all.open) < 2 && !slices.Contains(all.open, req) {
					all.open = append(all.open, req)
				}
			}
			if all.latest == nil || found.latest.asked.order > all.latest.asked.order {
				all.latest = found.latest
			}
			break
		}
	}
}
