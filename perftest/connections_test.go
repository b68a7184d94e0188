package perftest_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestTLSAndHTTP2(t *testing.T) {
	for _, version := range []int{1, 2} {
		for _, cold := range []bool{false, true} {
			var tp tap
			server := httptest.NewUnstartedServer(tp.before(mockserver.New(mockserver.Config{})))
			server.EnableHTTP2 = version == 2
			server.StartTLS()
			s := scenario(perftest.Users(1), 5, 3)
			if cold {
				s.Load = s.Load.ColdConnections()
			}
			r := perftest.Run(t, perftest.Endpoint{URL: server.URL, Client: server.Client()}, s)
			server.Close()

			name := fmt.Sprint("HTTP/", version, " cold ", cold)
			for _, seen := range tp.requests {
				assert.Equal(t, version, seen.ProtoMajor, name)
			}
			first := r.Requests[0]
			assert.Equal(t, cold, first.TCP > 0, name)
			assert.Equal(t, cold, first.TLS > 0, name)
			assert.GreaterOrEqual(t, first.Connect, first.TCP+first.TLS, name)
		}
	}
}

func TestNothingOutlivesARun(t *testing.T) {
	var opened, closed, arrived atomic.Int64
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	model := mockserver.New(withFaults(mockserver.Config{}, mockserver.Fault{Kind: mockserver.Hang}))
	server := httptest.NewUnstartedServer(onPost(func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == 8 {
			cancel()
		}
		model.ServeHTTP(w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			opened.Add(1)
		case http.StateClosed:
			closed.Add(1)
		}
	}
	server.Start()
	defer server.Close()

	r, err := perftest.Measure(ctx, perftest.Endpoint{URL: server.URL}, scenario(perftest.Users(8), 100, 5))
	require.ErrorIs(t, err, context.Canceled)
	require.Len(t, r.Requests, 8)
	assert.Equal(t, metrics.FailureInterrupted, r.Requests[0].Failure.Kind)
	assert.Equal(t, metrics.Inconclusive, anyErrors.Check(r).Status)
	assert.Eventually(t, func() bool {
		buf := make([]byte, 8<<20)
		for stack := range strings.SplitSeq(string(buf[:runtime.Stack(buf, true)]), "\n\n") {
			if !strings.Contains(stack, "synctest bubble") && (strings.Contains(stack, "internal/load") || strings.Contains(stack, "persistConn")) {
				return false
			}
		}
		return opened.Load() == closed.Load()
	}, 30*time.Second, 10*ms)
}

// closesLate advertises keep-alive, and closes the connection once the next request is on it.
func closesLate(header string, served *atomic.Int64) http.Handler {
	return onPost(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		served.Add(1)
		conn, buf, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		body := tokenEvent + endEvents
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n%sKeep-Alive: timeout=5\r\nContent-Length: %d\r\n\r\n%s", header, len(body), body)
		_, _ = buf.ReadByte()
	})
}

func TestAServerThatClosesAfterEveryReplyLosesNoRequest(t *testing.T) {
	for _, header := range []string{"", "Server: llama.cpp\r\n"} {
		var served atomic.Int64
		r := perftest.Run(t, perftest.Endpoint{URL: listen(t, closesLate(header, &served))}, scenario(perftest.Users(4), 48, 1))
		resent := 0
		for _, q := range r.Requests {
			if q.Resent {
				resent++
			}
		}
		assert.EqualValues(t, 48, served.Load())
		assert.LessOrEqual(t, resent, 4, "reuse ends at the first dead connection")
		assert.Equal(t, 48+resent, r.Spend.Requests)
	}
}

// drops closes the connection on the chosen requests, with no reply.
func drops(chosen ...int64) http.Handler {
	var n atomic.Int64
	return onPost(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if slices.Contains(chosen, n.Add(1)-1) {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, tokenEvent+endEvents)
	})
}

func TestOnlyTheFirstDeadConnectionIsRedialled(t *testing.T) {
	outcome := func(q *metrics.Request) string { return fmt.Sprint(q.Resent, q.Failure != nil) }
	const ok, resent, failed = "false false", "true false", "false true"
	s := scenario(perftest.Users(1), 4, 1)

	r := perftest.Run(t, perftest.Endpoint{URL: listen(t, drops(1, 3)), Model: "m"}, s, anyErrors)
	assert.Equal(t, []string{ok, resent, failed, ok}, each(r, outcome))
	assert.Equal(t, 5, r.Spend.Requests)

	r = perftest.Run(t, perftest.Endpoint{URL: listen(t, drops(0))}, s, anyErrors)
	assert.Equal(t, []string{failed, ok, ok, ok}, each(r, outcome), "a new connection is not redialled")

	r = perftest.Run(t, perftest.Serve(t, drops(1)), s, anyErrors)
	assert.Equal(t, []string{ok, failed, ok, ok}, each(r, outcome), "nor is a served handler that panics")
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	r := perftest.Run(t, simulate(http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect)), oneRequest(1), anyErrors)
	assert.Equal(t, http.StatusTemporaryRedirect, r.Requests[0].Failure.Status)
}

func TestRunningOutOfDescriptorsIsTheGeneratorsFault(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.EADDRNOTAVAIL} {
		client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}, Err: os.NewSyscallError("socket", errno)}
		}}}
		r, seen := try(t, perftest.Endpoint{URL: "http://127.0.0.1:1", Client: client}, scenario(perftest.Users(1), 5, 1), anyErrors)
		assert.True(t, seen.failed)
		assert.Contains(t, r.Incomplete, "the generator, not the server, ran out of file descriptors or ports")
	}
}
