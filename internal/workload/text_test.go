package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWordsAreDistinctAndPlain(t *testing.T) {
	seen := map[string]bool{}
	for _, w := range words {
		assert.Regexp(t, `^[a-z]{1,7}$`, w)
		seen[w] = true
	}
	assert.Len(t, seen, wordCount)
}
