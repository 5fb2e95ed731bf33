package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/bridge"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

func bridgeCutoverCommand() *cobra.Command {
	var opts bridge.CutoverOptions
	cmd := &cobra.Command{
		Use:   "cutover --group GROUP",
		Short: "Give a stopped group its offsets on the target",
		Long: `Give a stopped group its offsets on the target: in each queue, that of the first message that it
has not consumed. Its offsets at the source stay as they are. --topic leaves the other topics alone.`,
	}
	return bridgeStep(cmd, func(f *bridgeFlags) {
		fs := cmd.Flags()
		flagvalue.Bool(fs, &opts.DryRun, "dry-run", "show the offsets and set none; the group may be running")
		flagvalue.Bool(fs, &opts.Rewind, "rewind", "disregard the offsets that the group already has on the target")
		fs.StringVar(&opts.Opposite, "opposite", "",
			"when going back, the --data-dir `directory` of the bridge that runs the other way")
		f.addWait(cmd, "how long to wait for a run that is behind the group and getting no closer")
	}, func(cmd invocation, f *bridgeFlags) error {
		var notes strings.Builder
		opts.WouldRefuse = func(why error) { fmt.Fprintf(&notes, "A cutover would be refused now: %s.\n", why) }
		placements, err := bridge.Cutover(cmd.Context(), f.cfg, opts)
		if err != nil {
			return err
		}
		var waiting, repeats int64
		err = listRows(cmd.stdout, f.asJSON, placements, "TARGET QUEUE\tOFFSET\tWAITING\tREPEATS",
			func(p bridge.Placement) string {
				waiting += p.Waiting
				repeats += p.Repeats
				return fmt.Sprintf("%s\t%d\t%d\t%d", printable(p.String()), p.Offset, p.Waiting, p.Repeats)
			})
		if err != nil {
			return err
		}
		if f.asJSON {
			_, err = io.WriteString(cmd.stderr, notes.String())
			return err
		}
		next := "Start the group on the target"
		if opts.DryRun {
			next = "Nothing was changed"
		}
		return cmd.print(fmt.Sprintf("%s%s. %d message(s) wait there, of which it has consumed %d.",
			notes.String(), next, waiting, repeats))
	})
}
