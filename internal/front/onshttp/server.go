// Package onshttp is the front end for the HTTP API of Aliyun's ONS. It turns its requests into those of
// the gateway. The API has one path, /topics/TOPIC/messages, and its bodies are XML.
//
// Start with [Start].
package onshttp

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/gateway"
)

const maxHeader = 16 << 10

// Config describes a [Server].
type Config struct {
	Listener *gateway.Listener
	Gateway  *gateway.Gateway
	// Refusal, if set, is the answer to every request.
	Refusal error
	// Invisible is how long a message that is handed out stays hidden.
	Invisible time.Duration

	MaxRequest int
	// RequestTimeout bounds the reading of a request, and the writing of a reply.
	RequestTimeout time.Duration
	IdleTimeout    time.Duration
	// Clock is the real one, by which a request's date is judged.
	Clock  delay.Clock
	Logger *slog.Logger
}

// Server serves clients until [Server.Close].
type Server struct {
	cfg      Config
	gateway  *gateway.Gateway
	web      *http.Server
	workers  sync.WaitGroup
	handlers sync.RWMutex // read-locked by each request
	returned chan *gateway.Link

	stopping, abandoning context.Context //nolint:containedctx // the two stages of a stop
	stop, abandon        context.CancelFunc
}

type linkKey struct{}

// Start begins to serve.
func Start(cfg Config) *Server {
	s := &Server{cfg: cfg, gateway: cfg.Gateway, returned: make(chan *gateway.Link)}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.abandoning, s.abandon = context.WithCancel(context.Background())
	s.web = &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		ReadHeaderTimeout: cfg.RequestTimeout, IdleTimeout: cfg.IdleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, link net.Conn) context.Context {
			return context.WithValue(ctx, linkKey{}, link)
		},
	}
	for _, l := range []net.Listener{cfg.Listener, returns{s}} {
		s.workers.Go(func() { _ = s.web.Serve(l) }) // it fails only once it is closed
	}
	return s
}

// Close answers the requests in progress, for as long as ctx allows, and then closes every connection.
func (s *Server) Close(ctx context.Context) {
	s.stop()
	defer context.AfterFunc(ctx, s.abandon)()
	if s.web.Shutdown(ctx) != nil {
		_ = s.web.Close()
	}
	s.handlers.Lock() // the library waits neither for parked polls, nor after a forced close
	s.abandon()
	s.workers.Wait()
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if !s.handlers.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer s.handlers.RUnlock()
	link, _ := r.Context().Value(linkKey{}).(*gateway.Link)
	e := &exchange{Server: s, w: w, r: r, link: link}
	e.run((*exchange).serve)
}
