package audit

import (
	"bytes"
	"slices"
	"time"
	"unicode"
)

// A transcript is a reply's text, and when each piece of it came.
type transcript struct {
	text  []byte
	marks []mark
}

// A mark says that the text had reached the offset end at a time.
type mark struct {
	end int
	at  time.Duration
}

func (t *transcript) add(text []byte, at time.Duration) {
	if len(text) > 0 {
		t.text = append(t.text, text...)
		t.marks = append(t.marks, mark{len(t.text), at})
	}
}

// timeOf is when the text reached an offset.
func (t *transcript) timeOf(offset int) time.Duration {
	i, _ := slices.BinarySearchFunc(t.marks, offset, func(m mark, offset int) int { return m.end - offset })
	return t.marks[min(i, len(t.marks)-1)].at
}

// piece is the text of the i-th mark.
func (t *transcript) piece(i int) []byte {
	if i == 0 {
		return t.text[:t.marks[0].end]
	}
	return t.text[t.marks[i-1].end:t.marks[i].end]
}

// word is the i-th piece, as it is looked for.
func (t *transcript) word(i int) []byte { return lower(bytes.TrimSpace(t.piece(i))) }

func (t *transcript) words() int { return len(bytes.Fields(t.text)) }

// midway is a number of tokens that is well inside the text.
func (t *transcript) midway() int { return min(10, t.words()/2) }

// lower keeps every offset, which bytes.ToLower does not.
func lower(b []byte) []byte {
	b = bytes.Clone(b)
	for i, c := range b {
		if c < unicode.MaxASCII {
			b[i] = byte(unicode.ToLower(rune(c)))
		}
	}
	return b
}

func letters(b []byte) []byte {
	return bytes.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, b)
}

// isIn reports whether all of t's letters are in other, in a row. A few would be there by chance.
func (t *transcript) isIn(other *transcript) bool {
	own := letters(t.text)
	return len(own) >= 12 && bytes.Contains(letters(other.text), own)
}

// lookAhead bounds how far past the last token the next may be, or a lost one would be found again further on.
const lookAhead = 64

// find gives, for each piece of t, the offset in other at which it ends, or 0 if it is not there in its turn. Letter case is ignored.
func (t *transcript) find(other *transcript) (ends []int, found int) {
	text := lower(other.text)
	from := func(start int) (ends []int, found int) {
		for i := range t.marks {
			word, end := t.word(i), 0
			ahead := text[start:min(len(text), start+len(word)+lookAhead)]
			next := bytes.TrimSpace(ahead)
			skipped := i+1 < len(t.marks) && len(t.word(i+1)) > 0 && bytes.HasPrefix(next, t.word(i+1)) && !bytes.HasPrefix(next, word)
			if n := bytes.Index(ahead, word); n >= 0 && !skipped {
				start += n + len(word)
				end, found = max(1, start), found+1
			}
			ends = append(ends, end)
		}
		return ends, found
	}
	// The service may put text of its own first, or leave the first tokens out.
	ends, found = from(0)
	for i := 0; i < min(len(t.marks), 8) && found < len(t.marks); i++ {
		word := t.word(i)
		for start, tries := 0, 0; len(word) > 0 && tries < 16; tries++ {
			n := bytes.Index(text[start:], word)
			if n < 0 {
				break
			}
			if e, f := from(start + n); f > found {
				ends, found = e, f
			}
			start += n + len(word)
		}
	}
	return ends, found
}

// longestDelay is the most that a token of t took to show in other. If the service
// rewrites the text, a token is taken to have come with the same share of other.
func (t *transcript) longestDelay(other *transcript) (delay time.Duration, token int) {
	ends, found := t.find(other)
	for i, m := range t.marks {
		end := ends[i]
		if 2*found < len(t.marks) {
			end = max(1, (m.end-len(t.piece(i)))*len(other.text)/len(t.text))
		}
		if d := other.timeOf(end) - m.at; end > 0 && d > delay {
			delay, token = d, i+1
		}
	}
	return delay, token
}

// repeats counts how often the first words of t are in other, whatever is between them.
func (t *transcript) repeats(other *transcript) int {
	if len(t.marks) == 0 {
		return 0
	}
	if opening := letters(t.text[:t.marks[min(4, len(t.marks)-1)].end]); len(opening) > 0 {
		return bytes.Count(letters(other.text), opening)
	}
	return 0
}
