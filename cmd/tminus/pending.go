package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

// pending is what the subcommands share.
type pending struct {
	api    adminapi.Client
	asJSON bool
}

func pendingCommand() *cobra.Command {
	p := &pending{}
	cmd := &cobra.Command{
		Use:   "pending",
		Short: "List, cancel, move, hand over and back up held messages",
		Long: `Work on the messages that a running tminus holds, through its admin address.

An ID is whichever you have: the message id that the client shows (UNIQ_KEY),
the TMINUS_ID, a key such as an order number, or a timer's name.`,
		Example: "  tminus pending list --topic orders\n  tminus pending cancel order-17\n" +
			"  tminus pending reschedule order-18 --by 10m",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	p.connect(cmd)
	cmd.AddCommand(p.listCommand(), p.showCommand(), p.historyCommand(), p.topicsCommand(), p.rescheduleCommand(),
		p.editCommand(adminapi.Cancel, "Cancel a message, so that it is not sent from now on", new(adminapi.Edit)),
		p.editCommand(adminapi.Release, "Make a message due now", new(adminapi.Edit)),
		p.retryCommand(), p.moveCommand(), p.handoverCommand(),
		p.pauseCommand(true), p.pauseCommand(false), p.purgeCommand(), p.exportCommand(), p.importCommand())
	return cmd
}

// connect gives a command, and those below it, the flags that say where the server is.
func (p *pending) connect(cmd *cobra.Command) {
	var addr string
	cmd.PersistentPreRunE = func(*cobra.Command, []string) (err error) {
		p.api.Token = strings.TrimSpace(cmp.Or(p.api.Token, os.Getenv("TMINUS_ADMIN_TOKEN")))
		p.api.Base, err = adminapi.ParseBase(
			strings.TrimSpace(cmp.Or(addr, os.Getenv("TMINUS_ADMIN"), "127.0.0.1:9880")))
		if err != nil {
			return fmt.Errorf("--admin: %w", err)
		}
		return nil
	}
	fs := cmd.PersistentFlags()
	fs.StringVar(&addr, "admin", "", "the server's admin `address`, or a URL (or TMINUS_ADMIN; default 127.0.0.1:9880)")
	fs.StringVar(&p.api.Token, "admin-token", "",
		"the server's `token` (or TMINUS_ADMIN_TOKEN, which other users cannot see)")
	jsonFlag(fs, &p.asJSON)
}

// oneArgument takes a word that is not blank.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || strings.TrimSpace(args[0]) == "" {
			return fmt.Errorf("name one %s; see %s --help", what, cmd.CommandPath())
		}
		return nil
	}
}

func filterFlags(fs *pflag.FlagSet, f *adminapi.Filter) {
	fs.SortFlags = false
	fs.Var(flagvalue.NonEmpty(&f.Topic), "topic", "only this `topic`")
	fs.Var(flagvalue.NonEmpty(&f.Key), "key", "only with this `key`, message id, TMINUS_ID or timer's name")
	fs.Var(flagvalue.Count(&f.Level), "level", "only this DELAY level")
	fs.Var(flagvalue.New(&f.State, adminapi.ParseState, flagvalue.Text), "state",
		"only in this `state`: waiting, in-flight, parked or unconfirmed")
	const forms = ": \"2027-03-01 12:30:00\" in local time, RFC 3339, \"now\", or from now, like 2h or -10m"

	fs.Var(flagvalue.New(&f.DueAfter, parseBound, flagvalue.Unshown), "due-after",
		"only due at or after this `time`"+forms)
	fs.Var(flagvalue.New(&f.DueBefore, parseBound, flagvalue.Unshown), "due-before",
		"only due at or before this `time`")
}

func parseBound(text string) (adminapi.Time, error) {
	now := time.Now()
	if d, err := adminapi.ParseShift(text); err == nil || strings.EqualFold(text, "now") {
		return adminapi.Time(max(now.Add(d).UnixMilli(), 1)), nil
	}
	t, err := readTime(text, now.Location())
	return adminapi.Time(max(t.UnixMilli(), 1)), err // 0 would be no bound
}

// relative says how far t is from now, in two units at most.
func relative(t, now adminapi.Time) string {
	d := t.Time().Sub(now.Time())
	unit := 100 * time.Millisecond
	switch abs := d.Abs(); {
	case abs >= 24*time.Hour:
		unit = time.Hour
	case abs >= time.Hour:
		unit = time.Minute
	case abs >= 10*time.Second:
		unit = time.Second
	}
	switch d = d.Round(unit); {
	case d == 0:
		return "now"
	case d < 0:
		return delay.FormatDuration(d.Abs()) + " ago"
	}
	return "in " + delay.FormatDuration(d)
}

func fullTime(t, now adminapi.Time) string {
	return fmt.Sprintf("%s (%s)", t.Time().Format(exactLayout), relative(t, now))
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
