package dataset

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxUnusedNames bounds the log of a file in which every record has new keys.
const maxUnusedNames = 200

// Notes counts whatever was not used as the file has it. The zero value is ready to use.
type Notes struct {
	reasons    map[string]int
	unused     map[string]int // by the field's label
	moreUnused int            // values of fields past maxUnusedNames
}

func (n *Notes) add(reason string) { n.addMany(reason, 1) }

func (n *Notes) addMany(reason string, count int) {
	if count == 0 {
		return
	}
	if n.reasons == nil {
		n.reasons = map[string]int{}
	}
	n.reasons[reason] += count
}

// addUnused counts the fields that hold a value and were not used.
func (n *Notes) addUnused(fs fields) {
	for i := range fs {
		n.addUnusedField(fs[i].label, &fs[i])
	}
}

func (n *Notes) addUnusedField(path string, f *field) {
	switch {
	case f.used:
	case f.children != nil:
		for i := range f.children {
			step := "[]"
			if !f.isArray() {
				step = "." + f.children[i].label
			}
			n.addUnusedField(path+step, &f.children[i])
		}
	case f.empty():
	case len(n.unused) == maxUnusedNames && n.unused[path] == 0:
		n.moreUnused++
	default:
		if n.unused == nil {
			n.unused = map[string]int{}
		}
		n.unused[path]++
	}
}

// String lists the notes in a fixed order, each after "; ".
func (n Notes) String() string {
	var b strings.Builder
	for _, reason := range slices.Sorted(maps.Keys(n.reasons)) {
		fmt.Fprintf(&b, "; %s: %d", reason, n.reasons[reason])
	}
	separator := "; fields not used: "
	for _, label := range slices.Sorted(maps.Keys(n.unused)) {
		fmt.Fprintf(&b, "%s%s (%d)", separator, quote(label), n.unused[label])
		separator = ", "
	}
	if n.moreUnused > 0 {
		fmt.Fprintf(&b, ", others (%d)", n.moreUnused)
	}
	return b.String()
}
