package shard

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/streamslo/streamslo/internal/text"
)

// A member is one process that has come as a shard.
type member struct {
	index int
	nonce string
	steps map[string]*record
}

// A roster is what has been seen in a run's directory.
type roster struct {
	dir     string
	members map[int]*member
}

func (ro *roster) path(m *member, step string) string {
	return filepath.Join(ro.dir, fmt.Sprintf("%d.%s.%s", m.index, m.nonce, step))
}

// refresh reads the files that are new.
func (ro *roster) refresh() error {
	entries, err := list(ro.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		parts := fileName.FindStringSubmatch(entry.Name())
		if parts == nil {
			continue
		}
		index, _ := strconv.Atoi(parts[1])
		m := ro.members[index]
		if m == nil {
			m = &member{index, parts[2], map[string]*record{}}
			ro.members[index] = m
		}
		if m.nonce != parts[2] {
			return fmt.Errorf("shard %d has come twice, so two processes have that PERFTEST_SHARD or an earlier run here was never merged: "+
				"give each its own number, and %s", index, startOver(ro.dir))
		}
		if m.steps[parts[3]] == nil {
			if m.steps[parts[3]], err = read(filepath.Join(ro.dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// check reports a shard that joined on other terms, or gave up before the start.
// The facts that are wanted are those of who, and the rest of the terms those of shard peer.
func (ro *roster) check(want Terms, who string, peer int) error {
	var first *member // to give up: the others may have only followed it
	for _, index := range slices.Sorted(maps.Keys(ro.members)) {
		m := ro.members[index]
		if left := m.steps[stepLeft]; left != nil && left.Absent != "" && (first == nil || left.At.Before(first.steps[stepLeft].At)) {
			first = m
		}
		got := m.steps[stepJoined]
		if got == nil || got.Facts == nil { // with no facts it was refused, and says why as it leaves
			continue
		}
		other, than := got.Limits.differ(want.Limits), fmt.Sprint("shard ", peer)
		if got.Shards != want.Shards || index >= want.Shards {
			other = fmt.Sprintf("another number of shards (%d, not %d)", got.Shards, want.Shards)
		} else if other == "" {
			other, than = got.Facts.differ(want.Facts), who
		}
		if other != "" {
			return fmt.Errorf("shard %d has %s than %s: give them all the same test binary, files and PERFTEST variables; if that changes a shard, %s",
				index, other, than, startOver(ro.dir))
		}
	}
	if first != nil {
		return fmt.Errorf("shard %d left before the start (%s): mend that, and %s", first.index, text.Cut(first.steps[stepLeft].Absent, 600), startOver(ro.dir))
	}
	return nil
}

// lacking names those of n shards that have not taken a step, or returns "".
func (ro *roster) lacking(n int, step string) string {
	var all []string
	for i := range n {
		if m := ro.members[i]; m == nil || m.steps[step] == nil {
			all = append(all, strconv.Itoa(i))
		}
	}
	switch len(all) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("shard %s of %d", all[0], n)
	}
	return fmt.Sprintf("shards %s of %d", text.Cut(strings.Join(all, ", "), 200), n)
}

// digest is the same for all who see the same n processes, and for no others.
func (ro *roster) digest(n int) [sha256.Size]byte {
	var nonces []byte
	for i := range n {
		nonces = fmt.Appendln(nonces, ro.members[i].nonce)
	}
	return sha256.Sum256(nonces)
}

func (ro *roster) name(n int) string { return fmt.Sprintf("%.8x", ro.digest(n)) }
