// Package tminustest runs a complete RocketMQ endpoint inside a Go test, with a clock
// that the test moves.
//
// [Start] is all the set-up there is: it picks free ports, needs no Java, and cleans
// up when the test ends. Give [Server.Addr] to any RocketMQ or ONS client as its name
// server. Topics are created on first use. Servers share nothing, so tests that each
// start one can run in parallel.
package tminustest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/loglimit"
	"github.com/tminus-mq/tminus/internal/server"
)

// Option changes a server's settings.
type Option func(*settings) error

type settings struct{ server.Config }

// WithLevels sets the level table, in RocketMQ's syntax: "1s 5s 10s". A consumer's
// first retry waits for level 3, its second for level 4, and so on.
func WithLevels(table string) Option {
	return func(s *settings) (err error) {
		s.Levels, err = delay.ParseLevels(table)
		return err
	}
}

// WithTransactionCheckInterval sets how often, in real time, a producer is asked
// about an undecided transaction.
func WithTransactionCheckInterval(d time.Duration) Option {
	return func(s *settings) error {
		s.Broker.TransactionCheckInterval = d
		if d <= 0 {
			return fmt.Errorf("the transaction check interval is %s, and must be above 0", d)
		}
		return nil
	}
}

// WithDataDir keeps the data in dir, and leaves it there. A second server on the same
// directory carries on where the first was closed, clock included.
func WithDataDir(dir string) Option {
	return func(s *settings) error {
		s.DataDir = dir
		return nil
	}
}

// Server is a running tminus with its embedded broker. Any goroutine may use it. Its
// methods fail the test if something goes wrong, or panic if it came from [New].
type Server struct {
	server  *server.Server
	log     *loglimit.Handler
	t       testing.TB
	scratch string // the directory to remove

	calling sync.Mutex // one hook runs at a time
	mu      sync.Mutex // guards hooks, and is free while one runs
	hooks   []*Hook
}

// Start starts a server, which is closed when the test ends. Warnings, such as the
// reasons for refused sends, go to the test's log.
func Start(t testing.TB, options ...Option) *Server {
	t.Helper()
	s, err := start(t.Output(), options)
	if err != nil {
		t.Fatal(err)
	}
	s.t = t
	t.Cleanup(s.Close)
	return s
}

// New is [Start] for where there is no test, such as TestMain. The caller must call
// [Server.Close].
func New(options ...Option) (*Server, error) { return start(os.Stderr, options) }

func start(log io.Writer, options []Option) (*Server, error) {
	s, cfg := &Server{}, settings{Config: server.DefaultConfig()}
	cfg.Listen = "127.0.0.1:0"
	cfg.Admin = "127.0.0.1:0"
	cfg.DataDir = ""
	cfg.TestClock = true
	cfg.Intercept = s.intercept
	s.log = server.LimitLog(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	cfg.Logger = slog.New(s.log)
	var err error
	for _, option := range options {
		err = errors.Join(err, option(&cfg))
	}
	if err == nil && cfg.DataDir == "" {
		s.scratch, err = os.MkdirTemp("", "tminustest-")
		cfg.DataDir = s.scratch
	}
	if err == nil {
		s.server, err = server.Start(context.Background(), cfg.Config)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("tminustest: %w", err), os.RemoveAll(s.scratch))
	}
	return s, nil
}

// Addr returns the name-server address, as host:port.
func (s *Server) Addr() string { return s.server.Addr() }

// AdminURL returns the base of the HTTP API, for a process under test that moves the clock itself.
func (s *Server) AdminURL() string { return "http://" + s.server.AdminAddr() }

// Advance moves the server's clock forward, and returns once every delayed message
// and retry that fell due is in its topic. Consumers get them a moment later.
//
// Real time passes too. Clients keep the real clock: a message that one then sends for
// "now plus three seconds" is due in three seconds.
func (s *Server) Advance(d time.Duration) {
	if s.t != nil {
		s.t.Helper()
	}
	_, err := s.server.Advance(context.Background(), d)
	s.check(err)
}

// Close stops the server, and removes its data unless [WithDataDir] was given. It may
// be called more than once.
func (s *Server) Close() {
	s.check(errors.Join(s.server.Close(), os.RemoveAll(s.scratch)))
	s.log.Flush()
}

func (s *Server) check(err error) {
	switch {
	case err == nil:
	case s.t == nil:
		panic("tminustest: " + err.Error())
	default:
		s.t.Helper()
		s.t.Errorf("tminustest: %v", err) // not Fatal, which only the test's own goroutine may call
	}
}
