package stream

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// FuzzSplit checks that neither the split of the bytes nor the templates change a reply.
func FuzzSplit(f *testing.F) {
	for _, s := range samples(f) {
		if body := s.body(); len(body) < 4<<10 {
			f.Add(number(apiOf(s.API)), body, uint64(1))
		}
	}
	for _, s := range shapes(f) {
		f.Add(number(s.api), []byte(bom+s.event(1)+strings.ReplaceAll(s.event(2), "\n", "\r\n")+done), uint64(2))
	}
	f.Add(number(Embeddings), []byte(twoVectors), uint64(3))
	f.Add(number(Gemini), []byte(chunk(`{"text":"a"}`, "", 1)+chunk(`{"text":"b"}`, "", 2)+chunk(`{"text":"c"}`, "", 0)), uint64(3))
	f.Fuzz(func(t *testing.T, n uint8, body []byte, seed uint64) {
		api := APIs[int(n)%len(APIs)]
		var slow, fast Parser

		// Byte i arrives at time i+1, and every event goes through encoding/json.
		slow.Reset(api, sse, ReadOptions{KeepText: true})
		for i := range body {
			slow.shapes = templates{}
			slow.Feed(body[i:i+1], time.Duration(i+1))
		}
		whole := slow.Close(nil)

		rng := rand.New(rand.NewPCG(seed, 0))
		for _, most := range []int{1 << 20, 300, 9} {
			fast.Reset(api, sse, ReadOptions{KeepText: true})
			ends := []time.Duration{0}
			for from := 0; from < len(body); {
				to := min(len(body), from+1+rng.IntN(most))
				b := slices.Clone(body[from:to])
				fast.Feed(b, time.Duration(to))
				clear(b)
				ends, from = append(ends, time.Duration(to)), to
			}
			readOf := func(d time.Duration) time.Duration {
				i, _ := slices.BinarySearch(ends, d)
				return ends[i]
			}
			want := whole
			want.Tokens, want.FirstAnswer, want.Done = nil, readOf(whole.FirstAnswer), readOf(whole.Done)
			for _, d := range whole.Tokens {
				want.Tokens = append(want.Tokens, readOf(d))
			}
			got := fast.Close(nil)
			want.First = got.First // it depends on the times of the reads
			require.Equal(t, want, got)
		}
	})
}

// FuzzTemplate puts arbitrary bytes in the holes of a template learnt from an arbitrary event.
// Whenever that matches, encoding/json must read the same.
func FuzzTemplate(f *testing.F) {
	for _, s := range shapes(f) {
		_, event, _ := strings.Cut(strings.TrimSpace(s.event(1)), "data: ")
		for _, text := range []string{`"b"`, `""`, `"\u00e9\n"`, `"\x"`, "\"\xff\"", `"a","error":"b"`} {
			f.Add(number(s.api), []byte(event), []byte(text), []byte(`"id"`), []byte("17"))
		}
		f.Add(number(s.api), []byte(event), []byte(`"b"`), []byte("\"\t\""), []byte("17"))
		f.Add(number(s.api), []byte(event), []byte(`"b"`), []byte(`"id"`), []byte("07"))
	}
	// The token is also a value with a meaning, or its key is shadowed.
	for api, events := range map[*API][]string{
		Chat: {
			`{"choices":[{"delta":{"content":"stop"},"finish_reason":"stop"}]}`,
			`{"choices":[{"delta":{"content":"a","Content":"\u0061"}}]}`,
			`{"choices":[{"delta":{"content":"a","content":"b"}}]}`,
			`{"text":"{}","choices":[{"delta":{"function_call":{"arguments":{}}}}]}`,
		},
		Responses: {`{"type":"response.output_text.delta","delta":"response.output_text.delta"}`},
	} {
		for _, event := range events {
			f.Add(number(api), []byte(event), []byte(`"abort"`), []byte(`"id"`), []byte("1"))
		}
	}
	f.Fuzz(func(t *testing.T, n uint8, first, text, str, number []byte) {
		api := APIs[int(n)%len(APIs)]
		var ts templates
		e := decodeEvent(api, "", first)
		ts.learn(nil, first, &e)
		if ts.list[0] == nil {
			return
		}
		var second []byte
		from := 0
		for _, h := range ts.list[0].holes {
			second = slices.Concat(second, first[from:h.start], [][]byte{textHole: text, stringHole: str, idHole: str, numberHole: number, countHole: number}[h.kind])
			from = h.end
		}
		second = append(second, first[from:]...)
		if found, quoted := ts.match(nil, second); found != nil {
			got := found.event
			if quoted != nil {
				got.tokens = pieces{{got.tokens[0].channel, string(unquote(quoted, new([]byte)))}}
			}
			want := decodeEvent(api, "", second)
			if found.hasCounts { // the parser decodes those later
				got.counts = want.counts
			}
			require.Equal(t, want, got, "%s", second)
		}
	})
}

// TestStringLen tries every byte at every place in a word, alone and after a backslash.
func TestStringLen(t *testing.T) {
	for _, before := range []string{"", `\`, `\u00a`, "\x80", "!#]"} {
		for place := range 18 {
			for c := range 256 {
				s := slices.Concat([]byte(`"`), bytes.Repeat([]byte("x"), place), []byte(before), []byte{byte(c)}, []byte(`xxx"`))
				if got, want := stringLen(s) == len(s), json.Valid(s); got != want {
					require.Equal(t, want, got, "%q", s)
				}
			}
		}
	}
}
