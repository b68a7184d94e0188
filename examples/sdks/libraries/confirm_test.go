package libraries_test

import (
	"bufio"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/examples/sdks/libraries"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// These tests confirm the findings without the audit or the service: they call each library, and look at what it returns.

func ask(t *testing.T, library libraries.Library, c mockserver.Config) (text string, err error) {
	synctest.Test(t, func(t *testing.T) {
		err = library(t.Context(), upstream(perftest.Serve(t, mockserver.New(c))), "hello", func(piece string) { text += piece })
	})
	return text, err
}

func TestWhichBrokenStreamsGiveNoError(t *testing.T) {
	unnoticed := map[string][]mockserver.FaultKind{
		"go-openai":        {mockserver.Cut, mockserver.StreamError},
		"go-openai-chat":   {mockserver.Cut},
		"openai-go":        {mockserver.Cut},
		"anthropic-sdk-go": {mockserver.Cut},
		"genai":            {mockserver.Cut},
		"langchaingo":      {mockserver.Cut, mockserver.StreamError},
	}
	for name, library := range all {
		t.Run(name, func(t *testing.T) {
			text, err := ask(t, library, mockserver.Config{ReplyTokens: 20})
			assert.NoError(t, err)
			assert.Len(t, strings.Fields(text), 20)

			var got []mockserver.FaultKind
			for _, kind := range []mockserver.FaultKind{mockserver.Cut, mockserver.Reset, mockserver.StreamError} {
				text, err := ask(t, library, mockserver.Config{ReplyTokens: 20, Faults: []mockserver.Fault{{Kind: kind, AfterTokens: 5}}})
				if err == nil {
					got = append(got, kind)
					assert.Len(t, strings.Fields(text), 5, kind)
				}
			}
			assert.Equal(t, unnoticed[name], got)
			assert.Equal(t, slices.Contains(findings[name], "cut-stream"), len(got) > 0)
		})
	}
}

func TestWhichLibrariesFailOnALargeEvent(t *testing.T) {
	for name, library := range all {
		t.Run(name, func(t *testing.T) {
			for _, size := range []int{60 << 10, 100 << 10} {
				word := strings.Repeat("x", size)
				text, err := ask(t, library, mockserver.Config{Replies: []mockserver.CannedReply{{Text: word}}})
				if size > 64<<10 && slices.Contains(findings[name], "framing") {
					assert.ErrorIs(t, err, bufio.ErrTooLong)
				} else {
					assert.NoError(t, err)
					assert.Len(t, strings.TrimSpace(text), size)
				}
			}
		})
	}
}
