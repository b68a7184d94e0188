package shard

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Place is where the runs of one test meet: in its directories 1, 2 and so on, one for each merge.
type Place string

// PlaceOf is the place under dir for a test's nth repetition.
func PlaceOf(dir string, test metrics.Test, n int) Place {
	name := regexp.MustCompile(`[^A-Za-z0-9]+`).ReplaceAllString(test.Name, "-")
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", test.Package, test.Name, n))
	return Place(filepath.Join(dir, "shards", fmt.Sprintf("%.60s-%.6x", name, sum)))
}

// repetitions counts each test's sharded runs, which -count repeats, and holds the context of the last.
var repetitions = struct {
	sync.Mutex
	n    map[string]int
	last map[string]context.Context
}{n: map[string]int{}, last: map[string]context.Context{}}

// NextPlace is the place under dir for the repetition of test that has the context testCtx.
func NextPlace(testCtx context.Context, dir string, test metrics.Test) (Place, error) {
	repetitions.Lock()
	defer repetitions.Unlock()
	key := test.Package + " " + test.Name
	if repetitions.last[key] == testCtx {
		return "", errors.New("a shard ends its test at the first Run, so it never made this one: give each Run a test or subtest of its own")
	}
	repetitions.last[key] = testCtx
	repetitions.n[key]++
	return PlaceOf(dir, test, repetitions.n[key]), nil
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
