package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/adminapi"
)

// importStep is how much of a file goes in one request.
const importStep = 2 << 20

func (p *pending) exportCommand() *cobra.Command {
	var filter adminapi.Filter
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write held messages to standard output, as JSON Lines",
		Long: `Write held messages to standard output, one JSON object a line, for import. Nothing is
removed. Releases go on meanwhile; pause the topics to move them to another tminus.`,
		Example: "  tminus pending export > backup.jsonl\n  tminus pending export --topic orders | tminus pending import --admin 10.0.0.2:9880 -",
		Args:    cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			out := &lineCounter{out: cmd.OutOrStdout(), terminal: isTerminal(cmd.OutOrStdout()), bar: &bar{}}
			if isTerminal(cmd.ErrOrStderr()) && !out.terminal {
				count, err := p.api.Count(cmd.Context(), filter)
				if err != nil {
					return err
				}
				out.bar = newBar(cmd.ErrOrStderr(), "exporting", count.Count, false)
			}
			err := p.api.Export(cmd.Context(), filter, out)
			if out.bar.close(); err == nil && isTerminal(cmd.ErrOrStderr()) {
				cmd.PrintErrln("exported", plural(out.lines, "message"))
			}
			return err
		}),
	}
	filterFlags(cmd.Flags(), &filter)
	return cmd
}

// lineCounter passes on whole lines only, so that an export that breaks off has no half entry.
type lineCounter struct {
	out      io.Writer
	terminal bool
	bar      *bar
	lines    int64
	partial  []byte
}

func (c *lineCounter) Write(b []byte) (int, error) {
	end := bytes.LastIndexByte(b, '\n') + 1
	if end > 0 {
		whole, n := append(c.partial, b[:end]...), int64(bytes.Count(b, []byte{'\n'}))
		if c.partial = whole[:0]; c.terminal {
			whole = []byte(escapeControls(string(whole)))
		}
		if _, err := c.out.Write(whole); err != nil {
			return 0, err
		}
		c.lines += n
		c.bar.add(n)
	}
	c.partial = append(c.partial, b[end:]...)
	return len(b), nil
}

type importFlags struct {
	broker string
	again  bool
}

func (p *pending) importCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Hold the messages of an export, under their own ids",
		Long: `Hold the messages of an export, under their own ids and due times. - is standard input.

It stops at the first bad line, and names it. Running it again doubles nothing: it passes
over what is held, and what it has imported before, even if that has since been delivered.`,
		Args: oneArgument("file, or - for standard input"),
		RunE: work(func(cmd *cobra.Command, args []string) error {
			name, in, size := "standard input", cmd.InOrStdin(), int64(-1)
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer func() { _ = file.Close() }()
				if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
					size = info.Size()
				}
				name, in = args[0], file
			}
			bar := newBar(cmd.ErrOrStderr(), "importing", size, true)
			done, err := p.importLines(cmd, adminapi.Lines(io.TeeReader(in, bar)), f)
			if bar.close(); done.Line > 0 {
				err = fmt.Errorf("%s, line %d: %w. The lines before it are imported, and running this again doubles nothing", name, done.Line, err)
			}
			if p.asJSON {
				return cmp.Or(printJSON(cmd.OutOrStdout(), done), err)
			}
			_, printErr := fmt.Fprintln(cmd.OutOrStdout(), describeImport(done))
			return cmp.Or(err, printErr)
		}),
	}
	nameFlag(cmd.Flags(), &f.broker, "broker", "the `broker` that takes the messages of brokers that this upstream does not have")
	cmd.Flags().BoolVar(&f.again, "again", false, "also hold what was imported before and has since been delivered or cancelled")
	return cmd
}

func (p *pending) importLines(cmd *cobra.Command, lines *bufio.Scanner, f importFlags) (done adminapi.Imported, err error) {
	for sent, more := 0, true; more; {
		step, count := make([]byte, 0, importStep+64<<10), 0
		for len(step) < importStep {
			if more = lines.Scan(); !more {
				break
			}
			step, count = append(append(step, lines.Bytes()...), '\n'), count+1
		}
		one, err := p.api.Import(cmd.Context(), step, f.broker, f.again)
		done.Imported, done.Held, done.Gone = done.Imported+one.Imported, done.Held+one.Held, done.Gone+one.Gone
		if one.Line > 0 {
			done.Line = sent + one.Line
		}
		if sent += count; err == nil && errors.Is(lines.Err(), bufio.ErrTooLong) {
			done.Line, err = sent+1, adminapi.ErrLongLine
		}
		if err = cmp.Or(err, lines.Err()); err != nil {
			return done, err
		}
	}
	return done, nil
}

func describeImport(done adminapi.Imported) string {
	line := "imported " + plural(done.Imported, "message")
	if done.Held > 0 {
		line += "; passed over " + plural(done.Held, "message") + " already held"
	}
	if done.Gone > 0 {
		line += "; passed over " + plural(done.Gone, "message") + " imported before and since delivered or cancelled, which --again would hold anew"
	}
	return line
}
