package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/text"
)

// A progressLine takes the gate's lines of progress. On a terminal each is drawn over the last, and elsewhere they pass through.
type progressLine struct {
	out         io.Writer
	live, drawn bool
}

func newProgressLine(out io.Writer, mayRedraw bool) *progressLine {
	p := &progressLine{out: out}
	if f, ok := out.(*os.File); ok && mayRedraw && os.Getenv("TERM") != "dumb" {
		info, err := f.Stat()
		p.live = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return p
}

// every is the time between lines, or 0 for the gate's own.
func (p *progressLine) every() time.Duration {
	if p.live {
		return time.Second
	}
	return 0
}

const (
	eraseLine = "\r\x1b[K"
	// A line that wrapped could not be drawn over.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
)

func (p *progressLine) Write(line []byte) (int, error) {
	if !p.live {
		return p.out.Write(line)
	}
	p.drawn = true
	_, err := io.WriteString(p.out, eraseLine+wrapOff+strings.TrimSuffix(string(line), "\n")+wrapOn)
	return len(line), err
}

// clear makes way for other output. Call it only between runs.
func (p *progressLine) clear() {
	if p.drawn {
		p.drawn = false
		fmt.Fprint(p.out, eraseLine)
	}
}

// announce writes a line that stays.
func (p *progressLine) announce(s string) {
	p.clear()
	fmt.Fprintln(p.out, text.Clean(s))
}
