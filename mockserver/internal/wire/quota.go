package wire

import (
	"net/http"
	"strconv"
	"time"
)

// A Quota is the state of one rate limit at some instant.
type Quota struct {
	Unit             string // "requests" or "tokens"
	Limit, Remaining int
	At               time.Time
	Reset            time.Duration // from At until the whole limit is available again
}

func (openAI) SetQuota(h http.Header, q Quota) {
	h.Set("X-Ratelimit-Limit-"+q.Unit, strconv.Itoa(q.Limit))
	h.Set("X-Ratelimit-Remaining-"+q.Unit, strconv.Itoa(q.Remaining))
	h.Set("X-Ratelimit-Reset-"+q.Unit, (q.Reset + time.Millisecond - 1).Truncate(time.Millisecond).String())
}

func (messages) SetQuota(h http.Header, q Quota) {
	prefix := "Anthropic-Ratelimit-" + q.Unit
	h.Set(prefix+"-Limit", strconv.Itoa(q.Limit))
	h.Set(prefix+"-Remaining", strconv.Itoa(q.Remaining))
	h.Set(prefix+"-Reset", q.At.Add(q.Reset+time.Second-1).UTC().Format(time.RFC3339)) // rounded up
}

// SetQuota sets nothing, because Gemini has no such headers.
func (gemini) SetQuota(http.Header, Quota) {}
