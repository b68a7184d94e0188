package schema

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// number picks a multiple of a step: a small positive one, if the bounds allow.
func (g *generator) number(flat []*object, at place, attempt int, whole bool) (any, error) {
	var step *big.Rat
	if whole {
		step = big.NewRat(1, 1)
	}
	var bounds []bound
	for _, s := range flat {
		bounds = append(bounds, boundsOf(s)...)
		if m := s.number("multipleOf"); m != nil && m.Sign() > 0 {
			step = commonMultiple(step, m)
		}
	}
	fixed := step != nil
	if !fixed {
		step = big.NewRat(1, 10)
	}
	lo, hi := multiplesWithin(bounds, step)
	const finest = 30 // decimal places
	for places := 1; lo != nil && hi != nil && lo.Cmp(hi) > 0; places++ {
		if fixed || places == finest {
			return nil, at.errorf("no number of the right type meets minimum, maximum and multipleOf together")
		}
		lo, hi = multiplesWithin(bounds, step.Quo(step, big.NewRat(10, 1)))
	}

	// The window holds the multiples from 1 up, and slides or shrinks to stay within the bounds.
	width, start := big.NewInt(10<<attempt), big.NewInt(1)
	if lo != nil && hi != nil {
		if count := new(big.Int).Sub(hi, lo); count.Cmp(width) < 0 {
			width = count.Add(count, start)
		}
	}
	if hi != nil {
		if last := new(big.Int).Sub(hi, width); last.Cmp(start) < 0 {
			start.Add(start, last)
		}
	}
	if lo != nil && lo.Cmp(start) > 0 {
		start = lo
	}
	g.numbers++
	start.Add(start, big.NewInt((int64(g.Seed>>32)+g.numbers)%width.Int64()))
	n := new(big.Rat).Mul(step, new(big.Rat).SetInt(start))
	places, _ := n.FloatPrec() // it is exact, since every step is a decimal
	return json.Number(n.FloatString(places)), nil
}

// commonMultiple returns the least common multiple of two positive numbers, of which a may be nil.
func commonMultiple(a, b *big.Rat) *big.Rat {
	if a == nil {
		return b
	}
	return new(big.Rat).Mul(a, new(big.Rat).SetInt(new(big.Rat).Quo(a, b).Denom()))
}

// multiplesWithin returns the least and the greatest k for which k × step is within the bounds. nil is no end.
func multiplesWithin(bounds []bound, step *big.Rat) (lo, hi *big.Int) {
	for _, b := range bounds {
		q := new(big.Rat).Quo(b.value, step)
		k := new(big.Int).Div(q.Num(), q.Denom()) // rounded down
		if q.IsInt() && b.exclusive || !q.IsInt() && b.side < 0 {
			k.Sub(k, big.NewInt(int64(b.side)))
		}
		if b.side < 0 && (lo == nil || k.Cmp(lo) > 0) {
			lo = k
		}
		if b.side > 0 && (hi == nil || k.Cmp(hi) < 0) {
			hi = k
		}
	}
	return lo, hi
}

// formats holds a template for each format, which takes a number from 1 to 28.
var formats = map[string]string{
	"date-time":     "2025-01-%02dT12:00:00Z",
	"date":          "2025-01-%02d",
	"time":          "12:%02d:00Z",
	"duration":      "PT%dM",
	"email":         "user%d@example.com",
	"hostname":      "host%d.example.com",
	"ipv4":          "192.0.2.%d",
	"ipv6":          "2001:db8::%d",
	"uri":           "https://example.com/%d",
	"url":           "https://example.com/%d",
	"uri-reference": "/page/%d",
	"uuid":          "00000000-0000-4000-8000-%012d",
}

func (g *generator) text(flat []*object, at place, attempt int) (any, error) {
	least, most := sizeRange("Length", flat...)
	if !g.spend(least) {
		return nil, errTooLarge
	}
	var patterns []string
	var template string
	for _, s := range flat {
		patterns = append(patterns, s.texts("pattern")...)
		if name, _ := s.members["format"].(string); formats[name] != "" {
			template = formats[name]
		}
	}
	switch {
	case template != "" && (patterns == nil || attempt == 0):
		g.numbers++
		return fmt.Sprintf(template, 1+g.numbers%28), nil
	case patterns != nil:
		pattern := patterns[attempt%len(patterns)]
		re, err := syntax.Parse(pattern, syntax.Perl)
		if err != nil {
			return nil, at.errorf("%w", badPattern(pattern))
		}
		repeats := min(max(least, 4), most) - attempt/2 // fixed parts of the pattern take up some of the length
		if attempt%2 == 1 {
			repeats = g.rand.IntN(max(least, 4) + 1)
		}
		return string(g.appendMatch(nil, re, repeats)), nil
	}

	var b strings.Builder
	for b.WriteString(g.word()); b.Len() < least; {
		b.WriteString(" " + g.word())
	}
	if attempt > attemptsPerType/2 { // the words are few, and may all be taken
		fmt.Fprint(&b, g.words)
	}
	if slices.ContainsFunc(flat, func(s *object) bool { return s.has("maxLength") }) {
		return b.String()[:min(b.Len(), most)], nil
	}
	return &prose{b.String()}, nil
}

// appendMatch appends text that matches re, repeating what may repeat about that many times.
func (g *generator) appendMatch(text []rune, re *syntax.Regexp, repeats int) []rune {
	if !g.spend(1 + len(re.Rune)) {
		return text
	}
	subs, times := re.Sub, 1
	switch re.Op {
	case syntax.OpLiteral:
		return append(text, re.Rune...)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return append(text, g.runeIn([]rune{'a', 'z'}))
	case syntax.OpCharClass:
		return append(text, g.runeIn(re.Rune))
	case syntax.OpAlternate:
		subs = subs[g.rand.IntN(len(subs)):][:1]
	case syntax.OpQuest:
		times = g.rand.IntN(2)
	case syntax.OpStar:
		times = repeats
	case syntax.OpPlus:
		times = max(repeats, 1)
	case syntax.OpRepeat:
		times = max(repeats, re.Min)
		if re.Max >= 0 {
			times = min(times, re.Max)
		}
	default: // a group, a sequence or an anchor
	}
	for i := 0; i < times && g.steps >= 0; i++ {
		for _, sub := range subs {
			text = g.appendMatch(text, sub, repeats)
		}
	}
	return text
}

// runeIn picks from pairs of first and last runes, and prefers ASCII letters and digits.
func (g *generator) runeIn(ranges []rune) rune {
	var plain []rune
	for pair := range slices.Chunk(ranges, 2) {
		for r := pair[0]; r <= min(pair[1], unicode.MaxASCII); r++ {
			if unicode.IsLetter(r) || unicode.IsDigit(r) {
				plain = append(plain, r)
			}
		}
	}
	switch {
	case plain != nil:
		return plain[g.rand.IntN(len(plain))]
	case len(ranges) > 0:
		return ranges[2*g.rand.IntN(len(ranges)/2)]
	}
	return unicode.ReplacementChar // the class is empty, and the check will refuse this
}
