package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/bridge"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

func bridgeRunCommand() *cobra.Command {
	var run runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Copy messages until stopped",
		Long: `Copy each queue in order, from where the slowest named group is, with the groups' retries.
It outlasts an outage of either side, and after a stop or a crash goes on where it was.`,
	}
	return bridgeStep(cmd, func(f *bridgeFlags) {
		run.add(cmd, f)
		flagvalue.Bool(cmd.Flags(), &run.opts.Once, "once", "stop when it has caught up")
		f.addWait(cmd, "with --once, how long a queue may be stalled")
	}, func(cmd invocation, f *bridgeFlags) error {
		stop, err := run.watch(cmd, f, cmd.stdout)
		if err != nil {
			return err
		}
		defer stop()
		return bridge.Run(cmd.Context(), f.cfg, run.opts)
	})
}

// runFlags are those of the steps that copy.
type runFlags struct {
	opts        bridge.RunOptions
	metricsAddr string
}

func (r *runFlags) add(cmd *cobra.Command, f *bridgeFlags) {
	fs := cmd.Flags()
	f.addQueues(cmd)
	fs.Var(flagvalue.New(&r.opts.Rate, parseRate, strconv.Itoa), "rate",
		"the most `messages` a second, over all topics (default: no limit)")
	fs.Var(flagvalue.New(&r.metricsAddr, parseMetricsAddr, flagvalue.Text), "metrics",
		"serve /metrics on this `address`, like 127.0.0.1:9881")
	flagvalue.Bool(fs, &r.opts.SkipRefused, "skip-refused",
		"give up a message that the target calls illegal, instead of stalling its queue")
}

// watch shows the progress of the copying on out, and serves its metrics, until stop is called.
func (r *runFlags) watch(cmd invocation, f *bridgeFlags, out io.Writer) (stop func(), err error) {
	screen := &statusScreen{out: out, asJSON: f.asJSON, terminal: isTerminal(out) && !f.asJSON}
	r.opts.Progress = screen.show
	if screen.terminal && isTerminal(cmd.stderr) {
		f.cfg.Logger = slog.New(slog.NewTextHandler(overwriting{cmd.stderr}, nil))
	}
	if r.metricsAddr == "" {
		return screen.close, nil
	}
	stopMetrics, err := serveBridgeMetrics(r.metricsAddr, &r.opts, f.cfg.Logger)
	if err != nil {
		return nil, err
	}
	return func() {
		stopMetrics()
		screen.close()
	}, nil
}

func parseRate(s string) (int, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(s, "/s"), 10, 31)
	if err != nil {
		return 0, fmt.Errorf(
			"%.40q is not a number of messages a second, up to %d; write it like 5000, or 0 for no limit",
			s, math.MaxInt32)
	}
	return int(n), nil
}

// parseMetricsAddr keeps a bare port on loopback.
func parseMetricsAddr(s string) (string, error) {
	addr := s
	if !strings.Contains(s, ":") {
		addr = "127.0.0.1:" + s
	}
	_, port, err := net.SplitHostPort(addr)
	if _, bad := strconv.ParseUint(port, 10, 16); cmp.Or(err, bad) != nil {
		return "", fmt.Errorf("%.80q is not an address; write host:port, like 127.0.0.1:9881", s)
	}
	return addr, nil
}

func serveBridgeMetrics(addr string, opts *bridge.RunOptions, log *slog.Logger) (stop func(), err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	registry, handler := bridge.NewMetrics()
	opts.Metrics = registry
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", handler)
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // copying matters more, and goes on
	log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}
