package dataset

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
)

const bom = "\ufeff"

var (
	errNUL     = errors.New("the text holds a NUL byte, as binary files and UTF-16 with no byte-order mark do: remove it, or save the file as UTF-8")
	errNotUTF8 = errors.New("the text is not UTF-8, or UTF-16 with its byte-order mark: save the file as UTF-8")
)

// checkText refuses what would be changed on its way to the server.
func checkText(s string) error {
	switch {
	case !utf8.ValidString(s):
		return errNotUTF8
	case strings.IndexByte(s, 0) >= 0:
		return errNUL
	}
	return nil
}

// A newlineReader turns "\r\n" and a lone "\r" into "\n".
type newlineReader struct {
	r       io.Reader
	afterCR bool
}

func (l *newlineReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if !l.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	out := p[:0]
	for _, b := range p[:n] {
		switch {
		case b == '\r':
			out = append(out, '\n')
		case b != '\n' || !l.afterCR:
			out = append(out, b)
		}
		l.afterCR = b == '\r'
	}
	return len(out), err
}
