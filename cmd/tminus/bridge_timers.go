package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/bridge"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

func bridgeTimersCommand() *cobra.Command {
	var delays delayFlags
	var list bool
	cmd := &cobra.Command{
		Use:   "timers",
		Short: "Count the delays that the source has yet to deliver",
		Long: `Count what the source has yet to deliver: DELAY levels, retries, the timers of RocketMQ 5, and with
--from-admin what a tminus holds. It needs only --from. --topic and --group narrow it.`,
	}
	return bridgeStep(cmd, func(*bridgeFlags) {
		flagvalue.Bool(cmd.Flags(), &list, "list", "print each delay, and not the counts")
		delays.add(cmd)
		flagvalue.Bool(cmd.Flags(), &delays.opts.OpenLevels, "open-levels",
			"declare SCHEDULE_TOPIC_XXXX as a read-only topic on a broker that lacks it, such as 4.5.1")
	}, func(cmd invocation, f *bridgeFlags) error {
		out := bufio.NewWriter(cmd.stdout)
		var each func(bridge.Delay) error
		if list {
			each = func(d bridge.Delay) error { return printDelay(out, d, f.asJSON) }
		}
		topics, all, err := bridge.Timers(cmd.Context(), f.cfg, delays.options(), each)
		if err := cmp.Or(err, out.Flush()); err != nil {
			return err
		}
		if !list {
			const heading = "TOPIC\tKIND\tPENDING\tTAKEN OVER\tLAST DUE"
			if err := listRows(cmd.stdout, f.asJSON, topics, heading, describeTopicDelays); err != nil {
				return err
			}
		}
		if f.asJSON {
			_, err = io.WriteString(cmd.stderr, describeUnlisted(all))
			return err
		}
		return cmd.print(fmt.Sprintf("%s%d delay(s) are pending, and %d more have been taken over.",
			describeUnlisted(all), all.Pending, all.TakenOver))
	})
}

func printDelay(w io.Writer, d bridge.Delay, asJSON bool) error {
	if asJSON {
		return printJSON(w, d)
	}
	line := fmt.Sprintf("%s  %-5s  %s  %s", d.Due, d.Kind, printable(d.ID), printable(d.String()))
	if d.TakenOver {
		line += "  (taken over)"
	}
	_, err := fmt.Fprintln(w, line)
	return err
}

func describeTopicDelays(t bridge.TopicDelays) string {
	return fmt.Sprintf("%s\t%s\t%d\t%d\t%s", printable(t.Topic), t.Kind, t.Pending, t.TakenOver, describeDue(t.LastDue))
}

func describeDue(due adminapi.Time) string {
	if due == 0 {
		return "-"
	}
	return fullTime(due, adminapi.Time(time.Now().UnixMilli()))
}

func describeUnlisted(c bridge.Census) string {
	var b strings.Builder
	for _, why := range c.Unlisted {
		fmt.Fprintf(&b, "Not counted: %s.\n", printable(why))
	}
	return b.String()
}

// delayFlags are those of the steps that read the source's delays.
type delayFlags struct{ opts bridge.DelayOptions }

func (d *delayFlags) add(cmd *cobra.Command) {
	addAdminFlags(cmd, "from", &d.opts.Admin, "the admin `address` of a source that is tminus")
	cmd.Flags().Var(flagvalue.New(&d.opts.Levels, delay.ParseLevels, delay.Levels.String), "from-levels",
		"the `table` of DELAY levels that the source runs, like '1s 5s 10s' (default: what its brokers say)")
}

func (d *delayFlags) options() bridge.DelayOptions {
	opts := d.opts
	opts.Admin = withToken(opts.Admin, "from")
	return opts
}

// addAdminFlags adds --from-admin or --to-admin, and its token.
func addAdminFlags(cmd *cobra.Command, side string, api *adminapi.Client, usage string) {
	cmd.Flags().Var(flagvalue.New(&api.Base, adminapi.ParseBase, flagvalue.Text), side+"-admin", usage)
	cmd.Flags().StringVar(&api.Token, side+"-admin-token", "",
		"its `token` (or "+flagvalue.Variable(side+"-admin-token")+", which other users cannot see)")
}

func withToken(api adminapi.Client, side string) adminapi.Client {
	api.Token = strings.TrimSpace(cmp.Or(api.Token, os.Getenv(flagvalue.Variable(side+"-admin-token"))))
	return api
}
