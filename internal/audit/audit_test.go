package audit

import (
	"fmt"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/sim"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A simulation keeps one core busy, and waking a second only costs time that other packages' tests could use.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	m.Run()
}

type questions struct{}

func (questions) Next(d perftest.Draw) (perftest.Request, error) {
	return perftest.Request{Chat: openai.ChatCompletionRequest{Messages: []openai.ChatCompletionMessage{{Role: "user", Content: fmt.Sprint("question ", d.Index)}}}}, nil
}

func auditorOf(service func(testing.TB, perftest.Endpoint) perftest.Endpoint) *auditor {
	return &auditor{Config: Config{
		Service: service, Workload: questions{}, MaxDelay: 100 * time.Millisecond, Cancel: time.Second, Recovery: 2 * time.Minute, Hang: time.Minute, Users: 12, CallFactor: 4,
	}}
}

// findings makes every check, and returns those that did not pass, with their messages.
func findings(t *testing.T, a *auditor) (names []string, messages string) {
	require.NoError(t, a.measureHealthy(t))
	for _, c := range checks {
		if f := a.make(t, c); f.status != metrics.Pass {
			messages += c.name + ": " + f.message(c, "") + "\n"
			if f.status == metrics.Inconclusive {
				c.name += "?"
			}
			names = append(names, c.name)
		}
	}
	return names, messages
}

func TestSoundServicesPass(t *testing.T) {
	for _, traits := range []string{
		"", "retrieval", "plans first", "title afterwards", "title meanwhile", "janitor", "breaker", "rewrites", "capitals", "heartbeat", "first question is slow",
		"cache", "hedges", "two parts", "health probe", "quotes its opening", "cites", "retrieval,plans first,title afterwards",
	} {
		t.Run(traits, func(t *testing.T) {
			t.Parallel()
			names, messages := findings(t, auditorOf(serviceWith(strings.Split(traits, ",")...)))
			assert.Empty(t, names, messages)
		})
	}
}

func TestEachBugFailsItsOwnCheck(t *testing.T) {
	for traits, want := range map[string]string{
		"no flush":                             "streaming",
		"flush every five":                     "streaming",
		"flush every five,rewrites":            "streaming",
		"slow filter":                          "streaming",
		"whole reply":                          "streaming",
		"background context":                   "cancellation",
		"EOF is the end":                       "cut-stream",
		"EOF is the end,retrieval,plans first": "cut-stream",
		"stream error ignored":                 "cut-stream hang",
		"apology":                              "upstream-error",
		"error ignored":                        "upstream-error",
		"retries a 400":                        "upstream-error",
		"nine tries":                           "retries",
		"retry from the start":                 "retries",
		"retry from the start,rewrites":        "retries",
		"own backoff":                          "retry-after",
		"eight slots":                          "concurrency",
		"mutex":                                "concurrency slow-reader",
		"one writer":                           "slow-reader",
		"one writer,first question is slow":    "slow-reader",
		"one writer,retrieval":                 "slow-reader",
		"one lock for writes,heartbeat":        "slow-reader",
		"default scanner":                      "framing",
		"a read is a line":                     "framing",
		"comments are data":                    "framing",
		"slot lost on error":                   "recovery",
		"stuck breaker":                        "recovery",
		"goroutine for each request":           "leaks",
		"transport for each call":              "leaks",
		"retry outlives the user":              "cancellation",
		"empty stream is fine":                 "cut-stream hang",
		"cache keeps a part":                   "cut-stream",
		"two parts,first part's cut ignored":   "cut-stream",
		"storm on 503":                         "retries",
		"shared buffer":                        "concurrency",
		"drops when full":                      "slow-reader",
		"drops the first":                      "framing",
		"drops the last":                       "framing",
		"drops every fifth":                    "framing",
		"stops early":                          "framing",
		"line breaks not escaped":              "framing",
		"trims":                                "framing",
		"doubles":                              "framing",
		"doubles the first":                    "framing",
		"doubles the last":                     "framing",
		"swaps two":                            "framing",
		"says it all again":                    "framing",
		"storm on a reset":                     "retries",
		"apology for a 503":                    "upstream-error",
		"apology for a timeout":                "hang",
		"timeout ignored":                      "hang",
		"slot lost on hang-up":                 "recovery",
		"slot lost on 500":                     "recovery",
		"goroutine for each 429":               "leaks",
		"header timeout only":                  "hang",
	} {
		t.Run(traits, func(t *testing.T) {
			if traits == "mutex" || strings.Contains(traits, "one lock") {
				sim.Of(t).Patience = 20 * time.Millisecond
			}
			names, messages := findings(t, auditorOf(serviceWith(strings.Split(traits, ",")...)))
			assert.Equal(t, want, strings.Join(names, " "), messages)
		})
	}
}

