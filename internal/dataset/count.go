package dataset

import (
	"errors"
	"io"
	"math"
	"strings"
)

// rowBounds returns the least and the most requests that a trace can have. It looks at lines without parsing them,
// which is several times faster than reading the rows. rows has located the sizes in one of the file's records.
func rowBounds(f File, rows *rowReader) (least, most int) {
	s, err := f.open(rows.schema)
	if err != nil {
		return 0, math.MaxInt
	}
	defer s.Close()
	records, err := s.records(&Notes{})
	table, isTable := records.(*tableReader)
	in, out := rows.index[1], rows.index[2]
	simple := in >= 0 && out >= 0 // the sizes are not nested
	var inKey, outKey string
	if simple {
		inKey, outKey = `"`+rows.labels[in]+`":`, `"`+rows.labels[out]+`":`
	}
	for err == nil {
		var line string
		if line, err = s.readLine(); err != nil {
			break
		}
		var kept bool
		if isTable {
			most++
			simple = simple && !strings.Contains(line, `"`) // after a quote, a line may be part of a cell
			kept = simple && aboveZero(fromCell(line, table.delimiter, in)) && aboveZero(fromCell(line, table.delimiter, out))
		} else {
			objects := strings.Count(line, "{")
			most += objects
			kept = simple && objects == 1 && line[0] == '{' && aboveZero(after(line, inKey)) && aboveZero(after(line, outKey))
		}
		if kept {
			least++
		}
	}
	if !errors.Is(err, io.EOF) { // reading the rows will report it, if it is a fault
		return least, math.MaxInt
	}
	return least, most
}

// fromCell returns the line from the start of its nth cell.
func fromCell(line string, delimiter byte, n int) string {
	for range n {
		_, line, _ = strings.Cut(line, string(rune(delimiter)))
	}
	return line
}

func after(line, key string) string {
	_, rest, _ := strings.Cut(line, key)
	return rest
}

// aboveZero reports whether s starts with a size that does not get its row skipped.
func aboveZero(s string) bool {
	s = strings.TrimLeft(s, " ")
	return s != "" && '1' <= s[0] && s[0] <= '9'
}
