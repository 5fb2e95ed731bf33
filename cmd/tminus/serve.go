package main

import (
	"io"
	"log/slog"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/server"
)

// minProcs applies even on fewer cores: a sync or a compaction keeps its processor for
// milliseconds, and timers and the event loops would wait behind it.
const minProcs = 4

func serveCommand() *cobra.Command {
	cfg := server.DefaultConfig()
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server. Point clients at --listen, in place of their name server.
With --upstream it stands in front of that cluster; without, it is a broker itself.

Every flag is also TMINUS_<FLAG> in the environment and a key in --config.
Flags win, then the environment.`,
		Example: "  tminus serve\n  tminus serve --listen 127.0.0.1:9877 --upstream 127.0.0.1:9876",
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := server.Load(cmd.Flags(), os.LookupEnv); err != nil {
				return err
			}
			return cfg.Validate()
		},
		RunE: work(func(cmd invocation) error {
			handler := server.LimitLog(logHandler(cmd.stderr, cfg))
			defer handler.Flush()
			cfg.Logger = slog.New(handler)
			slog.SetDefault(cfg.Logger)
			server.WarnOfUnknownVariables(cmd.Flags(), os.Environ(), cfg.Logger)
			if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minProcs {
				runtime.GOMAXPROCS(minProcs)
			}
			if os.Getenv("GOGC") == "" {
				startPacing()
			}
			s, err := server.Start(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			<-cmd.Context().Done()
			s.Drain()
			cfg.Logger.Info("stopping")
			if err := s.Close(); err != nil {
				return err
			}
			handler.Flush()
			held, _ := s.Stats()
			cfg.Logger.Info("stopped",
				"accepted", held.Decided[policy.Hold], "released", held.Released, "parked", held.Parked)
			return nil
		}),
	}
	cfg.Flags(cmd.Flags())
	return cmd
}

func logHandler(w io.Writer, cfg server.Config) slog.Handler {
	opts := &slog.HandlerOptions{Level: cfg.LogLevel}
	if cfg.LogFormat == "json" {
		return slog.NewJSONHandler(w, opts)
	}
	return slog.NewTextHandler(w, opts)
}
