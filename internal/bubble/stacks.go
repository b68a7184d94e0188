package bubble

import (
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// header matches "goroutine 7 [chan receive (durable), synctest bubble 2]:".
var header = regexp.MustCompile(`^goroutine \d+[^\[]*\[([^,\]]+).*synctest bubble (\d+)`)

// A goroutine is one entry of a stack dump, the only view that there is into a blocked bubble.
type goroutine struct{ state, stack string }

func currentID() string {
	buf := make([]byte, 256)
	if m := header.FindSubmatch(buf[:runtime.Stack(buf, false)]); m != nil {
		return string(m[2])
	}
	return ""
}

// goroutines lists those in the bubble. It returns none if there are too many to read them all.
func (b *Bubble) goroutines() (all []goroutine) {
	id := b.id.Load()
	buf := make([]byte, min(64<<20, 1<<16+runtime.NumGoroutine()<<12))
	n := runtime.Stack(buf, true)
	if id == nil || n == len(buf) {
		return nil
	}
	for stack := range strings.SplitSeq(string(buf[:n]), "\n\n") {
		if m := header.FindStringSubmatch(stack); m != nil && m[2] == *id {
			all = append(all, goroutine{m[1], stack})
		}
	}
	return all
}

func find(all []goroutine, match func(goroutine) bool) *goroutine {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return &all[i]
	}
	return nil
}

func (g goroutine) onSocket() bool {
	return g.state == "IO wait" && strings.Contains(g.stack, "net.(*netFD)")
}

// holdsClock reports a wait that synctest does not count as idle.
func (g goroutine) holdsClock() bool {
	return !strings.HasSuffix(g.state, "(durable)") &&
		(strings.HasPrefix(g.state, "sync.") || strings.HasPrefix(g.state, "chan ") || strings.HasPrefix(g.state, "select"))
}

func (g goroutine) busy() bool { return !strings.HasSuffix(g.state, "(durable)") && !g.holdsClock() }

// where names the innermost frame that is not the standard library's, or is empty.
func (g goroutine) where() string {
	lines := strings.Split(g.stack, "\n")
	for i := 1; i+1 < len(lines); i += 2 {
		file, _, _ := strings.Cut(strings.TrimSpace(lines[i+1]), " +0x")
		if !strings.HasPrefix(file, stdRoot) && !strings.HasPrefix(lines[i], "created by") {
			return " at " + path.Base(file)
		}
	}
	return ""
}

// stdRoot is where the standard library was compiled from. Under -trimpath it is empty, and no frame is named.
var stdRoot = func() string {
	var pc [1]uintptr
	runtime.Callers(0, pc[:])
	frame, _ := runtime.CallersFrames(pc[:]).Next()
	return strings.TrimSuffix(frame.File, "runtime/"+path.Base(frame.File))
}()
