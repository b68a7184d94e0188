package mockserver

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

type discardWriter struct{}

func (discardWriter) Header() http.Header         { return http.Header{} }
func (discardWriter) WriteHeader(int)             {}
func (discardWriter) Write(b []byte) (int, error) { return len(b), nil }
func (discardWriter) Flush()                      {}

func serveAndDiscard(s *Server, path, body string) {
	s.ServeHTTP(discardWriter{}, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
}

func TestATokenAllocatesNothing(t *testing.T) {
	for _, path := range apiPaths {
		simulate(t, Config{TPOT: ms, Jitter: 0.1, Slots: 1, ReplyTokens: 2000}, func(t *testing.T, r *rig) {
			allocs := testing.AllocsPerRun(1, func() { serveAndDiscard(r.Server, path, chatBody("a", 2000)) })
			assert.Less(t, allocs, 400.0, "%s, for 2,000 tokens", path)
		})
	}
}

func BenchmarkLongPrompt(b *testing.B) {
	const n = 2000
	s, body := New(Config{CacheTokens: 1 << 20}), chatBody(words("river", n), 1)
	for b.Loop() {
		serveAndDiscard(s, chatPath, body)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/word")
}
