package stream

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const twoVectors = `{"model":"a \"embedding\": [\\","data":[{"object":"embedding","embedding" : [ -1.5e-3,
	2 ]},{"embedding":"AAC\/PwAA\u002Bz8\u003d","object":"embedding","index":1}],"usage":{"prompt_tokens":7}}`

func TestEmbeddingsRequests(t *testing.T) {
	got, err := Encode(Embeddings, request(t, `"max_tokens":9,"messages":[{"role":"user","content":"a"},{"role":"user","content":"b"}]`), Options{Model: "m", Stream: true})
	require.NoError(t, err)
	assert.JSONEq(t, `{"model":"m","input":["a","b"]}`, string(got))

	for fields, want := range map[string]string{
		hello + `,"temperature":1`: "temperature", agent: "an image",
		`"messages":[{"role":"user"}]`: "it is empty", `"messages":[{"role":"assistant","content":"a"}]`: "a conversation",
	} {
		_, err := Encode(Embeddings, request(t, fields), Options{})
		assert.ErrorContains(t, err, want)
	}
}

func TestEmbeddingsReplies(t *testing.T) {
	for i := 1; i < len(twoVectors); i++ {
		require.Equal(t, Reply{Done: 2, Usage: Usage{Input: 7}}, parse(Embeddings, nil, twoVectors[:i], twoVectors[i:]), "split at %d", i)
		require.Equal(t, Truncated, kindOf(parse(Embeddings, nil, twoVectors[:i])), "cut at %d", i)
	}
	for vector, want := range map[string]Kind{
		`[[1],[2]]`: "", `[]`: Malformed, `""`: Malformed, `null`: Malformed, `5`: Malformed, `[1,null]`: Malformed, `[NaN]`: Malformed, `[true]`: Malformed, `"not base64"`: Malformed,
	} {
		assert.Equal(t, want, kindOf(parse(Embeddings, nil, `{"data":[{"embedding":`+vector+`}]}`)), vector)
	}
	for body, want := range map[string]Kind{`{"data":[]}`: Empty, `{"error":{"message":"no"}}`: InStream, `{"data":[{"Embedding":[]}]}`: Malformed} {
		assert.Equal(t, want, kindOf(parse(Embeddings, nil, body)), body)
	}

	var p Parser
	p.Reset(Embeddings, "", ReadOptions{Inputs: 3})
	p.Feed([]byte(twoVectors), 1)
	assert.Equal(t, &Error{Malformed, "the reply has 2 vectors for 3 inputs"}, p.Close(nil).Err)
}

// fullBatch returns a function that reads 2,048 vectors of 3,072 floats, as a client's reads would deliver them, and the body's size.
func fullBatch() (read func() Reply, size int) {
	item := []byte(`"embedding":[` + strings.Repeat("-0.012345678,", 3071) + `0.5]},`)
	return func() Reply {
		var p Parser
		p.Reset(Embeddings, "", ReadOptions{Inputs: 2048})
		p.Feed([]byte(`{"data":[`), 1)
		var head []byte
		begin := func(index int) {
			head = append(strconv.AppendInt(append(head[:0], `{"object":"embedding","index":`...), int64(index), 10), ',')
			p.Feed(head, 1)
		}
		for index := range 2047 {
			begin(index)
			for i := 0; i < len(item); i += 4096 {
				p.Feed(item[i:min(i+4096, len(item))], 1)
			}
		}
		begin(2047)
		p.Feed(item[:len(item)-1], 1)
		p.Feed([]byte(`]}`), 1)
		return p.Close(nil)
	}, 2048 * len(item)
}

func TestVectorsAreNotKept(t *testing.T) {
	read, size := fullBatch()
	require.Greater(t, size, MaxPlainBytes)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.Nil(t, read().Err)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2<<20))
}

func BenchmarkEmbeddings(b *testing.B) {
	read, size := fullBatch()
	b.ReportAllocs()
	b.SetBytes(int64(size))
	for b.Loop() {
		require.Nil(b, read().Err)
	}
}

func TestVectorsHaveOneLengthAndAnIndexEach(t *testing.T) {
	for items, want := range map[string]string{
		`{"index":1,"embedding":[1,2]},{"index":0,"embedding":[3,4]}`:  "",
		`{"embedding":[1,2]},{"embedding":[[1,2],[3,4],[5,6]]}`:        "",
		`{"embedding":"AAAAAAAAAAA="},{"embedding":"AAAA\nAAAA\nAAA"}`: "",
		`{"index":0,"embedding":[1,2]},{"index":0,"embedding":[3,4]}`:  "two vectors have the index 0",
		`{"embedding":[1,2]},{"embedding":[3]}`:                        "vector 1 has a length of 1, and vector 0 of 2",
		`{"embedding":[1,2,3]}`:                                        "a length of 3, but",
		`{"embedding":"AAAAAAAAAAAAAAAA"}`:                             "a length of 3, but",
	} {
		var p Parser
		p.Reset(Embeddings, "", ReadOptions{Dimensions: 2})
		for _, c := range []byte(`{"data":[` + items + `]}`) {
			p.Feed([]byte{c}, 1)
		}
		if err := p.Close(nil).Err; want == "" {
			assert.Nil(t, err, items)
		} else if assert.NotNil(t, err, items) {
			assert.Contains(t, err.Message, want)
		}
	}
}
