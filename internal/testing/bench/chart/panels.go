package chart

import "math"

const plotTop = 26

// Dots is a Panel with one value on each row.
type Dots struct {
	Title string
	Rows  []Dot
}

// A Dot is a row of Dots. An infinite Value is drawn hollow, at the end of the axis.
type Dot struct {
	Label, Text string
	Value       float64
	Color       Color
}

func (d Dots) height() float64 { return float64(plotTop + lineHeight*(len(d.Rows)+1)) }

func (d Dots) draw(c *canvas) {
	const left, right = 148, panelWidth - 100
	c.heading(0, 14, d.Title)
	var values []float64
	for _, row := range d.Rows {
		values = append(values, row.Value)
	}
	xs, bottom := newAxis(values, left, right), d.height()-lineHeight
	for _, tick := range xs.ticks {
		x := xs.position(tick)
		c.line(x, plotTop, x, bottom, faint, false)
		c.text(x, bottom+10, "middle", tickLabel(tick))
	}
	for i, row := range d.Rows {
		x, y := xs.position(row.Value), plotTop+lineHeight*(float64(i)+0.5)
		c.text(left-8, y, "end", row.Label)
		c.line(left, y, x, y, row.Color, false)
		c.dot(x, y, row.Color, math.IsInf(row.Value, 1))
		c.text(panelWidth-28, y, "end", row.Text)
	}
}

// Lines is a Panel of series over a common x.
type Lines struct {
	Title, XLabel string
	Series        []Series
}

// A Series is finite points in order of x. A hollow one has a dashed line.
type Series struct {
	X, Y   []float64
	Color  Color
	Hollow bool
}

func (Lines) height() float64 { return 230 }

func (l Lines) draw(c *canvas) {
	const left, right = 44, panelWidth - 40
	c.heading(0, 14, l.Title)
	var allX, allY []float64
	for _, s := range l.Series {
		allX, allY = append(allX, s.X...), append(allY, s.Y...)
	}
	top, bottom := plotTop+6.0, l.height()-2*lineHeight
	xs, ys := newAxis(allX, left, right), newAxis(allY, bottom, top)
	for _, tick := range xs.ticks {
		x := xs.position(tick)
		c.line(x, top, x, bottom, faint, false)
		c.text(x, bottom+12, "middle", tickLabel(tick))
	}
	c.text((left+right)/2, bottom+28, "middle", l.XLabel)
	for _, tick := range ys.ticks {
		y := ys.position(tick)
		c.line(left, y, right, y, faint, false)
		c.text(left-6, y, "end", tickLabel(tick))
	}
	for _, s := range l.Series {
		for i := 1; i < len(s.X); i++ {
			c.line(xs.position(s.X[i-1]), ys.position(s.Y[i-1]), xs.position(s.X[i]), ys.position(s.Y[i]), s.Color, s.Hollow)
		}
		for i := range s.X {
			c.dot(xs.position(s.X[i]), ys.position(s.Y[i]), s.Color, s.Hollow)
		}
	}
}
