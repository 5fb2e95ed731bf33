package main

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

const listPage = 1000

func (p *pending) listCommand() *cobra.Command {
	var filter adminapi.Filter
	var limit int
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List held messages, soonest first",
		Example: "  tminus pending list --topic orders --due-before 1h\n  tminus pending list --state parked --json",
		Args:    cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error {
			out := messageTable{table: table{out: cmd.OutOrStdout()}}
			for left, cursor := cmp.Or(limit, math.MaxInt), ""; ; {
				page, err := p.api.List(cmd.Context(), filter, cursor, min(left, listPage))
				if err == nil && p.asJSON {
					err = printJSON(out.out, page.Messages...)
				} else if err == nil {
					err = out.print(page.Messages, page.Now)
				}
				switch left -= len(page.Messages); {
				case err != nil:
					return err
				case p.asJSON:
				case cursor == "" && len(page.Messages) == 0:
					cmd.PrintErrln("no held message matches")
				case left == 0 && page.Next != "":
					cmd.PrintErrln("more match; raise --limit, or leave it out")
				}
				if cursor = page.Next; cursor == "" || left == 0 {
					return nil
				}
			}
		}),
	}
	filterFlags(cmd.Flags(), &filter)
	cmd.Flags().Var(flagvalue.Count(&limit), "limit", "print no more than this (default: every match)")
	return cmd
}

type messageTable struct {
	table
	// exact shows the ids that tell a producer's retries apart, in place of those that clients show.
	exact bool
}

func (t *messageTable) print(messages []adminapi.Message, now adminapi.Time) error {
	if len(messages) > 0 && t.widths == nil {
		heading := "MESSAGE ID"
		if t.exact {
			heading = "TMINUS_ID"
		}
		t.add(heading, "TOPIC", "DUE ("+time.Now().Format("MST")+")", "WHEN", "LEVEL", "STATE", "TAG", "KEYS")
	}
	for _, m := range messages {
		id := m.UniqueKey
		if t.exact {
			id = m.ID
		}
		t.add(clip(id, 64), m.Topic, localTime(m.Due), relative(m.Due, now), strconv.Itoa(m.Level), stateOf(m),
			clip(cmp.Or(m.Tag, "-"), 32), clip(cmp.Or(strings.Join(m.Keys, " "), "-"), 200))
	}
	return t.flush()
}

// clip keeps one message from widening every row. show and --json have the whole.
func clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

func stateOf(m adminapi.Message) string {
	if m.Paused && m.State == adminapi.Waiting {
		return "waiting (paused)"
	}
	return strings.ReplaceAll(string(m.State), "_", "-")
}

func (p *pending) showCommand() *cobra.Command {
	var filter adminapi.Filter
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a message, with its properties and its body",
		Args:  oneArgument("message id or key"),
		RunE: work(func(cmd *cobra.Command, args []string) error {
			filter.Key = args[0]
			page, err := p.api.List(cmd.Context(), filter, "", listPage)
			switch {
			case err != nil:
				return err
			case len(page.Messages) == 0:
				return fmt.Errorf("not found: no held message has the id or key %.200q; it has been delivered or cancelled, or was never held", args[0])
			case len(page.Messages) > 1:
				return cmp.Or(p.printMatches(cmd.OutOrStdout(), page.Messages, page.Now),
					fmt.Errorf("several messages have the key %.200q; name one by its TMINUS_ID", args[0]))
			}
			d, err := p.api.Show(cmd.Context(), page.Messages[0].ID)
			if err != nil {
				return err
			} else if p.asJSON {
				return printJSON(cmd.OutOrStdout(), d)
			}
			return printDetail(cmd.OutOrStdout(), d, page.Now)
		}),
	}
	nameFlag(cmd.Flags(), &filter.Topic, "topic", "look only in this `topic`")
	return cmd
}

func (p *pending) printMatches(w io.Writer, messages []adminapi.Message, now adminapi.Time) error {
	if p.asJSON {
		return printJSON(w, messages...)
	}
	return (&messageTable{table: table{out: w}, exact: true}).print(messages, now)
}

func printDetail(w io.Writer, d adminapi.Detail, now adminapi.Time) error {
	t := table{out: w}
	for _, row := range [][2]string{
		{"Message id", d.UniqueKey}, {"TMINUS_ID", d.ID}, {"Topic", d.Topic}, {"Queue", fmt.Sprintf("%d on %s", d.Queue, d.Broker)},
		{"State", stateOf(d.Message)}, {"Remark", d.Remark}, {"Due", fullTime(d.Due, now)}, {"Level", strconv.Itoa(d.Level)},
		{"Accepted", fullTime(d.Accepted, now)}, {"Group", d.Group}, {"Account", d.AccessKey}, {"Keys", strings.Join(d.Keys, " ")}, {"Tag", d.Tag},
	} {
		if row[1] != "" {
			t.add(row[:]...)
		}
	}
	heading := "Properties"
	for _, name := range slices.Sorted(maps.Keys(d.Properties)) {
		t.add(heading, printable(name)+" = "+printable(d.Properties[name]))
		heading = ""
	}
	t.add("Body", strings.TrimSuffix(humanize.IBytes(uint64(len(d.Body)+len(d.Binary)))+", "+d.BodyNote, ", "))
	if err := t.flush(); err != nil {
		return err
	}
	body := strings.TrimSuffix(hex.Dump(d.Binary), "\n")
	if d.Binary == nil {
		lines := strings.Split(strings.TrimSuffix(d.Body, "\n"), "\n")
		for i := range lines {
			lines[i] = printable(lines[i])
		}
		body = strings.Join(lines, "\n")
	}
	_, err := fmt.Fprintf(w, "\n%s\n", body)
	return err
}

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
