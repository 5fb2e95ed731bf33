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

func (p *pending) editCommand(verb adminapi.Verb, short string, edit *adminapi.Edit) *cobra.Command {
	cmd := &cobra.Command{
		Use:   string(verb) + " ID",
		Short: short,
		Long: short + `.

ID is the message id that the client shows, the TMINUS_ID, a key, or a timer's name. If
several messages have it, they are listed and nothing is changed, unless --all is given. The exit status
is 1 if a message was not changed, or none is found. A note follows the answer if the
message may have been delivered already, or cannot go now.`,
		Args: oneArgument("message id or key"),
		RunE: work(func(cmd invocation) error { return p.edit(cmd, verb, *edit) }),
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(flagvalue.NonEmpty(&edit.Topic), "topic", "look only in this `topic`")
	cmd.Flags().BoolVar(&edit.All, "all", false, "change every message that has the key")
	return cmd
}

func (p *pending) edit(cmd invocation, verb adminapi.Verb, edit adminapi.Edit) error {
	answer, err := p.api.Edit(cmd.Context(), verb, cmd.args[0], edit)
	return cmp.Or(p.printResults(cmd.stdout, answer), err)
}

func (p *pending) printResults(w io.Writer, answer adminapi.Results) error {
	switch {
	case p.asJSON && answer.Outcome == adminapi.NotFound && len(answer.Results) == 0:
		return printJSON(w, struct {
			Outcome adminapi.Outcome `json:"outcome"`
			Ended   *adminapi.Event  `json:"ended,omitempty"`
		}{answer.Outcome, answer.Ended})
	case p.asJSON:
		return printJSON(w, answer.Results...)
	case answer.Outcome == adminapi.Ambiguous:
		var matches []adminapi.Message
		for _, r := range answer.Results {
			matches = append(matches, r.Message)
		}
		return p.printMatches(w, matches, answer.Now)
	case answer.Error != "" && len(answer.Results) == 1:
		return nil // the error says it all
	}
	var b strings.Builder
	for _, r := range answer.Results {
		m := r.Message
		fmt.Fprintf(&b, "%s %s in %s", strings.ReplaceAll(string(r.Outcome), "_", " "), printable(m.UniqueKey),
			printable(m.Topic))
		switch r.Outcome {
		case adminapi.Cancelled:
			b.WriteString(", which was due " + fullTime(m.Due, answer.Now))
		case adminapi.Rescheduled:
			b.WriteString(", now due " + fullTime(m.Due, answer.Now))
		default:
		}
		if r.Note != "" {
			b.WriteString("; " + printable(r.Note))
		}
		b.WriteString("\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (p *pending) rescheduleCommand() *cobra.Command {
	var edit adminapi.Edit
	cmd := p.editCommand(adminapi.Reschedule, "Give a message a new due time, under the same id", &edit)
	cmd.Use += " (--delay 30m | --by 10m | --at TIME)"
	duration := func(s string) (string, error) {
		_, err := adminapi.ParseShift(s)
		return s, err
	}
	fs := cmd.Flags()
	fs.Var(flagvalue.New(&edit.Delay, duration, flagvalue.Text), "delay",
		"make it due this `duration` from now, like 90s, 30m or 7d")
	fs.Var(flagvalue.New(&edit.By, duration, flagvalue.Text), "by",
		"postpone it by this `duration`; a negative one brings it forward")
	instant := func(s string) (adminapi.Time, error) {
		t, err := readTime(s, time.Local)
		return adminapi.Time(max(delay.DueAt(t), 1)), err
	}
	fs.Var(flagvalue.New(&edit.Due, instant, flagvalue.Unshown), "at",
		"make it due at this `time`: RFC 3339, \"2027-03-01 12:30:00\" in local time, or epoch milliseconds")
	fs.Var(flagvalue.New(&edit.IfDue, instant, flagvalue.Unshown), "if-due",
		"change it only if it is due at this `time`, to the millisecond, as show prints it")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if len(changed(fs, "delay", "by", "at")) != 1 {
			return errors.New("say when with one of --delay, --by and --at")
		}
		return nil
	}
	return cmd
}
