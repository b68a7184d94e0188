package stream

import "fmt"

// bytesPerToken is a typical size, for estimates.
const bytesPerToken = 4

// hiddenReasoning is how many of the billed reasoning tokens were never streamed.
func (p *Parser) hiddenReasoning(billed int) int {
	own, inline := p.seen[reasoning], p.answer.reasoning
	if own.Events+inline.Events == 0 {
		// Each event or word of a summary is at least one streamed token; the rest were never sent.
		return max(0, billed-max(p.seen[summary].Events, p.summarySize.Words))
	}
	// Most APIs send a summary as they would the reasoning itself, so only its size gives it away.
	if shown := max(own.Events+inline.Events, (own.Bytes+inline.Bytes)/bytesPerToken, p.reasoningSymbols); billed > 2*shown {
		return billed - shown
	}
	return 0
}

// textless is how many of the streamed tokens came as empty events before the first text. Servers also send
// empty events to open a reply or keep it alive, so they count only if there are about as many as tokens are missing.
func (p *Parser) textless(streamed int) int {
	missing := streamed - len(p.tokens)
	if n := min(p.blanks, missing); n > 1 && 2*p.blanks >= missing && p.blanks <= missing+1 {
		return n
	}
	return 0
}

// noOutput explains a reply that finished with nothing to show.
func noOutput(reasoningTokens, textless int) string {
	const message = "the reply has no output"
	switch {
	case reasoningTokens > 0:
		return fmt.Sprintf("%s after %d tokens of hidden reasoning; raise the length limit", message, reasoningTokens)
	case textless > 0:
		return fmt.Sprintf(`%s: %d tokens came with no text; vLLM gives special tokens text if Endpoint.Body has "skip_special_tokens": false`, message, textless)
	}
	return message
}
