package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A document is Markdown in the making.
type document struct{ strings.Builder }

func (d *document) paragraph(format string, args ...any) { fmt.Fprintf(d, format+"\n\n", args...) }

// table writes a table whose first column is text, and whose others are figures. Without rows it writes nothing.
func (d *document) table(title string, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	d.paragraph("## %s", title)
	fmt.Fprintf(d, "| %s |\n|---|%s\n", strings.Join(header, " | "), strings.Repeat("--:|", len(header)-1))
	for _, row := range rows {
		fmt.Fprintf(d, "| %s |\n", strings.Join(row, " | "))
	}
	d.WriteString("\n")
}

// number writes a figure that is not negative to three significant digits, as in 0.0123, 45.6 and 7,890,000.
func number(value float64) string {
	switch {
	case math.IsNaN(value):
		return ""
	case math.IsInf(value, 1):
		return "never"
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64) // reads what was just written
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	if rounded >= 1000 {
		for i := len(text) - 3; i > 0; i -= 3 {
			text = text[:i] + "," + text[i:]
		}
	}
	return text
}
