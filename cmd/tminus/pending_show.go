package main

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

func (p *pending) showCommand() *cobra.Command {
	var filter adminapi.Filter
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a message, with its properties and its body",
		Args:  oneArgument("message id or key"),
		RunE: work(func(cmd invocation) error {
			filter.Key = cmd.args[0]
			page, err := p.api.List(cmd.Context(), filter, "", listPage)
			// As for an edit, unconfirmed copies count only if nothing else matches.
			isCopy := func(m adminapi.Message) bool { return m.State == adminapi.Unconfirmed }
			if others := slices.DeleteFunc(slices.Clone(page.Messages), isCopy); len(others) > 0 {
				page.Messages = others
			}
			switch {
			case err != nil:
				return err
			case len(page.Messages) == 0:
				return p.notHeld(cmd, filter.Topic)
			case len(page.Messages) > 1:
				return cmp.Or(p.printMatches(cmd.stdout, page.Messages, page.Now),
					fmt.Errorf("several messages have the key %.200q; name one by its TMINUS_ID", cmd.args[0]))
			}
			d, err := p.api.Show(cmd.Context(), page.Messages[0].ID)
			if err != nil {
				return err
			} else if p.asJSON {
				return printJSON(cmd.stdout, d)
			}
			return printDetail(cmd.stdout, d, page.Now)
		}),
	}
	cmd.Flags().Var(flagvalue.NonEmpty(&filter.Topic), "topic", "look only in this `topic`")
	return cmd
}

// notHeld says how the message has ended, if the server remembers that.
func (p *pending) notHeld(cmd invocation, topic string) error {
	var ended *adminapi.Event
	if found, _ := p.api.History(cmd.Context(), cmd.args[0], topic, 1); len(found.Events) > 0 { // or it is not known
		ended = &found.Events[0]
	}
	return errors.New(adminapi.NoMatch(cmd.args[0], topic, false, ended))
}

func printDetail(w io.Writer, d adminapi.Detail, now adminapi.Time) error {
	accepted := ""
	if d.Accepted != 0 { // a damaged message may have lost it
		accepted = fullTime(d.Accepted, now)
	}
	t := table{out: w}
	for _, row := range [][2]string{
		{"Message id", d.UniqueKey}, {"TMINUS_ID", d.ID}, {"Topic", d.Topic}, {"Timer", d.Timer},
		{"Queue", fmt.Sprintf("%d on %s", d.Queue, d.Broker)},
		{"State", stateOf(d.Message)}, {"Remark", d.Remark}, {"Due", fullTime(d.Due, now)},
		{"Level", strconv.Itoa(d.Level)},
		{"Accepted", accepted}, {"Group", d.Group}, {"Account", d.AccessKey}, {"Keys", strings.Join(d.Keys, " ")},
		{"Tag", d.Tag},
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
