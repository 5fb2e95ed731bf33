package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

func (p *pending) topicsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "topics",
		Short: "Count what each topic has held and parked, and show which are paused",
		Args:  cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			all, err := p.api.Topics(cmd.Context())
			switch {
			case err != nil:
				return err
			case p.asJSON:
				return printJSON(cmd.OutOrStdout(), all.Topics...)
			case len(all.Topics) == 0:
				cmd.PrintErrln("nothing is held, and no topic is paused")
				return nil
			}
			t := table{out: cmd.OutOrStdout()}
			t.add("TOPIC", "HELD", "PARKED", "RELEASES", "NEXT DUE")
			for _, topic := range all.Topics {
				releases, next := "running", "-"
				if topic.Paused {
					releases = "paused"
				}
				if topic.Held > 0 {
					next = fullTime(topic.NextDue, all.Now)
				}
				t.add(topic.Topic, humanize.Comma(topic.Held), humanize.Comma(topic.Parked), releases, next)
			}
			return t.flush()
		}),
	}
}

func (p *pending) pauseCommand(paused bool) *cobra.Command {
	use, short := "resume TOPIC", "Release a paused topic's messages again, starting with the overdue ones"
	if paused {
		use, short = "pause TOPIC", "Stop releasing a topic's messages; its sends are still accepted"
	}
	return &cobra.Command{
		Use: use, Short: short, Args: oneArgument("topic"),
		RunE: work(func(cmd *cobra.Command, args []string) error {
			topic, err := p.api.SetPaused(cmd.Context(), args[0], paused)
			if err != nil {
				return err
			} else if p.asJSON {
				return printJSON(cmd.OutOrStdout(), topic)
			}
			line := cmd.Name() + "d %s, which has %s\n"
			if !topic.Changed && paused {
				line = "%s was paused already, and has %s\n"
			} else if !topic.Changed {
				line = "%s was not paused, and has %s\n"
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), line, printable(topic.Topic.Topic), plural(topic.Held, "held message"))
			return err
		}),
	}
}
