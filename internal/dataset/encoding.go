package dataset

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const bom = "\ufeff"

var (
	errNotUTF8  = errors.New("the text is not UTF-8 or UTF-16: save the file as UTF-8")
	errBadUTF16 = errors.New("the UTF-16 text is damaged or cut short: save the file again, as UTF-8")
)

// checkText refuses what would be changed on its way to the server.
func checkText(s string) error {
	switch {
	case !utf8.ValidString(s):
		return errNotUTF8
	case strings.IndexByte(s, 0) >= 0:
		return errors.New("the text holds a NUL byte, as binary files do: remove it, or save the file as UTF-8")
	}
	return nil
}

// toUTF8 converts r, which starts with head. A byte-order mark stays in the text.
func toUTF8(r *bufio.Reader, head []byte) io.Reader {
	// With no mark, UTF-16 shows in the zero byte beside each ASCII character.
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		return &utf16Reader{r: r, order: binary.LittleEndian}
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		return &utf16Reader{r: r, order: binary.BigEndian}
	case zeros[1] > len(head)/4 && zeros[0] <= zeros[1]/8:
		return &utf16Reader{r: r, order: binary.LittleEndian}
	case zeros[0] > len(head)/4 && zeros[1] <= zeros[0]/8:
		return &utf16Reader{r: r, order: binary.BigEndian}
	}
	return r
}

type utf16Reader struct {
	r     io.Reader
	order binary.ByteOrder
	pair  [2]byte
	out   []byte
	err   error
}

func (u *utf16Reader) Read(p []byte) (int, error) {
	for len(u.out) < len(p) && u.err == nil {
		var r rune
		if r, u.err = u.readRune(); u.err == nil {
			u.out = utf8.AppendRune(u.out, r)
		}
	}
	if len(u.out) == 0 {
		return 0, u.err
	}
	n := copy(p, u.out)
	u.out = append(u.out[:0], u.out[n:]...)
	return n, nil
}

func (u *utf16Reader) readRune() (rune, error) {
	first, err := u.readUnit()
	if err != nil || !utf16.IsSurrogate(first) {
		return first, err
	}
	second, err := u.readUnit()
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if r := utf16.DecodeRune(first, second); r != utf8.RuneError {
		return r, nil
	}
	return 0, errBadUTF16
}

func (u *utf16Reader) readUnit() (rune, error) {
	n, err := io.ReadFull(u.r, u.pair[:])
	switch {
	case n == 1:
		return 0, errBadUTF16
	case err != nil:
		return 0, err
	}
	return rune(u.order.Uint16(u.pair[:])), nil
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
