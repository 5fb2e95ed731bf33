package main

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/rivo/uniseg"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/internal/flagvalue"
)

// table aligns columns by their width on a terminal, where a Chinese character takes two
// places. It prints as it goes, so a column may widen from one flush to the next.
type table struct {
	out    io.Writer
	rows   [][]string
	widths []int
}

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(cells[i]))
	}
	t.rows = append(t.rows, cells)
}

func (t *table) flush() error {
	var b strings.Builder
	for _, cells := range t.rows {
		line := ""
		for i, cell := range cells {
			line += cell + strings.Repeat(" ", t.widths[i]+2-uniseg.StringWidth(cell))
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	t.rows = nil
	_, err := io.WriteString(t.out, b.String())
	return err
}

func jsonFlag(fs *pflag.FlagSet, target *bool) {
	flagvalue.Bool(fs, target, "json", "print an object a line")
}

// printJSON writes an object a line.
func printJSON[T any](w io.Writer, objects ...T) error {
	var b strings.Builder
	lines := json.NewEncoder(&b)
	lines.SetEscapeHTML(false)
	for _, object := range objects {
		if err := lines.Encode(object); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, escapeControls(b.String()))
	return err
}
