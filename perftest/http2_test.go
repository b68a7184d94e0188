package perftest_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func overHTTP2(t *testing.T, server *httptest.Server) perftest.Endpoint {
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return perftest.Endpoint{URL: server.URL, Model: "m", Client: server.Client()}
}

func TestAStreamResetIsOneFailureAndKeepsTheConnection(t *testing.T) {
	var tp tap
	r := perftest.Run(t, overHTTP2(t, httptest.NewUnstartedServer(tp.before(drops(1)))), scenario(perftest.Users(1), 4, 1), anyErrors)
	assert.Equal(t, []bool{false, true, false, false}, each(r, func(q *metrics.Request) bool { return q.Failure != nil || q.Resent }))
	assert.NotNil(t, r.Requests[1].Failure)
	for _, seen := range tp.requests {
		assert.Equal(t, tp.requests[0].RemoteAddr, seen.RemoteAddr)
	}
}

// refusesStreams speaks just enough HTTP/2 to turn its first n POSTs away with REFUSED_STREAM, which net/http's server cannot be told to do.
func refusesStreams(n int) *httptest.Server {
	const data, headers, reset, settings, endStream, endHeaders = 0, 1, 3, 4, 1, 4
	const refusedStream, status200, status404 = "\x00\x00\x00\x07", "\x88", "\x8d"
	server := httptest.NewUnstartedServer(nil)
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		head := make([]byte, 9)
		write := func(kind, flags byte, payload string) { // on the stream of the frame last read
			_, _ = fmt.Fprintf(conn, "%s%s%s", []byte{0, byte(len(payload) >> 8), byte(len(payload)), kind, flags}, head[5:], payload)
		}
		_, _ = io.CopyN(io.Discard, conn, int64(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")))
		write(settings, 0, "")
		for {
			if _, err := io.ReadFull(conn, head); err != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, conn, int64(head[1])<<8|int64(head[2]))
			switch kind := head[3]; {
			case kind > headers || head[4]&endStream == 0:
			case kind == headers:
				write(headers, endHeaders|endStream, status404)
			case n > 0:
				n--
				write(reset, 0, refusedStream)
			default:
				write(headers, endHeaders, status200)
				write(data, endStream, tokenEvent+endEvents)
			}
		}
	}}
	return server
}

func TestRefusedStreamsAreCounted(t *testing.T) {
	t.Parallel()
	r := perftest.Run(t, overHTTP2(t, refusesStreams(2)), scenario(perftest.Users(1), 2, 1))
	assert.Equal(t, []bool{true, false}, each(r, func(q *metrics.Request) bool { return q.Resent }))
	assert.Equal(t, 4, r.Spend.Requests)
	assert.Contains(t, fmt.Sprint(r.Warnings), "1 of 2 requests were sent again because the server refused their HTTP/2 streams")

	e := overHTTP2(t, refusesStreams(1))
	e.Budget.Requests = 1
	r, _ = try(t, e, oneRequest(1))
	assert.Equal(t, []any{metrics.IncompleteBudget, 1}, []any{r.IncompleteReason, r.Spend.Requests})
}
