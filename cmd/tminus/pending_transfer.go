package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/server"
)

// importStep is how much of a file goes in one request. With the longest line on top, it still fits.
const importStep = 8 << 20

func (p *pending) exportCommand() *cobra.Command {
	var filter adminapi.Filter
	var dataDir string
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write held messages to standard output, as JSON Lines",
		Long: `Write held messages to standard output, one JSON object a line, for import. Nothing is
removed. Releases go on meanwhile; pause the topics to move them to another tminus.
Unconfirmed copies have been delivered, and are left out. The lines are in no fixed order.

With --data-dir it reads the directory of a stopped server, which it opens as a start does.`,
		Example: "  tminus pending export > backup.jsonl\n" +
			"  tminus pending export --topic orders | tminus pending import --admin 10.0.0.2:9880 -",
		Args: cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if dataDir != "" && cmd.Flags().Changed("admin") {
				return errors.New("give --admin for a running server, or --data-dir for a stopped one, and not both")
			}
			return nil
		},
		RunE: work(func(cmd invocation) error {
			if dataDir == "" {
				return export(cmd, p.api, filter)
			}
			log := slog.New(slog.NewTextHandler(cmd.stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
			return server.ReadStopped(cmd.Context(), dataDir, log, func(held server.Stopped) error {
				return export(cmd, held, filter)
			})
		}),
	}
	filterFlags(cmd.Flags(), &filter)
	cmd.Flags().Var(flagvalue.NonEmpty(&dataDir), "data-dir", "read the `directory` of a server that is not running")
	return cmd
}

// exporter is a running server, or a stopped one.
type exporter interface {
	Count(context.Context, adminapi.Filter) (adminapi.Count, error)
	Export(ctx context.Context, f adminapi.Filter, write func(line []byte) error) error
}

func export(cmd invocation, from exporter, filter adminapi.Filter) error {
	out := bufio.NewWriterSize(cmd.stdout, 64<<10)
	terminal := isTerminal(cmd.stdout)
	var total, lines int64
	if isTerminal(cmd.stderr) && !terminal {
		count, err := from.Count(cmd.Context(), filter)
		if err != nil {
			return err
		}
		total = count.Count - count.Unconfirmed
	}
	drawn := newBar(cmd.stderr, "exporting", total, inMessages)
	err := from.Export(cmd.Context(), filter, func(line []byte) error {
		lines++
		if terminal {
			line = []byte(escapeControls(string(line)))
		}
		drawn.add(1)
		_, err := out.Write(line)
		return err
	})
	drawn.close()
	if err = cmp.Or(err, out.Flush()); err == nil && isTerminal(cmd.stderr) {
		cmd.PrintErrln("exported", plural(lines, "message"))
	}
	return err
}

func (p *pending) importCommand() *cobra.Command {
	var f adminapi.ImportOptions
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Hold the messages of an export, under their own ids",
		Long: `Hold the messages of an export, under their own ids and due times. - is standard input.

It stops at the first bad line, and names it. Running it again doubles nothing: it passes
over what is held, and what it has imported before, even if that has since been delivered.

It never replaces a named timer. It also passes over a timer that was delivered or cancelled
here in the last ten minutes. To undo a purge from an earlier export, add --again.`,
		Args: oneArgument("file, or - for standard input"),
		RunE: work(func(cmd invocation) error {
			name := "standard input"
			in := cmd.InOrStdin()
			size := int64(-1)
			if cmd.args[0] != "-" {
				file, err := os.Open(cmd.args[0])
				if err != nil {
					return err
				}
				defer func() { _ = file.Close() }()
				if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
					size = info.Size()
				}
				name = cmd.args[0]
				in = file
			}
			bar := newBar(cmd.stderr, "importing", size, inBytes)
			done, err := p.importLines(cmd, adminapi.Lines(io.TeeReader(in, bar)), f)
			bar.close()
			if done.Line > 0 {
				err = fmt.Errorf(
					"%s, line %d: %w. The lines before it are imported, and running this again doubles nothing",
					name, done.Line, err)
			}
			if p.asJSON {
				return cmp.Or(printJSON(cmd.stdout, done), err)
			}
			return cmp.Or(err, cmd.print(describeImport(done)))
		}),
	}
	cmd.Flags().Var(flagvalue.NonEmpty(&f.Broker), "broker",
		"the `broker` that takes the messages of brokers that this upstream does not have")
	cmd.Flags().Var(flagvalue.Count(&f.Queues), "queues",
		"how many queues the topics have here; higher ones are folded into those")
	cmd.Flags().BoolVar(&f.Again, "again", false,
		"also hold what was imported before and has gone since, and named timers that have just ended")
	return cmd
}

// importLines reads one step while the server imports the one before.
func (p *pending) importLines(
	cmd invocation, lines *bufio.Scanner, f adminapi.ImportOptions,
) (done adminapi.Imported, err error) {
	var sending errgroup.Group
	read := 0
	for more := true; more; {
		before := read
		step := make([]byte, 0, importStep+64<<10)
		for len(step) < importStep {
			if more = lines.Scan(); !more {
				break
			}
			step = append(append(step, lines.Bytes()...), '\n')
			read++
		}
		if err := sending.Wait(); err != nil {
			return done, err
		}
		sending.Go(func() error {
			one, err := p.api.Import(cmd.Context(), step, f)
			done.Add(one)
			if one.Line > 0 {
				done.Line = before + one.Line
			}
			return err
		})
	}
	if err := sending.Wait(); err != nil {
		return done, err
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		done.Line = read + 1
		return done, adminapi.ErrLongLine
	}
	return done, lines.Err()
}

func describeImport(done adminapi.Imported) string {
	line := "imported " + plural(done.Imported, "message")
	if done.Held > 0 {
		line += "; passed over " + plural(done.Held, "message") + " already held, by id or by timer name"
	}
	if done.Gone > 0 {
		line += "; passed over " + plural(done.Gone, "message") +
			" already delivered or cancelled here; add --again to hold those too"
	}
	return line
}
