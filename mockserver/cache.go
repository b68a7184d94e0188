package mockserver

import (
	"container/list"
	"hash/maphash"
	"slices"

	"github.com/streamslo/streamslo/internal/seed"
)

const blockTokens = 16

// Block names are only compared for equality, so they need not be the same in every process.
var blockSeed = maphash.MakeSeed()

// tokenize counts a prompt's tokens, and names up to maxBlocks of its whole blocks.
// A block's name covers all the text before it too.
func tokenize(prompt []string, maxBlocks int) (tokens int, blocks []uint64) {
	var name uint64
	for token := range tokensOf(prompt) {
		tokens++
		if len(blocks) < maxBlocks {
			name = seed.Mix(name, maphash.String(blockSeed, token))
			if tokens%blockTokens == 0 {
				blocks = append(blocks, name)
			}
		}
	}
	return tokens, blocks
}

// A prefixCache keeps the blocks that were prefilled most recently.
type prefixCache struct {
	size   int
	blocks map[uint64]*list.Element
	recent list.List // of block names, the newest first
}

// match returns how many of a prompt's tokens are cached. The last token never is: a model needs one to work on.
func (c *prefixCache) match(blocks []uint64, tokens int) int {
	n := 0
	for n < len(blocks) && (n+1)*blockTokens < tokens && c.blocks[blocks[n]] != nil {
		n++
	}
	return n * blockTokens
}

func (c *prefixCache) add(blocks []uint64) {
	if c.blocks == nil {
		c.blocks = map[uint64]*list.Element{}
	}
	// Backwards, so that a prompt loses its tail first and what remains is still a prefix.
	for _, name := range slices.Backward(blocks) {
		if e := c.blocks[name]; e != nil {
			c.recent.MoveToFront(e)
		} else {
			c.blocks[name] = c.recent.PushFront(name)
		}
	}
	for c.recent.Len() > c.size {
		delete(c.blocks, c.recent.Remove(c.recent.Back()).(uint64))
	}
}
