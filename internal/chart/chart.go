// Package chart draws line charts as inline SVG that needs no script.
// Colours come from the page, through the classes in [Style].
package chart

import (
	_ "embed" // for Style
	"fmt"
	"html"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/streamslo/streamslo/internal/text"
)

// Style is the CSS that a page with charts needs. It uses the page's --muted, --line, --card, --good and --bad.
//
//go:embed chart.css
var Style string

// A Chart is series against two axes. Its strings are text, not markup.
type Chart struct {
	Title, Note string
	X, Y        Axis
	Series      []Series
	Rules       []Rule
	Bands       []Band
	// Wide draws it for the whole width of a page.
	Wide bool
}

// A Point with a coordinate that is not finite breaks its line.
type Point struct {
	X, Y float64
	// Label is written beside the point, where there is room.
	Label string
	// Bad colours its dot as a failure.
	Bad bool
}

// A Series is drawn as a line, unless it is a Scatter.
type Series struct {
	// Name, if set, is its entry in the legend.
	Name   string
	Points []Point
	// Dots marks each point, Fill shades the area below the line, and Bad colours it as a failure.
	Dots, Fill, Scatter, Bad bool
}

// A Rule is a labelled line across the chart: a limit on Y, or if Vertical a moment on X.
type Rule struct {
	At       float64
	Label    string
	Vertical bool
	// Good or Bad colours it.
	Good, Bad bool
}

// A Band shades a stretch of X as bad.
type Band struct {
	From, To float64
	Label    string
}

const (
	colours   = 8
	charWidth = 6.5 // of an average character, for keeping labels apart
)

// HTML is the chart as a figure element.
func (c Chart) HTML() string {
	d := newDrawing(c)
	fmt.Fprintf(d, `<figure class="chart%s"><figcaption>%s <small>%s</small></figcaption>`, class(c.Wide, " wide"), escape(c.Title), escape(c.Note))
	fmt.Fprintf(d, `<div><svg viewBox="0 0 %v %v" role="img" aria-label="%s">`, d.width, d.height, escape(c.Title))
	d.axes(c)
	for _, b := range c.Bands {
		d.band(b)
	}
	for i, s := range c.Series {
		d.series(s, colour(i, s))
	}
	for _, r := range c.Rules {
		d.rule(r)
	}
	for _, s := range c.Series {
		for _, p := range s.Points {
			if p.finite() {
				x, y := d.x.at(p.X), d.y.at(p.Y)
				d.label(p.Label, "", [2]float64{x - textWidth(p.Label) - 4, y - 7}, [2]float64{x - 4, y - 8}, [2]float64{x + 6, y + 14})
			}
		}
	}
	d.WriteString(`</svg></div><p class="legend">`)
	for i, s := range c.Series {
		if s.Name != "" {
			fmt.Fprintf(d, `<span><i class="%s"></i>%s</span>`, colour(i, s), escape(s.Name))
		}
	}
	d.WriteString("</p></figure>\n")
	return d.String()
}

func colour(i int, s Series) string {
	if s.Bad {
		return "bad"
	}
	return fmt.Sprint("s", i%colours)
}

func class(on bool, name string) string {
	if on {
		return name
	}
	return ""
}

func escape(s string) string     { return html.EscapeString(text.Clean(text.Cut(s, 300))) }
func textWidth(s string) float64 { return charWidth * float64(utf8.RuneCountInString(s)) }
func finite(x float64) bool      { return math.Abs(x) < 1e300 }
func (p Point) finite() bool     { return finite(p.X) && finite(p.Y) }

// A drawing is a chart being written.
type drawing struct {
	strings.Builder
	width, height float64
	x, y          scale
	// taken holds the left, right and baseline of each label so far.
	taken [][3]float64
}

func newDrawing(c Chart) *drawing {
	var xs, ys []float64
	for _, s := range c.Series {
		for _, p := range s.Points {
			if p.finite() {
				xs, ys = append(xs, p.X), append(ys, p.Y)
			}
		}
	}
	for _, r := range c.Rules {
		if !r.Vertical {
			ys = append(ys, r.At)
		}
	}
	for _, b := range c.Bands {
		xs = append(xs, b.From, b.To)
	}
	d := &drawing{width: 380, height: 206, x: newScale(c.X, xs, false), y: newScale(c.Y, ys, true)}
	if c.Wide {
		d.width, d.height = 1100, 320
	}
	var margin float64
	for _, t := range d.y.ticks {
		margin = min(max(margin, textWidth(t.Label)), d.width/3)
	}
	d.x.from, d.x.to = math.Floor(margin)+13, d.width-10
	d.y.from, d.y.to = d.height-34, 16
	return d
}

