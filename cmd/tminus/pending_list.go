package main

import (
	"cmp"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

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
		RunE: work(func(cmd invocation) error {
			out := messageTable{table: table{out: cmd.stdout}}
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
				cursor = page.Next
				if cursor == "" || left == 0 {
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
		t.add(heading, "TOPIC", "DUE ("+time.Now().Format("MST")+")", "WHEN", "LEVEL", "STATE", "TAG",
			"TIMER", "KEYS")
	}
	for _, m := range messages {
		id := m.UniqueKey
		if t.exact {
			id = m.ID
		}
		t.add(clip(id, 64), m.Topic, m.Due.Time().Format(localLayout), relative(m.Due, now), strconv.Itoa(m.Level),
			stateOf(m), clip(cmp.Or(m.Tag, "-"), 32), clip(cmp.Or(m.Timer, "-"), 128),
			clip(cmp.Or(strings.Join(m.Keys, " "), "-"), 200))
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
	var marks []string
	if m.Paused && m.State == adminapi.Waiting {
		marks = append(marks, "paused")
	}
	if m.MaybeSent && m.State != adminapi.Unconfirmed {
		marks = append(marks, "maybe sent")
	}
	state := strings.ReplaceAll(string(m.State), "_", "-")
	if len(marks) == 0 {
		return state
	}
	return state + " (" + strings.Join(marks, ", ") + ")"
}

func (p *pending) printMatches(w io.Writer, messages []adminapi.Message, now adminapi.Time) error {
	if p.asJSON {
		return printJSON(w, messages...)
	}
	return (&messageTable{table: table{out: w}, exact: true}).print(messages, now)
}
