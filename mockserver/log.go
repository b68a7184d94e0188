package mockserver

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamslo/streamslo/mockserver/internal/wire"
)

// An Entry is what the server saw of one request for a reply. It holds no headers, and so no keys.
type Entry struct {
	// Path is the URL's path, without the query.
	Path   string
	Model  string
	Stream bool
	// MaxTokens is the length limit under any of its names, or 0 if there was none.
	MaxTokens int
	// Prompt is the first 256 bytes of the prompt's text, system prompt included, with a newline between parts.
	Prompt string
	// Tools is the number of tools offered.
	Tools int

	Arrived time.Time
	// Started is when the request got a slot on a loaded model. It is zero if it has not.
	Started time.Time
	// Ended is zero while the request is in flight.
	Ended time.Time
	// Cancelled reports that the client left before the reply's end.
	Cancelled bool
	// Status is the HTTP status that was sent, or 0 if none was.
	Status int
	// Faults lists the kinds of the faults that chose the request.
	Faults []FaultKind

	InputTokens int
	// CachedTokens is the part of InputTokens that the prefix cache held.
	CachedTokens int
	// OutputTokens counts the tokens sent so far, and those generated for a reply that is not streamed.
	OutputTokens int
}

const loggedBytes = 256

// excerpt copies the start of a text, so that the log does not keep the rest alive.
func excerpt(parts ...string) string {
	var b strings.Builder
	for i, part := range parts {
		if i > 0 && b.Len() < loggedBytes {
			b.WriteByte('\n')
		}
		b.WriteString(part[:min(len(part), loggedBytes-b.Len())])
	}
	return strings.ToValidUTF8(b.String(), "")
}

type entry struct {
	Entry // guarded by the journal's lock; only the request's handler writes it
	identity
	tokens atomic.Int64
}

// A journal is the server's memory of its requests. Every part of it is bounded.
type journal struct {
	mu     sync.Mutex
	size   int
	ring   []*entry
	oldest int
	seen   seenHashes
	stats  stats
}

// Log returns the most recent requests in order of arrival, those in flight included.
// A reply's entry is complete before its last bytes are sent. A cancellation has to travel
// to the server first: in a bubble, call synctest.Wait before looking for it.
func (s *Server) Log() []Entry {
	j := &s.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	records := slices.Concat(j.ring[j.oldest:], j.ring[:j.oldest])
	// Requests that took no time may have followed one another within an instant, so they keep their order.
	rank := func(r *entry) identity {
		if r.Ended.Equal(r.Arrived) {
			return identity{}
		}
		return r.identity
	}
	slices.SortStableFunc(records, func(a, b *entry) int {
		return cmp.Or(a.Arrived.Compare(b.Arrived), rank(a).compare(rank(b)))
	})
	entries := make([]Entry, len(records))
	for i, r := range records {
		entries[i] = r.Entry
		entries[i].Faults = slices.Clone(r.Faults)
		entries[i].OutputTokens = int(r.tokens.Load())
	}
	return entries
}

// hashAsked is the same on every machine. Stored baselines depend on its exact output.
func hashAsked(req *wire.Request) uint64 {
	h := sha256.New()
	var buf [512]byte // so that a long prompt is not copied whole
	for _, part := range req.Prompt {
		if part == "" {
			continue // one encoder's "" is another's null
		}
		for part != "" {
			n := copy(buf[:], part)
			h.Write(buf[:n])
			part = part[n:]
		}
		h.Write(append(buf[:0], '\n'))
	}
	h.Write(binary.LittleEndian.AppendUint64(buf[:0], uint64(req.Limit)))
	return binary.LittleEndian.Uint64(h.Sum(buf[:0]))
}

func (j *journal) identify(req *wire.Request, at time.Time) identity {
	hash := hashAsked(req)
	j.mu.Lock()
	defer j.mu.Unlock()
	return identity{hash, j.seen.count(hash, at)}
}

func (j *journal) open(r *entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stats.waiting++
	if len(j.ring) < j.size {
		j.ring = append(j.ring, r)
		return
	}
	j.ring[j.oldest] = r
	j.oldest = (j.oldest + 1) % j.size
}

func (j *journal) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
}

// seenHashes counts recent requests in two generations, and forgets the older when the newer is full.
type seenHashes struct {
	newer, older map[uint64]uint64
	last         time.Time
}

const seenGeneration = 1 << 15

// count returns how often the hash was seen before.
func (s *seenHashes) count(hash uint64, at time.Time) uint64 {
	// Turning over between instants keeps the counts free of the order within one.
	if n := len(s.newer); n == 0 || n >= seenGeneration && !at.Equal(s.last) || n >= 4*seenGeneration {
		s.newer, s.older = map[uint64]uint64{}, s.newer
	}
	s.last = at
	n := max(s.newer[hash], s.older[hash])
	s.newer[hash] = n + 1
	return n
}
