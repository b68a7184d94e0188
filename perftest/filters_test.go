package perftest_test

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// A filter is a gateway's treatment of one reply. It returns what takes each event, and then "" at the end.
type filter func(out func(string)) func(event string)

type filteredWriter struct {
	http.ResponseWriter
	pending []byte
	next    func(string)
}

func (w *filteredWriter) Write(p []byte) (int, error) {
	if !strings.HasPrefix(w.Header().Get("Content-Type"), "text/event-stream") {
		return w.ResponseWriter.Write(p)
	}
	w.pending = append(w.pending, p...)
	for i := 0; i >= 0; {
		i = bytes.Index(w.pending, []byte("\n\n"))
		if i >= 0 {
			w.next(string(w.pending[:i+2]))
			w.pending = w.pending[i+2:]
		}
	}
	return len(p), nil
}

func (w *filteredWriter) Flush() {}

// filtered puts h behind filters, of which the first is the nearest to h.
func filtered(h http.Handler, filters ...filter) http.Handler {
	for _, f := range filters {
		inner := h
		h = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next := f(func(text string) {
				if text != "" {
					send(w, text)
				}
			})
			inner.ServeHTTP(&filteredWriter{ResponseWriter: w, next: next}, r)
			next("")
		})
	}
	return h
}

func behind(c mockserver.Config, filters ...filter) perftest.Simulated {
	return func(t testing.TB) perftest.Endpoint {
		return perftest.Serve(t, filtered(mockserver.New(c), filters...))
	}
}

// holding keeps events back until release says so, or the reply ends.
func holding(release func(events, bytes int) bool) filter {
	return func(out func(string)) func(string) {
		var held strings.Builder
		events := 0
		return func(event string) {
			held.WriteString(event)
			events++
			if event == "" || release(events, held.Len()) {
				out(held.String())
				held.Reset()
			}
		}
	}
}

var holdAll = holding(func(int, int) bool { return false })

func buffer(size int) filter { return holding(func(_, bytes int) bool { return bytes >= size }) }

func holdFirst(n int) filter { return holding(func(events, _ int) bool { return events >= n }) }

// rewriting replaces each event, given how many token events have come, itself included.
func rewriting(change func(tokens int, event string) string) filter {
	return func(out func(string)) func(string) {
		tokens := 0
		return func(event string) {
			if isToken(event) {
				tokens++
			}
			out(change(tokens, event))
		}
	}
}

var (
	content     = regexp.MustCompile(`"content":"[^"]+"`)
	outputCount = regexp.MustCompile(`"completion_tokens":\d+,"total_tokens":\d+`)
)

func isToken(event string) bool { return content.MatchString(event) }

func withText(text string) filter {
	return rewriting(func(_ int, event string) string { return content.ReplaceAllString(event, `"content":"`+text+`"`) })
}

// claiming makes the usage count this many output tokens.
func claiming(n int) filter {
	return rewriting(func(_ int, event string) string {
		return outputCount.ReplaceAllString(event, fmt.Sprint(`"completion_tokens":`, n))
	})
}

func delay(afterTokens int, d time.Duration) filter {
	return rewriting(func(tokens int, event string) string {
		if tokens == afterTokens+1 && isToken(event) {
			time.Sleep(d)
		}
		return event
	})
}

// cutAfter sends nothing more after n tokens.
func cutAfter(n int) filter {
	return rewriting(func(tokens int, event string) string {
		if tokens > n {
			return ""
		}
		return event
	})
}

// endAfter ends the reply after n tokens, as if it were whole.
func endAfter(n int) filter {
	return rewriting(func(tokens int, event string) string {
		switch {
		case tokens < n:
			return event
		case tokens == n && isToken(event):
			return event + fmt.Sprintf(`data: {"choices":[],"usage":{"prompt_tokens":20,"completion_tokens":%d}}`, n) + "\n\n" + endEvents
		}
		return ""
	})
}

// dropping passes on only one token event in every n.
func dropping(n int) filter {
	return rewriting(func(tokens int, event string) string {
		if isToken(event) && tokens%n != 0 {
			return ""
		}
		return event
	})
}
