package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
)

func readSimulated(path string) ([]scaleRow, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseSimulated(file)
}

// parseSimulated reads a CSV table with a header, and a row for each size and algorithm.
func parseSimulated(input io.Reader) ([]scaleRow, error) {
	reader := csv.NewReader(input)
	reader.Comment, reader.TrimLeadingSpace = '#', true
	records, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	if len(records) < 2 {
		return nil, errors.New("the table has no rows")
	}
	var rows []scaleRow
	for i, record := range records[1:] {
		row, err := parseSimulatedRow(records[0], record)
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", i+1, err)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func parseSimulatedRow(header, record []string) (scaleRow, error) {
	var errs []error
	cell := func(column string) string {
		if i := slices.Index(header, column); i >= 0 {
			return record[i]
		}
		return ""
	}
	figure := func(column string) float64 {
		value, err := strconv.ParseFloat(cell(column), 64)
		if err != nil {
			errs = append(errs, fmt.Errorf("no number in column %q", column))
		}
		return value
	}
	row := scaleRow{members: int(figure("members")), simulated: true, figures: map[scaleMetric]float64{}}
	for _, m := range scaleMetrics {
		if m.column != "" {
			row.figures[m] = figure(m.column)
		}
	}
	errs = append(errs, row.algorithm.UnmarshalText([]byte(cell("algorithm"))))
	return row, errors.Join(errs...)
}
