package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

// bulkStep keeps the progress bar moving, and an interrupt quick.
const bulkStep = 512

// inSteps repeats a request until it has been through total messages. step sends the request.
func inSteps(
	cmd invocation, doing string, total int64, request *adminapi.Bulk,
	step func(context.Context) (adminapi.Progress, error),
) (done adminapi.Progress, err error) {
	bar := newBar(cmd.stderr, doing, total, inMessages)
	defer bar.close()
	request.Limit = bulkStep
	for more := true; more; more = request.Cursor != "" {
		if cmd.Context().Err() != nil {
			return done, errors.New("interrupted; the rest are as they were, and it is safe to run this again")
		}
		one, err := step(context.WithoutCancel(cmd.Context())) // a step is finished, so that the count is true
		done.Add(one)
		request.Cursor = one.Next
		if err != nil {
			return done, err
		}
		bar.add(one.Seen)
	}
	return done, nil
}

var reasons = map[adminapi.Reason]string{
	adminapi.Busy:          "being delivered or changed just then",
	adminapi.IsParked:      "parked; retry or cancel them",
	adminapi.IsPaused:      "in a paused topic, and a broker cannot pause; resume it",
	adminapi.DueSoon:       "due within seconds, so tminus delivers them itself",
	adminapi.NoFit:         "the broker cannot deliver them within --max-late of their time",
	adminapi.BrokerDown:    "their broker is not available",
	adminapi.BrokerRefuses: "their broker refuses them",
	adminapi.CannotBeSent:  "they cannot be sent",
	adminapi.NoQueue:       "the other broker has no queue for them",
}

// printProgress says what was done, and what was left.
func (p *pending) printProgress(cmd invocation, did string, done adminapi.Progress) error {
	if p.asJSON {
		return printJSON(cmd.stdout, done)
	}
	text := did + " " + plural(done.Changed, "message")
	if done.MaybeSent > 0 {
		text += "; " + plural(done.MaybeSent, "message") + " of those may have been sent before, and may arrive twice"
	}
	now := adminapi.Time(time.Now().UnixMilli())
	for _, left := range done.Left {
		text += fmt.Sprintf("\nleft %s, the last due %s: %s", plural(left.Count, "message"),
			fullTime(left.LastDue, now), cmp.Or(reasons[left.Reason], printable(string(left.Reason))))
		if left.Example != "" {
			text += "\n  for example: " + printable(left.Example)
		}
	}
	return cmd.print(text)
}

// finish prints the progress, and fails if anything was left.
func (p *pending) finish(cmd invocation, did string, done adminapi.Progress, err error) error {
	if err == nil && len(done.Left) > 0 {
		err = fmt.Errorf("not all were %s; it is safe to run this again", did)
	}
	return cmp.Or(p.printProgress(cmd, did, done), err)
}

// retryCommand takes an id, or else filters.
func (p *pending) retryCommand() *cobra.Command {
	var request adminapi.Bulk
	cmd := &cobra.Command{
		Use:   "retry (ID | FILTERS | --all)",
		Short: "Try parked messages again",
		Long: `Try a parked message again, or without an ID every parked message that matches. Each is due at
once, and keeps its place in the order. One that its broker still refuses is parked again.

If several messages have the ID, they are listed and nothing is changed, unless --all is given. The exit
status is 1 if a message was not changed, or if nothing has the ID.`,
		Example: "  tminus pending retry order-17\n  tminus pending retry --topic orders\n  tminus pending retry --all",
		Args: func(cmd *cobra.Command, args []string) error {
			switch others := changed(cmd.Flags(), "key", "level", "state", "due-after", "due-before"); {
			case len(args) > 0 && len(others) > 0:
				return fmt.Errorf("%s does not go with an ID; leave one of them out", others[0])
			case len(args) > 0:
				return oneArgument("message id or key")(cmd, args)
			case request.Filter == adminapi.Filter{} && !request.All:
				return errors.New("name one message id or key, or give --topic or another filter, or --all")
			case request.State != "" && request.State != adminapi.Parked:
				return errors.New("only parked messages are retried; leave --state out")
			}
			return nil
		},
		RunE: work(func(cmd invocation) error {
			if len(cmd.args) > 0 {
				return p.edit(cmd, adminapi.Retry, adminapi.Edit{Topic: request.Topic, All: request.All})
			}
			request.State = adminapi.Parked
			count, err := p.api.Count(cmd.Context(), request.Filter)
			if err != nil {
				return err
			}
			done, err := inSteps(cmd, "retrying", count.Count, &request,
				func(ctx context.Context) (adminapi.Progress, error) { return p.api.RetryAll(ctx, request) })
			return p.finish(cmd, "retried", done, err)
		}),
	}
	filterFlags(cmd.Flags(), &request.Filter)
	cmd.Flags().BoolVar(&request.All, "all", false, "every message that has the ID, or with no ID every parked one")
	return cmd
}

func (p *pending) moveCommand() *cobra.Command {
	var request adminapi.Move
	cmd := &cobra.Command{
		Use:   "move --from-broker A --to-broker B",
		Short: "Give one broker's held messages to another",
		Long: `Have the messages that are held for one broker delivered to another. They keep their ids and due
times, and parked ones stay parked. It is safe to stop, and to run again. The exit status is 1 if some are left.`,
		Example: "  tminus pending move --from-broker broker-a --to-broker broker-b --topic orders",
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if request.From == "" || request.To == "" {
				return errors.New("name both brokers, with --from-broker and --to-broker; tminus status lists them")
			}
			return nil
		},
		RunE: work(func(cmd invocation) error {
			count, err := p.api.Count(cmd.Context(), request.Filter)
			if err != nil {
				return err
			}
			done, err := inSteps(cmd, "moving", count.Count, &request.Bulk,
				func(ctx context.Context) (adminapi.Progress, error) { return p.api.Move(ctx, request) })
			if err == nil && done.Changed == 0 && len(done.Left) == 0 {
				cmd.PrintErrf("nothing that matches is held for broker %s; tminus status lists the brokers\n",
					printable(request.From))
			}
			return p.finish(cmd, "moved", done, err)
		}),
	}
	cmd.Flags().Var(flagvalue.NonEmpty(&request.From), "from-broker", "the `broker` that they are held for")
	cmd.Flags().Var(flagvalue.NonEmpty(&request.To), "to-broker", "the `broker` that is to get them")
	filterFlags(cmd.Flags(), &request.Filter)
	return cmd
}
