package record

import (
	"math/bits"
	"slices"
	"strings"
	"unicode"
)

// A word is a hash of a run of letters and digits, whatever their case. It is never 0.
type word uint64

// A passage is a text as its words.
type passage struct {
	words []word
	// marked says for each word that something other than a sentence's punctuation came before it.
	marked []bool
}

const prime = 1099511628211

func passageOf(text string) (p passage) {
	p.words, p.marked = make([]word, 0, len(text)/4), make([]bool, 0, len(text)/4)
	inWord, marked := false, false
	for _, r := range text {
		if inWord && 'a' <= r && r <= 'z' { // most of any text, and so worth the short cut
			last := &p.words[len(p.words)-1]
			*last = (*last*prime + word(r)<<1) | 1
			continue
		}
		if r == ' ' {
			inWord = false
			continue
		}
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			inWord, marked = false, marked || !unicode.IsSpace(r) && !strings.ContainsRune(".,;!?'’-。，", r)
			continue
		}
		ideograph := r >= '⺀' && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana) // these have no spaces
		if !inWord || ideograph {
			p.words, p.marked = append(p.words, 1), append(p.marked, marked)
		}
		last := &p.words[len(p.words)-1]
		*last = (*last*prime + word(unicode.ToLower(r))<<1) | 1
		inWord, marked = !ideograph, false
	}
	return p
}

// digest stands for some words in their order. It is 0 for none.
func digest(words []word) (sum uint64) {
	for _, w := range words {
		sum = bits.RotateLeft64(sum, 31)*prime + uint64(w)
	}
	return sum
}

// An overlap is a run of n words that is at got in a user's text, and at said in a model's.
type overlap struct{ got, said, n int }

// longestOverlap finds the earliest of the longest.
func longestOverlap(got, said []word) (best overlap) {
	if slices.Equal(got, said) {
		return overlap{n: len(got)}
	}
	places := map[word][]int{}
	for j, w := range said {
		places[w] = append(places[w], j)
	}
	for i := 0; i+best.n < len(got) && best.n < len(said); i++ {
		for _, j := range places[got[i]] {
			if j+best.n >= len(said) || i+best.n >= len(got) {
				break
			}
			if got[i+best.n] != said[j+best.n] {
				continue
			}
			n := 0
			for i+n < len(got) && j+n < len(said) && got[i+n] == said[j+n] {
				n++
			}
			if n > best.n {
				best = overlap{i, j, n}
			}
		}
	}
	return best
}
