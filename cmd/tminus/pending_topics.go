package main

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/adminapi"
)

func (p *pending) topicsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "topics",
		Short: "Count what each topic has held and parked, and show which are paused",
		Args:  cobra.NoArgs,
		RunE: work(func(cmd invocation) error {
			all, err := p.api.Topics(cmd.Context())
			switch {
			case err != nil:
				return err
			case p.asJSON:
				return printJSON(cmd.stdout, all.Topics...)
			case len(all.Topics) == 0:
				cmd.PrintErrln("nothing is held, and no topic is paused")
				return nil
			}
			t := table{out: cmd.stdout}
			// Most clusters never have unconfirmed copies, so their column comes only with one.
			copies := slices.ContainsFunc(all.Topics, func(t adminapi.Topic) bool { return t.Unconfirmed > 0 })
			addRow := func(cells ...string) {
				if !copies {
					cells = cells[:len(cells)-1]
				}
				t.add(cells...)
			}
			addRow("TOPIC", "HELD", "PARKED", "RELEASES", "NEXT DUE", "UNCONFIRMED")
			for _, topic := range all.Topics {
				releases, next := "running", "-"
				if topic.Paused {
					releases = "paused"
				}
				if topic.Held > 0 {
					next = fullTime(topic.NextDue, all.Now)
				}
				addRow(topic.Topic, humanize.Comma(topic.Held), humanize.Comma(topic.Parked), releases, next,
					humanize.Comma(topic.Unconfirmed))
			}
			return t.flush()
		}),
	}
}

func (p *pending) pauseCommand(paused bool) *cobra.Command {
	use, short := "resume TOPIC", "Release a paused topic's messages again, starting with the overdue ones"
	if paused {
		use = "pause TOPIC"
		short = "Stop releasing a topic's messages; its sends are still accepted"
	}
	return &cobra.Command{
		Use: use, Short: short, Args: oneArgument("topic"),
		RunE: work(func(cmd invocation) error {
			topic, err := p.api.SetPaused(cmd.Context(), cmd.args[0], paused)
			if err != nil {
				return err
			} else if p.asJSON {
				return printJSON(cmd.stdout, topic)
			}
			line := cmd.Name() + "d %s, which has %s"
			if !topic.Changed && paused {
				line = "%s was paused already, and has %s"
			} else if !topic.Changed {
				line = "%s was not paused, and has %s"
			}
			line = fmt.Sprintf(line, printable(topic.Topic.Topic), plural(topic.Held, "held message"))
			if topic.Note != "" {
				line += "; " + printable(topic.Note)
			}
			return cmd.print(line)
		}),
	}
}
