package audit

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/text"
)

// A timeline shows this many rows from its start, and from its end.
const firstRows, lastRows = 8, 4

type row struct {
	at          time.Duration
	model, user string
}

// timeline sets what the model sent beside what the user got.
func (v *exchange) timeline() string {
	rows := []row{{at: v.asked, user: "asks"}}
	for i, c := range v.calls {
		add := func(at time.Duration, what string) {
			rows = append(rows, row{at: at, model: fmt.Sprintf("call %d: %s", i+1, what)})
		}
		add(c.arrived, "arrives ("+c.api.Name+")")
		tokens := text.Count(len(c.text.marks), "token")
		if c.stream && len(c.text.marks) > 0 {
			add(c.text.marks[0].at, "sends its first token")
		}
		switch {
		case c.open:
			add(max(v.done, c.arrived), "is still open")
		case c.finished && c.stream:
			add(c.ended, "ends, after "+tokens)
		case c.finished:
			add(c.ended, "sends its whole reply")
		case c.status != 0 && c.status != http.StatusOK:
			add(c.ended, fmt.Sprint("answers ", c.status))
		case c.cancelled:
			add(c.ended, "is cancelled, after "+tokens)
		default:
			add(c.ended, "breaks off, after "+tokens)
		}
	}
	rows = append(rows, v.userRows()...)
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.at, b.at) })

	cells := [][3]string{{"time", "the model", "the user"}}
	width := len(cells[0][1])
	for i, r := range rows {
		if left := len(rows) - firstRows - lastRows; left > 1 && i == firstRows {
			cells = append(cells, [3]string{"...", fmt.Sprint(left, " more")})
		} else if left <= 1 || i < firstRows || i >= len(rows)-lastRows {
			cells, width = append(cells, [3]string{duration(r.at - v.asked), r.model, r.user}), max(width, len(r.model))
		}
	}
	var lines []string
	for _, c := range cells {
		lines = append(lines, strings.TrimRight(fmt.Sprintf("%8s   %-*s   %s", c[0], width, c[1], text.Clean(c[2])), " "))
	}
	return strings.Join(lines, "\n")
}

func (v *exchange) userRows() (rows []row) {
	words := func(b []byte) string { return text.Count(len(strings.Fields(string(b))), "word") }
	// The first few arrivals show any bunching.
	heard := &v.text
	for i, from := 0, 0; i < len(heard.marks) && len(rows) < 2; i++ {
		if m := heard.marks[i]; i+1 == len(heard.marks) || heard.marks[i+1].at > m.at {
			if piece := heard.text[from:m.end]; from == 0 || len(strings.Fields(string(piece))) > 2 {
				rows = append(rows, row{at: m.at, user: "gets " + words(piece)})
			}
			from = m.end
		}
	}
	end := "sees a success, with " + words(heard.text)
	switch {
	case v.gaveUp:
		end = "gives up"
	case v.hungUp:
		end = "hangs up"
	case v.failure != nil:
		end = "sees a failure: " + v.failure.String()
	}
	return append(rows, row{at: v.done, user: end})
}

func duration(d time.Duration) string { return text.Duration(d.Round(time.Millisecond)) }
