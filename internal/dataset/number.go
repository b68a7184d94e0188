package dataset

import (
	"errors"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// MaxTokens bounds every size, well above any context window, so that a slip cannot exhaust memory.
const MaxTokens = 20_000_000

var (
	errNotNumber = errors.New("is not a number")
	// The exponent is short because a Rat computes the power.
	plainNumber = regexp.MustCompile(`^[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?$`)
	// One mark before three digits may be a decimal mark or may group thousands.
	doubtfulNumber = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	groupedDigits  = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}((,\d{3})+|(,\d\d)+,\d{3}|(\.\d{3})+|([ '’_\x{a0}\x{202f}\x{2009}]\d{3})+)$`)
)

// decimalMark returns the decimal mark that s implies, or 0 if it implies none.
func decimalMark(s string) byte {
	last := strings.LastIndexAny(s, ".,")
	switch {
	case last < 0 || doubtfulNumber.MatchString(s):
		return 0
	case strings.IndexByte(s, s[last]) < last: // only a grouping mark can repeat
		return otherMark(s[last])
	}
	return s[last]
}

func otherMark(mark byte) byte { return '.' + ',' - mark }

// parseNumber reads s exactly, with the given decimal mark.
func parseNumber(s string, mark byte) (*big.Rat, error) {
	whole, fraction, cut := strings.Cut(s, string(mark))
	if groupedDigits.MatchString(whole) {
		whole = strings.Map(func(r rune) rune {
			if r == '-' || '0' <= r && r <= '9' {
				return r
			}
			return -1
		}, whole)
	} else if strings.ContainsAny(whole, ".,") {
		return nil, errNotNumber
	}
	if cut {
		whole += "." + fraction
	}
	if plainNumber.MatchString(whole) {
		if n, ok := new(big.Rat).SetString(whole); ok {
			return n, nil
		}
	}
	return nil, errNotNumber
}

// number reads the field. settle gives the decimal mark of a number such as 1,250.
func (f *field) number(settle func(s string) (byte, error)) (*big.Rat, error) {
	s := strings.TrimSpace(f.scalar())
	mark := decimalMark(s)
	switch {
	case mark != 0:
	case f.isString() && doubtfulNumber.MatchString(s):
		var err error
		if mark, err = settle(s); err != nil {
			return nil, err
		}
	default:
		mark = '.'
	}
	return parseNumber(s, mark)
}

// count reads a number of tokens.
func (f *field) count(st *style) (int, error) {
	if n, err := strconv.Atoi(f.raw); err == nil && 0 <= n && n <= MaxTokens {
		return n, nil
	}
	n, err := f.number(st.countMark)
	switch {
	case errors.Is(err, errNotNumber) || err == nil && (!n.IsInt() || n.Sign() < 0):
		return 0, f.errorf("is not a count of tokens: give a whole number, 0 or more")
	case err != nil:
		return 0, f.errorf("%w", err)
	case n.Cmp(big.NewRat(MaxTokens, 1)) > 0:
		return 0, f.errorf("is over the limit of %d tokens: check that the column holds tokens", MaxTokens)
	}
	return int(n.Num().Int64()), nil
}