type oneQuestion struct{}

func (oneQuestion) Next(perftest.Draw) (perftest.Request, error) {
	return questions{}.Next(perftest.Draw{})
}

func TestUsersWhoAskTheSameMayGetTheSameText(t *testing.T) {
	a := auditorOf(serviceWith())
	a.Workload = oneQuestion{}
	a.Script = func(mockserver.Request) mockserver.Reply {
		return mockserver.Reply{Text: strings.Repeat("the same answer ", 5)}
	}
	names, messages := findings(t, a)
	assert.Empty(t, names, messages)
}

func TestACallThatIsStillOpenCanBeQuoted(t *testing.T) {
	var said transcript
	said.add([]byte("the whole of an answer"), 0)
	v := &exchange{text: said}
	assert.Len(t, v.quoted([]call{{open: true, text: said}, {finished: true}}), 1)
}

func TestAFaultThatWasNotReachedIsNoPass(t *testing.T) {
	built := 0
	cachesAcrossTrials := func(t testing.TB, model perftest.Endpoint) perftest.Endpoint {
		built++
		if built > 2 { // after the idle trial and the healthy one
			model = perftest.Serve(t, mockserver.New(mockserver.Config{}))
		}
		return serviceWith()(t, model)
	}
	names, _ := findings(t, auditorOf(cachesAcrossTrials))
	assert.Equal(t, "streaming? cancellation? cut-stream? upstream-error? retries? retry-after? concurrency? slow-reader? framing? recovery? leaks? hang?", strings.Join(names, " "))

	a := auditorOf(serviceWith())
	a.Script = func(mockserver.Request) mockserver.Reply { return mockserver.Reply{Text: "too short"} }
	names, _ = findings(t, a)
	assert.Equal(t, []string{"streaming?", "cancellation?", "framing?"}, names)
}

// The heartbeat waits for the slow user's own lock while the other user's retrieval needs the clock.
func TestALockOfOneUserIsNoFailure(t *testing.T) {
	sim.Of(t).Patience = 20 * time.Millisecond
	names, messages := findings(t, auditorOf(serviceWith("heartbeat", "retrieval", "plans first")))
	assert.Equal(t, []string{"slow-reader?"}, names)
	assert.Contains(t, messages, "even with no other user")
}

func TestAServiceMustWorkOnAHealthyModel(t *testing.T) {
	err := auditorOf(func(t testing.TB, _ perftest.Endpoint) perftest.Endpoint {
		return perftest.Serve(t, http.NotFoundHandler())
	}).measureHealthy(t)
	assert.ErrorContains(t, err, "sees a failure: status 404")
	err = auditorOf(func(t testing.TB, _ perftest.Endpoint) perftest.Endpoint {
		return perftest.Serve(t, mockserver.New(mockserver.Config{}))
	}).measureHealthy(t)
	assert.ErrorContains(t, err, "without asking the model")
}

func TestAFailureShowsTheModelBesideTheUser(t *testing.T) {
	a := auditorOf(serviceWith("EOF is the end"))
	require.NoError(t, a.measureHealthy(t))
	assert.Equal(t, `    time   the model                             the user
      0s                                         asks
      0s   call 1: arrives (chat)
   200ms   call 1: sends its first token
   200ms                                         gets 1 word
   700ms   call 1: breaks off, after 10 tokens
   700ms                                         sees a success, with 10 words`, a.make(t, checks[2]).exchange.timeline())
}
