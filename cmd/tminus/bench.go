package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/bench"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

func benchCommand() *cobra.Command {
	cfg, asJSON := bench.DefaultConfig(), false
	var access accessFlags
	cmd := &cobra.Command{
		Use:   "bench ADDR",
		Short: "Measure the send rate and the lateness of any endpoint",
		Long: `Measure the endpoint whose name server is at ADDR: tminus, or RocketMQ itself.

  send    plain sends a second, with --in-flight at a time
  pull    messages pulled a second, 32 at a time (only if --run names it)
  steady  lateness at a consumer, for --rate delayed messages a second
  burst   lateness in the queue, for --burst messages that fall due at one instant

With --protocol grpc, ADDR is tminus or the gRPC port of Apache's proxy, which needs
--topic and --group. There is then no pull and no burst, but there is:

  receive  messages received a second, 32 at a time, and acknowledged one by one

It writes hundreds of megabytes to a topic of its own, which it deletes afterwards.`,
		Example: "  tminus bench 127.0.0.1:9876\n" +
			"  tminus bench 10.0.0.1:9876 --property TIMER_DELIVER_MS --run steady,burst --json\n" +
			"  tminus bench 10.0.0.1:8081 --protocol grpc --topic bench --group bench",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one endpoint, as in: tminus bench 127.0.0.1:9876")
			}
			nameServers, err := client.ParseAddrs(args[0])
			if err != nil {
				return err
			}
			if cfg.Endpoint, err = access.endpoint(nameServers); err != nil {
				return err
			}
			if cfg.GRPC {
				useGRPCDefaults(&cfg, cmd.Flags())
			}
			return cfg.Validate()
		},
		RunE: work(func(cmd invocation) error {
			cfg.Progress = progress(cmd.stderr)
			return bench.Run(cmd.Context(), cfg, func(r bench.Result) error {
				if asJSON {
					return printJSON(cmd.stdout, r)
				}
				return cmd.print(describeResult(r))
			})
		}),
	}
	fs := cmd.Flags()
	fs.SortFlags = false
	protocolFlag(fs, &cfg.GRPC)
	fs.StringSliceVar(&cfg.Run, "run", cfg.Run, "the `measurements` to make")
	fs.StringVar(&cfg.Property, "property", cfg.Property,
		"the `property` that asks for the delay: "+
			"__STARTDELIVERTIME, TIMER_DELIVER_MS, TIMER_DELAY_MS, TIMER_DELAY_SEC or DELAY")
	fs.Var(flagvalue.New(&cfg.Levels, delay.ParseLevels, delay.Levels.String), "levels",
		"the endpoint's level `table`, for DELAY (default: the broker's own)")
	fs.StringVar(&cfg.Topic, "topic", "", "an existing `topic` that nothing else uses (default: a new one)")
	fs.StringVar(&cfg.Group, "group", cfg.Group, "the producer and consumer `group`")
	fs.IntVar(&cfg.Size, "size", cfg.Size, "`bytes` in each body")
	fs.IntVar(&cfg.InFlight, "in-flight", cfg.InFlight, "the `number` of sends, or acknowledgements, at a time")
	fs.Var(flagvalue.Duration(&cfg.WarmUp), "warm-up", "how long each measurement runs before it counts")
	fs.Var(flagvalue.Duration(&cfg.Duration), "duration", "how long send and steady run")
	fs.IntVar(&cfg.Rate, "rate", cfg.Rate, "the `number` of messages a second in steady")
	fs.Var(flagvalue.Duration(&cfg.Delay), "delay", "each message's delay in steady")
	fs.IntVar(&cfg.Burst, "burst", cfg.Burst, "the `number` of messages in burst")
	fs.BoolVar(&cfg.Bystander, "bystander", false,
		"also take the lateness of a second topic, of its own, while the burst drains")
	fs.Var(flagvalue.Duration(&cfg.Lead), "lead", "the time allowed for sending the burst; 0 works it out from a trial")
	fs.Var(flagvalue.Duration(&cfg.Patience), "timeout", "how long nothing may arrive before the rest count as missing")
	flagvalue.Formerly(fs, "timeout", "patience")
	jsonFlag(fs, &asJSON)
	access.add(fs, "")
	return cmd
}

func useGRPCDefaults(cfg *bench.Config, fs *pflag.FlagSet) {
	defaults := bench.DefaultGRPCConfig()
	if !fs.Changed("run") {
		cfg.Run = defaults.Run
	}
	if !fs.Changed("property") {
		cfg.Property = defaults.Property
	}
}

func describeResult(r bench.Result) string {
	var b strings.Builder
	switch {
	case r.Skipped != "":
		return fmt.Sprintf("%-7s skipped: %s", r.Name, r.Skipped)
	case r.Delivery == nil:
		fmt.Fprintf(&b, "%-7s %.0f a second: %d plain messages of %d bytes", r.Name, r.PerSecond, r.Messages, r.Size)
	default:
		fmt.Fprintf(&b, "%-7s late by p50 %.1f ms, p99 %.1f ms, at most %.1f ms; %d early, %d missing, %d repeated\n",
			r.Name, r.P50, r.P99, r.Max, r.Early, r.Missing, r.Repeated)
		fmt.Fprintf(&b, "        %d messages of %d bytes with %s, accepted at %.0f a second", r.Messages, r.Size,
			r.Property, r.PerSecond)
	}
	if r.Retried > 0 {
		fmt.Fprintf(&b, "; %d answered \"busy\" and sent again", r.Retried)
	}
	if other := r.Bystander; other != nil {
		fmt.Fprintf(&b, "\n        another topic meanwhile: late by p50 %.1f ms, p99 %.1f ms", other.P50, other.P99)
	}
	if r.Delivery != nil && r.Early > 0 {
		fmt.Fprintf(&b, "\n        EARLY by up to %.1f ms: this endpoint does not honour %s", -r.Min, r.Property)
	}
	return b.String()
}

// progress draws a bar on a terminal, and otherwise names each step as it starts.
func progress(w io.Writer) func(step string, done float64) {
	var current string
	var drawn bar
	return func(step string, done float64) {
		if step != current {
			current = step
			drawn = newShareBar(w, step)
			if !isTerminal(w) {
				_, _ = fmt.Fprintln(w, step+"...")
			}
		}
		drawn.setShare(done)
	}
}
