package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/adminapi"
)

// purgeStep keeps the progress bar moving, and an interrupt quick.
const purgeStep = 8192

func (p *pending) purgeCommand() *cobra.Command {
	request, yes := adminapi.Purge{Limit: purgeStep}, false
	cmd := &cobra.Command{
		Use:   "purge (--topic TOPIC | --all)",
		Short: "Cancel every message that matches",
		Long: `Cancel every message that matches, parked ones included. It shows the count and asks
first. What is accepted after the count is spared, and so are unconfirmed copies. The
exit status is 1 if it is too late for some.`,
		Example: "  tminus pending purge --topic coupons\n  tminus pending purge --state parked --yes",
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if request.Filter == (adminapi.Filter{}) && !request.All {
				return errors.New("say what to purge, with --topic or another filter, or --all for everything")
			}
			return nil
		},
		RunE: work(func(cmd invocation) error {
			count, err := p.api.Count(cmd.Context(), request.Filter)
			if err != nil {
				return err
			}
			total := count.Count - count.Unconfirmed
			if count.Unconfirmed > 0 {
				cmd.PrintErrf("leaving out %s: delivered, and kept only in case the broker loses them\n",
					plural(count.Unconfirmed, "unconfirmed message"))
			}
			if request.State == adminapi.Unconfirmed {
				return errors.New("too late: unconfirmed messages cannot be purged; their copies go by themselves")
			}
			what := plural(total, "held message")
			if request.Topic != "" {
				what += " in topic " + printable(request.Topic)
			}
			if total > 0 && !yes && !confirm(cmd, "Cancel "+what+"? This cannot be undone.") {
				return errors.New("nothing was purged; answer y, or pass --yes")
			}
			request.AcceptedBy = count.Now
			done, err := p.purge(cmd, request, total)
			if err == nil && done.TooLate > 0 {
				err = errors.New("not all were cancelled; list them to see whether any is still held")
			}
			if p.asJSON {
				return cmp.Or(printJSON(cmd.stdout, done), err)
			}
			line := "cancelled " + plural(done.Cancelled, "message")
			if done.MaybeSent > 0 {
				line += "; " + plural(done.MaybeSent, "message") + " of those may have been delivered already"
			}
			if done.TooLate > 0 {
				line += "; too late for " + plural(done.TooLate, "message")
			}
			return cmp.Or(err, cmd.print(line))
		}),
	}
	filterFlags(cmd.Flags(), &request.Filter)
	cmd.Flags().BoolVar(&request.All, "all", false, "with no filter: purge every topic")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (p *pending) purge(cmd invocation, request adminapi.Purge, total int64) (done adminapi.Purged, err error) {
	bar := newBar(cmd.stderr, "purging", total, inMessages)
	defer bar.close()
	for more := total > 0; more; more = request.Cursor != "" {
		if cmd.Context().Err() != nil {
			return done, errors.New("interrupted; the rest were not cancelled")
		}
		// a step is finished, so that the count is true
		step, err := p.api.Purge(context.WithoutCancel(cmd.Context()), request)
		done.Cancelled += step.Cancelled
		done.MaybeSent += step.MaybeSent
		done.TooLate += step.TooLate
		request.Cursor = step.Next
		if err != nil {
			return done, err
		}
		bar.add(step.Cancelled + step.TooLate)
	}
	return done, nil
}

func confirm(cmd invocation, question string) bool {
	cmd.PrintErr(question + " [y/N] ")
	typed := make(chan string, 1)
	go func() { // left behind by an interrupt, as the process then ends
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no input is no
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		if !isTerminal(cmd.InOrStdin()) {
			cmd.PrintErrln()
		}
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		cmd.PrintErrln()
		return false
	}
}
