package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/tminus-mq/tminus/internal/pebbledb"
	"github.com/tminus-mq/tminus/remoting"
)

const (
	// fewestSockets keeps a few clients served under a limit that is too low for any plan.
	fewestSockets = 16
	// fewClients is the capacity below which the line about it is a warning.
	fewClients = 1000
)

// adminConnections returns the admin address's share of a process's descriptors.
func adminConnections(processLimit int) int { return min(max(processLimit/16, 16), 1024) }

// shareDescriptors gives clients the descriptors that the rest of the server does not need.
// A store that cannot open a file stops the process, so clients must never take the last one.
func (s *Server) shareDescriptors(opts remoting.Options) remoting.Options {
	limit := pebbledb.ProcessFileLimit()
	stores := pebbledb.MaxOpenFiles(limit)        // the schedule's files, or the connections to Redis
	others := min(max(limit/8, 48), 1000)         // listeners, and tminus's own connections to the upstream
	others += 2 * (opts.WithDefaults().Loops - 1) // each event loop has two
	switch {
	case s.cfg.embedded():
		stores *= 2
		opts.SocketsPerDial = 2 // both ends of a socket pair
	case s.cfg.UpstreamTLS:
		opts.SocketsPerDial = 3 // the connection, and a socket pair
	}
	opts.MaxSockets = max(limit-stores-others-adminConnections(limit), fewestSockets)

	capacity := opts.Capacity()
	if capacity < opts.WithDefaults().MaxConns {
		level := slog.LevelInfo
		if capacity < fewClients {
			level = slog.LevelWarn
		}
		s.cfg.Logger.Log(context.Background(), level,
			"the limit on open files caps client connections; for more, raise ulimit -n or LimitNOFILE",
			"open_files", limit, "connections", capacity)
	}
	return opts
}

// connectionCap bounds the connections of an [http.Server]. At the cap it closes the one that has
// been quiet for longest, so that idle connections cannot lock a health check out.
type connectionCap struct {
	most   int
	logger *slog.Logger

	mu    sync.Mutex
	open  int
	quiet []net.Conn // those with no request in progress, the longest first
}

// observe is for [http.Server.ConnState].
func (c *connectionCap) observe(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quiet = slices.DeleteFunc(c.quiet, func(other net.Conn) bool { return other == conn })
	switch state {
	case http.StateNew:
		c.open++
		c.quiet = append(c.quiet, conn)
		if c.open > c.most {
			c.closeQuietest()
		}
	case http.StateIdle:
		c.quiet = append(c.quiet, conn)
	case http.StateClosed, http.StateHijacked:
		c.open--
	case http.StateActive:
	}
}

func (c *connectionCap) closeQuietest() {
	conn := c.quiet[0]
	c.quiet = c.quiet[1:]
	c.logger.Warn("closed a connection to the admin address; for more, raise ulimit -n or LimitNOFILE",
		"client", conn.RemoteAddr().String(), "limit", c.most)
	_ = conn.Close()
}
