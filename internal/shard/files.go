// Package shard lets the processes of one run meet in a shared directory, and pools what they leave there.
//
// The directory may be on NFS. So every file is written once, atomically, under a name that no other
// process uses, and is found by listing: nothing is locked, overwritten or looked up before it exists.
package shard

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/atomicfile"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Max is the most shards that a run may have: each reads the files of all the others.
const Max = 1000

const (
	fileKind   = "streamslo-shard"
	fileFormat = 1
)

// The files of a shard are named INDEX.NONCE.STEP, and are written in this order.
const (
	stepUnmerged = "json"   // a result that does not pass, for a summary to find until the merge removes it
	stepJoined   = "joined" // what it is about to run
	stepReady    = "ready"  // it has warmed up
	stepClock    = "clock"  // its clock when it saw that all were ready
	stepResult   = "result" // its requests
	stepLeft     = "left"   // how it ended

	// mergedFile closes a run's directory, so that the next run takes another.
	mergedFile = "merged"
)

var fileName = regexp.MustCompile(`^(\d{1,4})\.([a-z0-9]+)\.(joined|ready|clock|left)$`)

// Facts are what must be the same in all processes of a run, by the name that a user knows each by.
type Facts map[string]string

// Hidden is the value of a fact that is compared but not stored, as it may hold a secret.
func Hidden(value string) string { return fmt.Sprintf("#%.8x", sha256.Sum256([]byte(value))) }

// differ describes the first fact that is not as in other, or returns "".
func (f Facts) differ(other Facts) string {
	for _, name := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(f)), maps.Keys(other)))) {
		switch a, b := f[name], other[name]; {
		case a == b:
		case strings.HasPrefix(a, "#") || strings.HasPrefix(b, "#"):
			return "another " + name
		default:
			return fmt.Sprintf("another %s (%s, not %s)", name, cmp.Or(a, "none"), cmp.Or(b, "none"))
		}
	}
	return ""
}

// Terms are what a shard joins with.
type Terms struct {
	Shards int `json:"shards,omitempty"`
	// Facts are shared with the merge, and Limits only among the shards.
	Facts  Facts `json:"facts,omitempty"`
	Limits Facts `json:"limits,omitempty"`
	// Spent is what the process has already drawn on the environment's budget.
	Spent metrics.Spend `json:"spent,omitzero"`
}

// A record is the content of a step's file.
type record struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	// At is the writer's clock.
	At time.Time `json:"at"`
	Terms
	// Delay, in a clock file, is how long it took to write the one before.
	Delay time.Duration `json:"delay,omitempty"`

	// The rest is for a left file. Run names the set of shards that met, and Started is that of the result.
	Run     string    `json:"run,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Absent is why the shard left before the start.
	Absent string `json:"absent,omitempty"`
}

func write(path string, r record) error {
	r.Kind, r.Format = fileKind, fileFormat
	data, err := json.MarshalIndent(r, "", " ")
	if err == nil {
		err = atomicfile.Write(path, append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("%w: set PERFTEST_REPORT_DIR to a directory that every shard and the merge can write", err)
	}
	return nil
}

func read(path string) (*record, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w: let every shard and the merge read PERFTEST_REPORT_DIR", err)
	}
	var r record
	err = json.Unmarshal(data, &r) // a field of a newer type does not stop the others being read
	switch {
	case r.Kind == fileKind && r.Format > fileFormat:
		return nil, fmt.Errorf("%s has format %d, and this version reads format %d: upgrade streamslo, and use one binary for the shards and the merge", path, r.Format, fileFormat)
	case err != nil || r.Kind != fileKind || r.Format != fileFormat || r.Shards < 0 || r.Shards > Max:
		return nil, fmt.Errorf("%s is damaged: %s", path, startOver(filepath.Dir(path)))
	}
	return &r, nil
}

func startOver(dir string) string {
	return fmt.Sprintf("run all the shards again with a new PERFTEST_REPORT_DIR, or after deleting %s", dir)
}

// A Place is where the runs of one test meet: in its directories 1, 2 and so on, one for each merge.
type Place string

// PlaceOf is the place under dir for a test's nth repetition.
func PlaceOf(dir string, test metrics.Test, n int) Place {
	name := regexp.MustCompile(`[^A-Za-z0-9]+`).ReplaceAllString(test.Name, "-")
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", test.Package, test.Name, n))
	return Place(filepath.Join(dir, "shards", fmt.Sprintf("%.60s-%.6x", name, sum)))
}

func (p Place) run(n int) string { return filepath.Join(string(p), strconv.Itoa(n)) }

// current is the number of the run that follows the last to be merged.
func (p Place) current() (int, error) {
	entries, err := list(string(p))
	last := 0
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			last = max(last, n)
		}
	}
	if err != nil || last == 0 {
		return 1, err
	}
	entries, err = list(p.run(last))
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == mergedFile }) {
		last++
	}
	return last, err
}

func list(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: set PERFTEST_REPORT_DIR to a directory that every shard and the merge can read", err)
	}
	return entries, nil
}
