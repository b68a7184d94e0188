package testnet

import (
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Scope holds values that tests have set for themselves and their subtests. The zero Scope is empty.
type Scope[T any] struct {
	mu      sync.Mutex
	entries []*entry[T]
}

type entry[T any] struct {
	test  string
	value T
}

// Add sets a value until t ends.
func (s *Scope[T]) Add(t testing.TB, value T) {
	e := &entry[T]{t.Name(), value}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = append(s.entries, e)
	t.Cleanup(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.entries = slices.DeleteFunc(s.entries, func(other *entry[T]) bool { return other == e })
	})
}

// Values returns those that t or a test above it has set, the oldest first.
func (s *Scope[T]) Values(t testing.TB) (values []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if strings.HasPrefix(t.Name()+"/", e.test+"/") {
			values = append(values, e.value)
		}
	}
	return values
}
