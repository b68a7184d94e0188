package record

import (
	"slices"
	"time"
)

// sure is how many words in a row two texts do not share by chance.
const sure = 6

// An answer is a part of a call's reply that reached the user.
type answer struct {
	call    *Call
	state   *state // when the request ended
	channel Channel
	text    passage
	overlap
	// words is how many of those said the user got.
	words int
	// guessed says that the service rewrote it past knowing, and it was the one call that streamed when the user's text began.
	guessed bool

	// forgetText sets these. size is that of the part if the user got all of it, and tokens is what the user got of a mock's.
	first        time.Time
	size, tokens int
	broke        bool
}

// forgetText keeps only what is needed until the run ends.
func (a *answer) forgetText() {
	p, said := a.state.parts[a.channel], len(a.text.words)
	a.first, a.tokens, a.broke = p.first, p.tokens*a.words/max(1, said), a.state.Failed || a.state.Faltering
	if a.words == said {
		a.size = p.size
	}
	a.state, a.text = nil, passage{}
}

// answersIn finds the parts of calls that are in got, in the order in which they are there. It blanks their words.
func answersIn(got []word, calls []*Call) (found []*answer) {
	var parts []*answer
	for _, c := range slices.Backward(calls) { // of two with the same text, the user got the retry
		s := c.snapshot()
		for channel, p := range s.parts {
			if said := passageOf(string(p.text)); len(said.words) > 0 {
				parts = append(parts, &answer{call: c, state: &s, channel: Channel(channel), text: said, overlap: longestOverlap(got, said.words)})
			}
		}
	}
	slices.SortStableFunc(parts, func(a, b *answer) int { return b.n - a.n })
	left := len(got)
	for _, a := range parts {
		if len(found) > 0 {
			a.overlap = longestOverlap(got, a.text.words)
		}
		if a.reached(got) {
			clear(got[a.got:][:a.n])
			found, left = append(found, a), left-a.n
		}
	}
	for _, a := range parts {
		if a.channel == Text && !slices.Contains(found, a) && a.thinnedInto(got, left) {
			found, left = append(found, a), left-a.n
		}
	}
	for _, a := range found {
		more := min(left, len(a.text.words)-a.n)
		a.words, left = a.n+more, left-more
	}
	slices.SortStableFunc(found, func(a, b *answer) int { return a.got - b.got })
	return found
}

// reached reports whether a's overlap with got is more than chance. A short one must be all of a text, or its start.
func (a *answer) reached(got []word) bool {
	end := a.got + a.n
	starts, ends := a.got == 0 || got[a.got-1] == 0, end == len(got)
	if a.n == len(a.text.words) && (starts || !ends && got[end] == 0) {
		return true
	}
	return a.n >= sure || a.n > 0 && a.said == 0 && starts && ends
}

// thinnedInto reports whether most of the left words of got are a's, in order, though too few stand together to be sure.
func (a *answer) thinnedInto(got []word, left int) bool {
	known := a.vocabulary()
	from, to := 0, 0
	for i, start := 0, 0; i < len(got); i++ {
		if !known[got[i]] {
			start = i + 1
		} else if i+1-start > to-from {
			from, to = start, i+1
		}
	}
	if to-from < max(4, left/2) {
		return false
	}
	a.overlap = overlap{from, slices.Index(a.text.words, got[from]), 1}
	_, inOrder := a.missingFrom(got)
	return inOrder && (to-from >= sure || to-from == len(got))
}

func (a *answer) vocabulary() map[word]bool {
	known := map[word]bool{}
	for _, w := range a.text.words {
		known[w] = true
	}
	return known
}

// missingFrom follows got both ways from a's overlap, for as long as it has a's words, and lists those that it skips.
// inOrder is false if it has them in another order, as after a rewrite. Markup that was stripped is not missing.
func (a *answer) missingFrom(got []word) (missing []word, inOrder bool) {
	said := a.text.words
	if a.n == len(said) {
		return nil, true
	}
	known, gaps, marked := a.vocabulary(), 0, 0
	for _, way := range [...]struct{ i, j, step int }{{a.got + a.n - 1, a.said + a.n - 1, 1}, {a.got, a.said, -1}} {
		i, j, step := way.i, way.j, way.step
		n := 0
		for next := i + step; next >= 0 && next < len(got) && known[got[next]]; next += step {
			n++
		}
		if n+1 < len(got) || n > sure {
			n -= 2 // the service's own words, or half a word, may be among the model's by chance
		}
		for range n {
			from := j
			for i, j = i+step, j+step; j >= 0 && j < len(said) && said[j] != got[i]; {
				j += step
			}
			if j < 0 || j == len(said) {
				return nil, false
			}
			if low, high := min(from, j)+1, max(from, j); low < high {
				missing, gaps = append(missing, said[low:high]...), gaps+1
				if slices.Contains(a.text.marked[low:high+1], true) {
					marked++
				}
			}
		}
	}
	if 2*marked >= gaps {
		return nil, true
	}
	return missing, true
}

// openingIn reports whether got has the first words of one of c's parts. It is a quick test for a call that may be anyone's.
func (c *Call) openingIn(got []word) bool {
	for _, p := range c.snapshot().parts {
		opening := passageOf(string(p.text[:min(len(p.text), 128)])).words
		if len(opening) < sure && len(opening) > 0 && slices.Equal(opening, got) {
			return true
		}
		for i := 0; len(opening) >= sure && i+sure <= len(got); i++ {
			if slices.Equal(got[i:i+sure], opening[:sure]) {
				return true
			}
		}
	}
	return false
}
