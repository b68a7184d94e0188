package perftest_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/internal/sim"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

func TestAMessageSaysWhatWasSeen(t *testing.T) {
	noRoute := perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		mock(steady)(t)
		return perftest.Serve(t, http.NotFoundHandler())
	})
	tooLong := mock(withFaults(steady, mockserver.Fault{Kind: mockserver.Status, Status: 400}), func(e *perftest.Endpoint) { e.MetricsURL = "/metrics" })
	for name, c := range map[string]struct {
		target   perftest.Target
		want     string
		wantNone []string
	}{
		"no such route":       {noRoute, "POST /v1/chat/completions: 404 page not found", []string{"dial"}},
		"a refused prompt":    {tooLong, "the message of the first failure says why", []string{"check the", "metrics"}},
		"a wrong key":         {mock(mockserver.Config{APIKey: "right"}), "check the key", []string{"URL"}},
		"tokens with no text": {behind(steady, withText("a"), dropping(10)), "tokens that came with no text", []string{"bundle", "ignore_eos"}},
	} {
		r, seen := try(t, c.target, oneRequest(30))
		said := seen.String() + fmt.Sprint(r.Warnings)
		assert.Contains(t, said, c.want, name)
		for _, wrong := range c.wantNone {
			assert.NotContains(t, said, wrong, name)
		}
	}
}

func TestTheRemedyForAStageThatTakesNoTimeWorks(t *testing.T) {
	refuses := mock(withFaults(steady, mockserver.Fault{Kind: mockserver.Status, Status: 503}))
	stages := perftest.Stages(perftest.Stage{Duration: 10 * time.Second, Load: perftest.Users(1)})
	r, _ := try(t, refuses, scenario(stages, 0, 1), anyErrors)
	assert.Contains(t, r.Incomplete, "give the load a think time")
	assert.NotContains(t, r.Incomplete, "Scenario.Requests")
	perftest.Run(t, refuses, scenario(stages.Think(time.Second), 0, 1), anyErrors)
}

func TestASimulationWaitsForALockWhoseHolderIsWorking(t *testing.T) {
	sim.Of(t).Patience = 100 * ms
	var once sync.Once
	begun := make(chan struct{})
	go once.Do(func() {
		close(begun)
		time.Sleep(400 * ms)
	})
	<-begun
	perftest.Run(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		once.Do(func() {})
		return mock(steady)(t)
	}), oneRequest(1))
}