func (d *drawing) axes(c Chart) {
	d.label(c.Y.Label, "", [2]float64{0, 8})
	for _, t := range d.y.ticks {
		y := d.y.at(t.At)
		fmt.Fprintf(d, `<path class="grid" d="M%v %vH%v"/><text class="end" x="%v" y="%.1f">%s</text>`, d.x.from, y, d.x.to, d.x.from-6, y+4, escape(t.Label))
		d.taken = append(d.taken, [3]float64{0, d.x.from - 6, y + 4})
	}
	for _, t := range d.x.ticks {
		x := d.x.at(t.At)
		fmt.Fprintf(d, `<path class="grid" d="M%v %vv4"/>`, x, d.y.from)
		d.label(t.Label, "", [2]float64{x - textWidth(t.Label)/2, d.y.from + 16})
	}
	d.label(c.X.Label, "", [2]float64{(d.x.from + d.x.to - textWidth(c.X.Label)) / 2, d.height - 4})
}

func (d *drawing) series(s Series, colour string) {
	var line, area, dots strings.Builder
	var run []string // the points since the last break
	var first, last float64
	end := func() {
		if path := strings.Join(run, " "); len(run) > 0 {
			// h0 draws a lone point, by its round cap.
			line.WriteString("M" + path + "h0")
			fmt.Fprintf(&area, "M%v %v %sL%v %vz", first, d.y.from, path, last, d.y.from)
		}
		run = nil
	}
	for _, p := range s.Points {
		if !p.finite() {
			end()
			continue
		}
		x, y := d.x.at(p.X), d.y.at(p.Y)
		last = x
		if len(run) == 0 {
			first = x
		}
		if at := fmt.Sprint(x, " ", y); len(run) == 0 || run[len(run)-1] != at {
			run = append(run, at)
		}
		if s.Scatter {
			fmt.Fprintf(&dots, `<circle cx="%v" cy="%v" r="2.2"/>`, x, y)
		} else if s.Dots {
			fmt.Fprintf(&dots, `<circle%s cx="%v" cy="%v" r="3.5"/>`, class(p.Bad, ` class="bad"`), x, y)
		}
	}
	end()
	fmt.Fprintf(d, "\n<g class=\"%s\">", colour)
	if s.Fill {
		fmt.Fprintf(d, `<path class="area" d="%s"/>`, area.String())
	}
	if !s.Scatter {
		fmt.Fprintf(d, `<path class="line" d="%s"/>`, line.String())
	}
	d.WriteString(dots.String() + "</g>")
}

func (d *drawing) band(b Band) {
	if !finite(b.From) || !finite(b.To) {
		return
	}
	from, to := d.x.at(b.From), d.x.at(b.To)
	fmt.Fprintf(d, `<path class="band" d="M%v %vV%vH%vV%vz"/>`, from, d.y.from, d.y.to, max(to, from+1), d.y.from)
	d.label(b.Label, "bad", [2]float64{(from + to - textWidth(b.Label)) / 2, d.y.to - 4})
}

func (d *drawing) rule(r Rule) {
	if !finite(r.At) {
		return
	}
	tone, label := class(r.Good, "good")+class(r.Bad && !r.Good, "bad"), text.Cut(r.Label, 44)
	if r.Vertical {
		x := d.x.at(r.At)
		fmt.Fprintf(d, `<path class="rule %s" d="M%v %vV%v"/>`, tone, x, d.y.from, d.y.to)
		d.label(label, tone, [2]float64{x + 2, d.y.to - 4}, [2]float64{x + 2, d.y.to + 10})
		return
	}
	y, left, right := d.y.at(r.At), d.x.from+4, d.x.to-textWidth(label)
	fmt.Fprintf(d, `<path class="rule %s" d="M%v %vH%v"/>`, tone, d.x.from, y, d.x.to)
	d.label(label, tone, [2]float64{left, y - 5}, [2]float64{right, y - 5}, [2]float64{left, y + 13}, [2]float64{right, y + 13})
}

// label writes s at the first of the places where it covers no other label, if there is one.
func (d *drawing) label(s, tone string, places ...[2]float64) {
	if s == "" {
		return
	}
	width := textWidth(s)
next:
	for _, at := range places {
		left, y := max(0, min(at[0], d.width-width)), at[1]
		for _, t := range d.taken {
			if left < t[1]+3 && left+width > t[0]-3 && math.Abs(y-t[2]) < 11 {
				continue next
			}
		}
		d.taken = append(d.taken, [3]float64{left, left + width, y})
		fmt.Fprintf(d, `<text%s x="%.1f" y="%.1f">%s</text>`, class(tone != "", ` class="`+tone+`"`), left+width/2, y, escape(s))
		return
	}
}
