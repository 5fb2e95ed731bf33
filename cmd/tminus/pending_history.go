package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

func (p *pending) historyCommand() *cobra.Command {
	var topic string
	limit := 100
	cmd := &cobra.Command{
		Use:   "history ID",
		Short: "Tell what has happened to a message or a timer, also after it has gone",
		Long: `Tell what has happened to the messages with an id, a key or a timer's name, oldest first.
The exit status is 1 if nothing is known.`,
		Example: "  tminus pending history order-17",
		Args:    oneArgument("message id, key or timer"),
		RunE: work(func(cmd invocation) error {
			found, err := p.api.History(cmd.Context(), cmd.args[0], topic, limit)
			switch {
			case err != nil:
				return err
			case found.KeptFor == "":
				return errors.New("the server keeps no history; start it with --history 72h")
			case len(found.Events) == 0:
				return fmt.Errorf("not found: nothing has happened to %.200q in the last %s; it was never delayed, "+
					"or its transaction has not committed, or it ended too long ago", cmd.args[0], found.KeptFor)
			case found.More:
				cmd.PrintErrln("there may be more; raise --limit, or give --topic")
			}
			if p.asJSON {
				return printJSON(cmd.stdout, found.Events...)
			}
			return printHistory(cmd.stdout, found.Events)
		}),
	}
	cmd.Flags().Var(flagvalue.NonEmpty(&topic), "topic", "look only in this `topic`")
	cmd.Flags().Var(flagvalue.Count(&limit), "limit", "print no more than this many of the latest events")
	return cmd
}

func printHistory(w io.Writer, events []adminapi.Event) error {
	t := table{out: w}
	t.add("AT ("+time.Now().Format("MST")+")", "EVENT", "MESSAGE ID", "TOPIC", "BY", "DETAILS")
	for _, e := range events {
		by := strings.Join(strings.Fields(e.Account+" "+e.Address+" "+e.Protocol), " ")
		t.add(e.At.Time().Format(localLayout+".000"), e.Event, clip(cmp.Or(e.UniqueKey, e.ID), 64), e.Topic,
			cmp.Or(by, "-"), detailsOf(&e))
	}
	return t.flush()
}

func detailsOf(e *adminapi.Event) string {
	details := []string{"due " + e.Due.Time().Format(localLayout)}
	if e.WasDue != 0 {
		details[0] += ", was " + e.WasDue.Time().Format(localLayout)
	}
	if e.Delivery != nil {
		late := delay.FormatDuration(time.Duration(e.LateMs) * time.Millisecond)
		details[0] = fmt.Sprintf("to %s, queue %d, offset %d; %s late", e.Broker, e.Queue, e.Offset, late)
	}
	if e.MaybeSent {
		details = append(details, "an unconfirmed send of it may arrive too")
	}
	if e.Note != "" {
		details = append(details, e.Note)
	}
	return strings.Join(details, "; ")
}
