//go:build integration

package faults

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	schedule "github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/server"
	"github.com/tminus-mq/tminus/internal/timers"
)

// TestMain is also the replicas' main: the test binary starts itself with "serve".
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "serve" {
		os.Exit(rig.Main(m))
	}
	if err := serve(os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const (
	startingMarker = `"msg":"starting"`
	readyMarker    = `"msg":"ready"`
)

// serve is `tminus serve`, with flags for what the product must not offer.
func serve(args []string) error {
	cfg, fs := server.DefaultConfig(), pflag.NewFlagSet("serve", pflag.ContinueOnError)
	cfg.Flags(fs)
	skew := fs.Duration("skew", 0, "how far this machine's clock is ahead")
	volatile := fs.Bool("volatile", false, "keep the schedule on a disk that loses power on SIGUSR1")
	skipSync := fs.Bool("skip-sync", false, "broken: acknowledge without syncing")
	ignoreTerm := fs.Bool("ignore-term", false, "broken: go on releasing once the lease has run out")
	keepReplaced := fs.Bool("keep-replaced", false, "broken: leave a timer that is replaced or cancelled")
	if err := fs.Parse(args); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	cfg.Logger = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	cfg.MachineClock = skewedClock{delay.SystemClock(), *skew}
	journal, err := openJournal()
	if err != nil {
		return err
	}
	go journal.watchProcess()
	cfg.WrapShard = func(shard schedule.Store) schedule.Store {
		s, ok := shard.(fullStore)
		if !ok {
			panic(fmt.Sprintf("%T lacks an optional interface of a store", shard))
		}
		if shared, ok := s.(sharedStore); ok && *ignoreTerm {
			s = &staleLease{sharedStore: shared}
		}
		return journal.witness(s, ctx.Done())
	}
	if *keepReplaced {
		cfg.WrapTimers = func(s timers.Store) timers.Store { return keepsReplaced{s} }
	}
	if *volatile {
		disk, err := loadDisk(cfg.DataDir, *skipSync)
		if err != nil {
			return err
		}
		cfg.ScheduleFS = disk
		go disk.failOnSignal(cfg.Logger)
	}

	cfg.Logger.Info("starting")
	s, err := server.Start(ctx, cfg)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return s.Close()
}

type skewedClock struct {
	delay.Clock
	by time.Duration
}

func (c skewedClock) Now() time.Time { return c.Clock.Now().Add(c.by) }
