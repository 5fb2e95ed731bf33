package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

func (p *pending) handoverCommand() *cobra.Command {
	var request adminapi.Handover
	var yes bool
	maxLate := time.Minute
	cmd := &cobra.Command{
		Use:   "handover (FILTERS | --all)",
		Short: "Give held messages to the broker's own timer or levels",
		Long: `Give held messages to their broker's own timer or DELAY levels, so that they arrive without tminus.
None is early, and none is planned more than --max-late late. They can no longer be cancelled or changed.

It shows the count and asks first. It says what the broker cannot take, and when the last of that is due.
It is safe to stop, and to run again. The exit status is 1 while any message that matches is still held.`,
		Example: "  tminus pending handover --all --dry-run\n  tminus pending handover --topic orders --max-late 10m",
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if request.Filter == (adminapi.Filter{}) && !request.All {
				return errors.New("say what to hand over, with --topic or another filter, or --all for everything")
			}
			request.MaxLate = delay.FormatDuration(maxLate)
			return nil
		},
		RunE: work(func(cmd invocation) error { return p.handOver(cmd, request, yes) }),
	}
	fs := cmd.Flags()
	filterFlags(fs, &request.Filter)
	fs.BoolVar(&request.All, "all", false, "with no filter: hand over every topic")
	fs.Var(flagvalue.Duration(&maxLate), "max-late", "how much longer than its delay a message's level may be")
	fs.BoolVar(&request.DryRun, "dry-run", false, "only say what would be handed over and left")
	fs.BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (p *pending) handOver(cmd invocation, request adminapi.Handover, yes bool) error {
	count, err := p.api.Count(cmd.Context(), request.Filter)
	if err != nil {
		return err
	}
	held := count.Count - count.Unconfirmed
	question := fmt.Sprintf("Hand %s over to the brokers? They can then no longer be cancelled or changed.",
		plural(held, "held message"))
	if held > 0 && !yes && !request.DryRun && !confirm(cmd, question) {
		return errors.New("nothing was handed over; answer y, or pass --yes")
	}
	var done adminapi.Progress
	if held > 0 { // otherwise it would take what arrives now, without having asked
		done, err = inSteps(cmd, "handing over", count.Count, &request.Bulk,
			func(ctx context.Context) (adminapi.Progress, error) { return p.api.HandOver(ctx, request) })
	}
	if request.DryRun {
		return cmp.Or(p.printProgress(cmd, "would hand over", done), err)
	}
	if err == nil {
		err = p.stillHeld(cmd, request.Filter, done)
	}
	return cmp.Or(p.printProgress(cmd, "handed over", done), err)
}

// stillHeld counts again, since producers may have sent more during the handover.
func (p *pending) stillHeld(cmd invocation, filter adminapi.Filter, done adminapi.Progress) error {
	count, err := p.api.Count(cmd.Context(), filter)
	if err != nil {
		return fmt.Errorf("cannot count what is still held: %w", err)
	}
	var left int64
	for _, l := range done.Left {
		left += l.Count
	}
	switch held := count.Count - count.Unconfirmed; {
	case held > left:
		return fmt.Errorf("tminus still holds %s, of which some came meanwhile; move the producers, and run this again",
			plural(held, "message"))
	case held > 0:
		return fmt.Errorf("tminus still holds %s; keep it running until they are due, or run this again later",
			plural(held, "message"))
	case count.Unconfirmed > 0:
		cmd.PrintErrf("tminus keeps %s in case a broker loses them; they go by themselves\n",
			plural(count.Unconfirmed, "unconfirmed message"))
	}
	return nil
}
