// Package admin is tminus's HTTP side: health checks, and the API under /api/v1.
package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/tminus-mq/tminus/internal/hold"
)

// Config describes the handler.
type Config struct {
	Hold *hold.Service
	// NameServer returns the address for a client that reached this machine at local.
	NameServer func(local netip.Addr) string
	// Token, if set, is required of every request under /api.
	Token string
	// Advance moves the test clock. It is nil unless that is on.
	Advance AdvanceFunc
}

// Handler returns the routes.
func Handler(cfg Config) http.Handler {
	api := http.NewServeMux()
	api.HandleFunc("POST /api/v1/clock/advance", cfg.advanceClock)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { text(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", cfg.ready)
	mux.HandleFunc("GET /{name}", cfg.nameServer)
	mux.HandleFunc("GET /rocketmq/{name}", cfg.nameServer) // where Apache's clients look, given only a domain
	// Without a token, any web page that the operator opens could otherwise post to loopback.
	mux.Handle("/api/", http.NewCrossOriginProtection().Handler(cfg.guard(api)))
	return mux
}

// ready depends on the store and not on the upstream: with the brokers down, delayed
// sends are still accepted, and a load balancer must go on bringing them.
func (cfg Config) ready(w http.ResponseWriter, r *http.Request) {
	if err := cfg.Hold.Ready(r.Context()); err != nil {
		text(w, http.StatusServiceUnavailable, "store: "+err.Error())
	} else {
		text(w, http.StatusOK, "ready")
	}
}

// nameServer serves /nsaddr, which clients configured with ONSAddr fetch unsigned.
// They may put a suffix on it, such as a unit's name.
func (cfg Config) nameServer(w http.ResponseWriter, r *http.Request) {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok || !strings.HasPrefix(r.PathValue("name"), "nsaddr") {
		http.NotFound(w, r)
		return
	}
	text(w, http.StatusOK, cfg.NameServer(local.AddrPort().Addr().Unmap()))
}

func (cfg Config) guard(next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(cfg.Token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := sha256.Sum256([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
		if cfg.Token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, http.StatusUnauthorized, "send the value of --admin-token in the header Authorization: Bearer TOKEN")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func text(w http.ResponseWriter, status int, line string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, line) // a client that has gone needs no answer
}

func respond[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func fail(w http.ResponseWriter, status int, message string) {
	respond(w, status, struct {
		Error string `json:"error"`
	}{message})
}
