package wire

import "github.com/streamslo/streamslo/internal/seed"

// A Reply is what the model says, in any API. Its words follow from its ID.
type Reply struct {
	ID      uint64
	Created int64
	Model   string

	Input, Cached     int // Cached is a part of Input
	Output, Reasoning int // Reasoning is the first part of Output, and never all of it
	Hidden            bool
	Tool              string // if set, the answer is the arguments of a call
	AtLimit           bool
	Usage             bool
}

// A part is a stretch of a reply that an API frames on its own.
type part int

const (
	noPart part = iota
	reasoningPart
	textPart
	toolPart
)

func (r *Reply) partAt(token int) part {
	switch {
	case token < r.Reasoning:
		return reasoningPart
	case r.Tool != "":
		return toolPart
	}
	return textPart
}

func (r *Reply) showsReasoning() bool { return r.Reasoning > 0 && !r.Hidden }

// ending picks an API's word for how the reply ended.
func (r *Reply) ending(stop, limit, tool string) string {
	switch {
	case r.Tool != "":
		return tool
	case r.AtLimit:
		return limit
	}
	return stop
}

// appendTokens appends the tokens in [from, to) as the inside of a JSON string.
// The tokens of a tool call add up to the JSON object {"text":"..."}.
func (r *Reply) appendTokens(buf []byte, from, to int) []byte {
	call := r.partAt(from) == toolPart
	if call && from == r.Reasoning {
		buf = append(buf, `{\"text\":\"`...)
	}
	buf = r.appendWords(buf, from, to)
	if call && to == r.Output {
		buf = append(buf, `\"}`...)
	}
	return buf
}

func (r *Reply) appendWords(buf []byte, from, to int) []byte {
	for i := from; i < to; i++ {
		if i != 0 && i != r.Reasoning {
			buf = append(buf, ' ')
		}
		buf = append(buf, words[seed.Mix(r.ID, uint64(i))%uint64(len(words))]...)
	}
	return buf
}

func (r *Reply) reasoning() []byte { return r.appendTokens(nil, 0, r.Reasoning) }
func (r *Reply) answer() []byte    { return r.appendTokens(nil, r.Reasoning, r.Output) }

var words = [...]string{
	"the", "a", "and", "of", "to", "in", "with", "from", "over", "under", "near", "after", "before", "while", "then", "but",
	"river", "stone", "house", "light", "road", "field", "water", "tree", "door", "table", "paper", "city", "hill", "bird", "boat", "wind",
	"runs", "holds", "finds", "makes", "takes", "turns", "keeps", "moves", "opens", "sees", "brings", "waits", "falls", "grows", "reads", "stays",
	"small", "green", "old", "quiet", "long", "warm", "clear", "slow", "bright", "deep", "plain", "early", "wide", "soft", "new", "far",
}
