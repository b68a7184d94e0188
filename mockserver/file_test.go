package mockserver

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const samplePath = "testdata/config-v1.json"

var sample = Config{
	TTFT: 200 * ms, TPOT: 20 * ms, Slots: 4, Seed: math.MaxUint64,
	TPOTPerReply: 1500 * time.Microsecond, PrefillPerToken: 80 * time.Microsecond, PrefillChunk: 512, CacheTokens: 8192,
	MaxQueue: NoQueue, BusyStatus: 503, RetryAfter: 2 * time.Second, ColdStart: 90 * time.Second, NetworkDelay: 40 * ms, Jitter: 0.25,
	ReplyTokens: 300, ReplySpread: 0.5, TokensPerEvent: 2, ReasoningTokens: 50, HideReasoning: true, ToolCallShare: 0.1,
	Faults: []Fault{
		{Kind: Stall, Requests: []int{0, 7}, AfterTokens: 150, Duration: 500 * ms, KeepAlive: 100 * ms},
		{Kind: Status, Share: 0.05, Prompt: "café", Status: 429},
	},
	Model: "tiny", LogSize: 100,
}

func readText(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestVersion1File(t *testing.T) {
	got, err := LoadConfig(samplePath)
	require.NoError(t, err)
	assert.Equal(t, sample, got)

	path := filepath.Join(t.TempDir(), "new", "mock.json")
	got.APIKey = "secret"
	require.NoError(t, got.Save(path))
	assert.Equal(t, readText(t, samplePath), readText(t, path))

	require.ErrorContains(t, Config{Slots: -1}.Save(path), "Slots")
	assert.Equal(t, readText(t, samplePath), readText(t, path), "a refused Save leaves the file alone")
}

func TestLoadReadsFilesAsEditorsSaveThem(t *testing.T) {
	text := readText(t, samplePath)
	wide := func(order binary.ByteOrder) string {
		data, err := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+text)))
		require.NoError(t, err)
		return string(data)
	}
	for name, variant := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16LE":     wide(binary.LittleEndian),
		"UTF-16BE":     wide(binary.BigEndian),
		"snake case":   strings.NewReplacer("MaxQueue", "max_queue", "Version", "version").Replace(text),
		"4.0":          strings.Replace(text, `"Slots": 4`, `"Slots": 4.0`, 1),
	} {
		got, err := decodeConfig(strings.NewReader(variant))
		require.NoError(t, err, name)
		assert.Equal(t, sample, got, name)
	}
}

func TestLoadRefusesBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		``:                                             "line 1 is not JSON",
		"{\n\"Version\":1,\n}":                         "line 3 is not JSON",
		`{"Version":1}{}`:                              "not JSON",
		`[]`:                                           "not a JSON object",
		"{\"Model\":\"caf\xe9\"}":                      "save it as UTF-8",
		`{"TTFT":"1s"}`:                                `add "Version": 1`,
		`{"Novel":1,"Version":2}`:                      "version 2 is newer than the 1 that this streamslo reads: upgrade",
		`{"Version":1,"TFFT":"1s"}`:                    `unknown field "TFFT": use one of TTFT, TPOT`,
		`{"Version":1,"TTFT":200}`:                     `TTFT is 200: use a duration such as "200ms"`,
		`{"Version":1,"TTFT":"-1s"}`:                   "TTFT is -1s",
		`{"Version":1,"Slots":1.5}`:                    "Slots is 1.5: use a whole number",
		`{"Version":1,"Slots":1,"slots":2}`:            `"slots" twice`,
		`{"Version":1,"APIKey":"secret"}`:              "APIKey does not belong in a file",
		`{"Version":1,"Faults":{}}`:                    "use a list of faults",
		`{"Version":1,"Faults":[1]}`:                   "Faults[0] is not a JSON object",
		`{"Version":1,"Faults":[{"After":1}]}`:         `unknown field "Faults[0].After"`,
		`{"Version":1,"Faults":[{"Kind":"x"}]}`:        `Faults[0].Kind is "x"`,
		`{"Version":1,"Script":[]}`:                    "under Replies",
		`{"Version":1,"Replies":[{"Prompt":"a"}]}`:     "Replies[0].Text is empty",
		`{"Version":1,"Replies":[{"ToolCalls":[{}]}]}`: "Replies[0].ToolCalls[0].Name is empty",
		`{"Version":1,"Replies":[{"ToolCalls":[{"Name":"f","Arguments":"x"}]}]}`: "Arguments is not a JSON object",
		strings.Repeat(" ", maxFileBytes+1):                                      "over 1 MiB",
	} {
		_, err := decodeConfig(strings.NewReader(text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestValidateNamesTheField(t *testing.T) {
	require.NoError(t, Config{}.Validate())
	fault := func(f Fault) Config { return Config{Faults: []Fault{{Kind: Cut}, f}} }
	for want, c := range map[string]Config{
		"TTFT is -1ms":                    {TTFT: -ms},
		"Jitter is NaN":                   {Jitter: math.NaN()},
		"ToolCallShare is 50":             {ToolCallShare: 50},
		"MaxQueue is -2":                  {Slots: 1, MaxQueue: -2},
		"set Slots too":                   {MaxQueue: 1},
		"BusyStatus is 500":               {BusyStatus: 500},
		`Faults[1].Kind is ""`:            fault(Fault{}),
		"TokensPerMinute is -1":           {TokensPerMinute: -1},
		"Faults[1].From is -1ms":          fault(Fault{Kind: Cut, From: -ms}),
		"Faults[1].Until is 1ms":          fault(Fault{Kind: Cut, From: ms, Until: ms}),
		"Faults[1].Duration is 0":         fault(Fault{Kind: Stall}),
		"Faults[1].Status is 200":         fault(Fault{Kind: Status, Status: 200}),
		"Faults[1].Share is 5":            fault(Fault{Kind: Cut, Share: 5}),
		"Faults[1].Requests holds -1":     fault(Fault{Kind: Cut, Requests: []int{1, -1}}),
		"Faults[1].Requests is empty":     fault(Fault{Kind: Cut, Requests: []int{}}),
		"Faults[1].AfterTokens is -1":     fault(Fault{Kind: Cut, AfterTokens: -1}),
		"Duration means nothing to a cut": fault(Fault{Kind: Cut, Duration: ms}),
	} {
		require.ErrorContains(t, c.Validate(), want)
		assert.PanicsWithError(t, c.Validate().Error(), func() { New(c) })
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(readText(f, samplePath))
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := decodeConfig(strings.NewReader(text)); err == nil {
			require.NoError(t, c.Validate())
		}
	})
}
