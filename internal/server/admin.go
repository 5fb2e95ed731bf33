package server

import (
	"context"
	"errors"
	"log"
	"net/http"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/internal/admin"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

func (s *Server) adminConfig() admin.Config {
	cfg := admin.Config{
		Hold: s.hold, Pending: s.Pending, Embedded: s.cfg.embedded(),
		StoreKind: "pebble", StoreFullness: s.fullness,
		Clients: s.gateway.Clients, Load: s.proxy.Load, NameServer: s.proxy.NameServerAddr, PortTrouble: s.notServing,
		Token: s.cfg.AdminToken, Loopback: isLoopback(s.AdminAddr()), Logger: s.cfg.Logger,
	}
	if s.cfg.Redis != "" {
		cfg.StoreKind = "redis"
	}
	if s.cfg.TestClock {
		cfg.Advance = s.Advance
	}
	return cfg
}

func (s *Server) startAdmin(context.Context) error {
	if s.admin == nil {
		return nil
	}
	// The stores close next, so every handler must have returned, which a forced close does not wait for.
	var handlers sync.RWMutex
	handler := admin.Handler(s.adminConfig())
	connections := &connectionCap{most: adminConnections(pebbledb.ProcessFileLimit()), logger: s.cfg.Logger}
	web := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handlers.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer handlers.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       log.New(httpLog{s.cfg.Logger}, "", 0),
		ConnState:      connections.observe,
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := web.Serve(s.admin); !errors.Is(err, http.ErrServerClosed) {
			s.cfg.Logger.Error("the admin address has stopped serving", "error", err)
		}
	}()
	s.onClose(within(time.Second, func(ctx context.Context) error {
		if web.Shutdown(ctx) != nil {
			_ = web.Close()
		}
		<-served
		handlers.Lock()
		return nil
	}))
	return nil
}
