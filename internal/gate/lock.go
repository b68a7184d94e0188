package gate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/streamslo/streamslo/internal/client"
)

// liveHosts lists the addresses of the live endpoints, sorted so that two comparisons cannot deadlock on their locks.
func liveHosts(targets []Target) (hosts []string) {
	for _, t := range targets {
		if t.Endpoint == nil {
			continue
		}
		reached := []Endpoint{*t.Endpoint}
		for _, u := range t.Endpoint.upstreams() {
			reached = append(reached, u.Meter.conn.endpoint)
		}
		for _, e := range reached {
			if u, err := e.ParseURL(); err == nil && e.live() && (e.ServedRuns == nil || e.Live) {
				hosts = append(hosts, strings.Replace(strings.ToLower(client.HostPort(u)), "localhost:", "127.0.0.1:", 1))
			}
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// lockHosts keeps other tests on this machine off the hosts: go test runs packages side by side,
// and their load would land in each other's figures. Holders of a shared lock do not exclude each other.
func lockHosts(ctx context.Context, hosts []string, shared bool) (unlock func(), err error) {
	var held []*flock.Flock
	unlock = func() {
		for _, lock := range held {
			_ = lock.Close()
		}
	}
	for _, host := range hosts {
		lock := flock.New(filepath.Join(os.TempDir(), fmt.Sprintf("streamslo-%d-%.8x.lock", os.Getuid(), sha256.Sum256([]byte(host)))))
		try := lock.TryLockContext
		if shared {
			try = lock.TryRLockContext
		}
		if _, err := try(ctx, 50*time.Millisecond); err != nil {
			unlock()
			if ctx.Err() != nil {
				return nil, fmt.Errorf("still waiting for another test to finish with %s: %w", host, context.Cause(ctx))
			}
			return nil, fmt.Errorf("cannot lock the endpoint against other tests (%w): set TMPDIR to a writable directory", err)
		}
		held = append(held, lock)
	}
	return unlock, nil
}
