package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/bridge"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

func bridgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bridge",
		Short: "Move topics and their consumers from one cluster to another",
		Long: `Move topics and their consumers from one cluster to another, without losing a message.

The order is plan, run, cutover for each group, moving the producers, and finish. run goes on
until finish takes its place, and the others are used beside it, with the same --data-dir. Once
it has started, that directory knows the ends, topics and groups, so only accounts and TLS
need repeating.`,
		Example: `  tminus bridge plan --from 10.0.0.1:9876 --to 10.0.1.1:9876 --topic orders --group GID_billing
  tminus bridge run  --from 10.0.0.1:9876 --to 10.0.1.1:9876 --topic orders --group GID_billing
  tminus bridge cutover --group GID_billing
  tminus bridge finish --to-admin 10.0.1.1:9880`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name a step: plan, run, cutover, finish, verify or timers; see tminus bridge --help")
		},
	}
	cmd.AddCommand(bridgePlanCommand(), bridgeRunCommand(), bridgeCutoverCommand(), bridgeFinishCommand(),
		bridgeVerifyCommand(), bridgeTimersCommand())
	return cmd
}

// bridgeFlags are those that every step has.
type bridgeFlags struct {
	cfg                  bridge.Config
	from, to             []string
	fromAccess, toAccess accessFlags
	topics, groups       []string
	asJSON               bool
}

// bridgeStep gives cmd the common flags, with those that own adds among them, and makes it do step.
func bridgeStep(
	cmd *cobra.Command, own func(*bridgeFlags), step func(invocation, *bridgeFlags) error,
) *cobra.Command {
	f := &bridgeFlags{cfg: bridge.DefaultConfig()}
	fs := cmd.Flags()
	fs.SortFlags = false
	fs.Var(flagvalue.New(&f.from, client.ParseAddrs, client.FormatAddrs), "from",
		"the source's name `servers`, as in 'a:9876;b:9876'")
	fs.Var(flagvalue.New(&f.to, client.ParseAddrs, client.FormatAddrs), "to",
		"the target's name `servers`: tminus, or RocketMQ itself")
	fs.StringArrayVar(&f.topics, "topic", nil, "a `topic`, or OLD=NEW to rename it; repeat it, or use commas")
	fs.StringArrayVar(&f.groups, "group", nil, "a consumer `group`, or OLD=NEW to rename it; repeat it, or use commas")
	fs.StringVar(&f.cfg.Dir, "data-dir", f.cfg.Dir, "the `directory` of this bridge's checkpoint")
	own(f)
	jsonFlag(fs, &f.asJSON)
	fs.StringVar(&f.cfg.OwnGroup, "bridge-group", f.cfg.OwnGroup,
		"the `group` in whose name the bridge itself pulls and sends, on both sides")
	flagvalue.Bool(fs, &f.cfg.Adopt, "adopt", "accept new addresses for the clusters that the checkpoint is about")
	f.fromAccess.add(fs, "from-")
	f.toAccess.add(fs, "to-")

	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("%.80q belongs to no flag; write --topic a,b or --topic a --topic b, and see %s --help",
				args[0], cmd.CommandPath())
		}
		return f.read()
	}
	cmd.RunE = work(func(cmd invocation) error {
		f.cfg.Logger = slog.New(slog.NewTextHandler(cmd.stderr, nil))
		return step(cmd, f)
	})
	return cmd
}

func (f *bridgeFlags) read() (err error) {
	if f.cfg.Dir == "" {
		return errors.New("--data-dir is empty; name a directory, or leave it out")
	}
	if f.cfg.From, err = f.fromAccess.endpoint(f.from); err != nil {
		return err
	}
	if f.cfg.To, err = f.toAccess.endpoint(f.to); err != nil {
		return err
	}
	if f.cfg.Topics, err = parseRenames("--topic", f.topics); err != nil {
		return err
	}
	f.cfg.Groups, err = parseRenames("--group", f.groups)
	return err
}

func parseRenames(flag string, values []string) (all []bridge.Rename, err error) {
	for _, value := range values {
		for item := range strings.SplitSeq(strings.TrimRight(value, ", "), ",") {
			r, err := bridge.ParseRename(item)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", flag, err)
			}
			all = append(all, r)
		}
	}
	return all, nil
}

func (f *bridgeFlags) addQueues(cmd *cobra.Command) {
	cmd.Flags().Var(flagvalue.Count(&f.cfg.Queues), "queues",
		"queues on each broker, for a topic that the target lacks (default: as many in all as the source has)")
}

func (f *bridgeFlags) addWait(cmd *cobra.Command, usage string) {
	cmd.Flags().Var(flagvalue.Duration(&f.cfg.Wait), "timeout", usage)
	flagvalue.Formerly(cmd.Flags(), "timeout", "wait")
}

// listRows prints rows as JSON, or as a table whose cells come from cells.
func listRows[Row any](w io.Writer, asJSON bool, rows []Row, heading string, cells func(Row) string) error {
	if asJSON {
		return printJSON(w, rows...)
	}
	t := table{out: w}
	t.add(strings.Split(heading, "\t")...)
	for _, row := range rows {
		t.add(strings.Split(cells(row), "\t")...)
	}
	return t.flush()
}
