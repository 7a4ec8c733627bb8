// Package chart draws the benchmark's figures as SVG. A chart refers to nothing outside itself, and has its own
// background, so that it reads the same on a white page and a dark one.
package chart

import (
	"bytes"
	"fmt"
	"html"
	"unicode/utf8"
)

// A Color is one of a set that stays distinct under the common kinds of colour blindness.
type Color string

// The colours.
const (
	Blue   Color = "#0072b2"
	Orange Color = "#d55e00"
	Green  Color = "#009e73"
	Purple Color = "#cc79a7"
	Gray   Color = "#6e7781"

	ink   Color = "#1f2328"
	faint Color = "#e1e4e8"
)

const (
	columns    = 2
	panelWidth = 460
	margin     = 20
	lineHeight = 18
	letter     = 7 // a generous width
)

// A Key is an entry of the legend.
type Key struct {
	Label  string
	Color  Color
	Hollow bool
}

// A Panel is one plot of a chart.
type Panel interface {
	height() float64
	draw(c *canvas)
}

// SVG lays panels out in two columns, under a title and a legend.
func SVG(title string, legend []Key, panels []Panel) []byte {
	var c canvas
	c.heading(margin, margin+8, title)
	x := float64(margin)
	for _, key := range legend {
		c.dot(x+4, margin+30, key.Color, key.Hollow)
		c.text(x+14, margin+30, "start", key.Label)
		x += float64(28 + letter*utf8.RuneCountInString(key.Label))
	}
	top, bottom := 0.0, margin+52.0
	for i, p := range panels {
		if i%columns == 0 {
			top = bottom
		}
		fmt.Fprintf(&c, "<g transform=\"translate(%d %.0f)\">\n", margin+i%columns*panelWidth, top)
		p.draw(&c)
		c.WriteString("</g>\n")
		bottom = max(bottom, top+p.height()+margin)
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%.0f" viewBox="0 0 %[1]d %.0[2]f"
role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="%s">
<title>%s</title>
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
%s</svg>
`, columns*panelWidth+margin, bottom, ink, html.EscapeString(title), c.Bytes())
}

type canvas struct{ bytes.Buffer }

func (c *canvas) heading(x, y float64, text string) {
	fmt.Fprintf(c, "<text x=\"%.1f\" y=\"%.1f\" font-size=\"14\" font-weight=\"bold\">%s</text>\n",
		x, y, html.EscapeString(text))
}

// text centres a line of text on y.
func (c *canvas) text(x, y float64, anchor, text string) {
	fmt.Fprintf(c, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y+4, anchor, html.EscapeString(text))
}

func (c *canvas) line(x1, y1, x2, y2 float64, color Color, dashed bool) {
	dashes := ""
	if dashed {
		dashes = ` stroke-dasharray="4 3"`
	}
	fmt.Fprintf(c, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\" stroke-width=\"1.5\"%s/>\n",
		x1, y1, x2, y2, color, dashes)
}

func (c *canvas) dot(x, y float64, color Color, hollow bool) {
	fill := color
	if hollow {
		fill = "#fff"
	}
	fmt.Fprintf(c, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\" fill=\"%s\" stroke=\"%s\" stroke-width=\"1.5\"/>\n",
		x, y, fill, color)
}
