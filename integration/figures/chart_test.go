//go:build integration

package figures_test

import (
	"fmt"
	"html"
	"math"
	"os"
	"strings"
	"testing"
)

// curve has a value for each percentile, from 0 to 100.
type curve struct {
	name   string
	values []float64
}

// axis places values from 0, at its first tick or before, to 1 at its last.
type axis struct {
	ticks []float64
	log   bool
}

func (a axis) place(v float64) float64 {
	low, high := a.ticks[0], a.ticks[len(a.ticks)-1]
	if v = max(v, low); a.log {
		return math.Log(v/low) / math.Log(high/low)
	}
	return (v - low) / (high - low)
}

var colours = []string{"#4f5bd5", "#0f9d8a", "#d9822b", "#c22f3a", "#9a57b8", "#6b7280", "#a3a31f", "#8b5e3c"}

// chart draws shares of messages against an axis, and returns the Markdown that shows it.
func chart(b *testing.B, name, title string, x axis, curves []curve) string {
	const left, top, width, height = 56.0, 44.0, 520.0, 250.0
	var s strings.Builder
	text := func(x, y float64, anchor, words string) {
		fmt.Fprintf(&s, `<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`+"\n", x, y, anchor,
			html.EscapeString(words))
	}
	s.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 346" font-family="sans-serif" ` +
		`font-size="13" fill="#333">` + "\n" +
		`<rect width="860" height="346" fill="#fff"/>` + "\n")
	text(left, 24, "start", title)
	text(left+width/2, top+height+40, "middle", "ms after the due time; early ones are at the left edge")
	for _, tick := range x.ticks {
		at := left + width*x.place(tick)
		fmt.Fprintf(&s, `<path d="M%.0f %.0fv%.0f" stroke="#e5e5e5"/>`, at, top, height)
		text(at, top+height+18, "middle", fmt.Sprint(tick))
	}
	for share := 0.0; share <= 100; share += 25 {
		at := top + height*(1-share/100)
		fmt.Fprintf(&s, `<path d="M%.0f %.0fh%.0f" stroke="#e5e5e5"/>`, left, at, width)
		text(left-8, at+4, "end", fmt.Sprint(share, "%"))
	}
	for i, c := range curves {
		colour, legend := colours[i%len(colours)], top+8+22*float64(i)
		fmt.Fprintf(&s, `<polyline fill="none" stroke="%s" stroke-width="2" points="`, colour)
		for p, v := range c.values {
			if x.place(v) > 1 {
				break // drawn at the edge, the rest would seem to have arrived there
			}
			fmt.Fprintf(&s, "%.0f,%.1f ", left+width*x.place(v), top+height*(1-float64(p)/100))
		}
		fmt.Fprintf(&s, `"/>`+"\n"+`<path d="M%.0f %.0fh18" stroke="%s" stroke-width="3"/>`, left+width+20, legend-4,
			colour)
		text(left+width+44, legend, "start", c.name)
	}
	must(b, os.WriteFile(docs+"images/"+name+".svg", []byte(s.String()+"</svg>\n"), 0o600))
	return fmt.Sprintf("![%s](images/%s.svg)\n", title, name)
}
