// Package admin is tminus's HTTP side: the console, the API under /api/v1, metrics and
// health checks. Start with [Handler].
package admin

import (
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
)

// Config describes the handler.
type Config struct {
	Hold    *hold.Service
	Pending *pending.Service
	// Embedded says that the broker is tminus's own.
	Embedded bool
	// StoreKind is "pebble" or "redis".
	StoreKind string
	// StoreFullness returns how near the store is to refusing sends, from 0 to 1.
	StoreFullness func() float64
	// NameServer returns the address for a client that reached this machine at local.
	NameServer func(local netip.Addr) string
	// Clients and Load tell of the front end.
	Clients func() []adminapi.Connection
	Load    func() gateway.Load
	// PortTrouble returns why a broker's port cannot be served, or nil.
	PortTrouble func() error
	// Token, if set, is required by the console and the API.
	Token string
	// Loopback says that only this machine can connect.
	Loopback bool
	// Advance moves the test clock. It is nil unless that is on.
	Advance AdvanceFunc
	Logger  *slog.Logger
}

// route is an operation of the API. Any parameter that it does not list is refused, since a
// misspelt filter would otherwise select everything.
type route struct {
	method, path string
	parameters   []string
	serve        handler
}

func (cfg Config) routes() []route {
	filter := func(more ...string) []string { return append(more, adminapi.FilterParameters...) }
	return []route{
		{http.MethodGet, "/openapi.json", nil, describeAPI},
		{http.MethodGet, "/server", nil, cfg.server},
		{http.MethodGet, "/overview", nil, cfg.overview},
		{http.MethodGet, "/levels", nil, cfg.levels},
		{http.MethodGet, "/histogram", []string{"from", "step", "buckets", "edges"}, cfg.histogram},
		{http.MethodGet, "/clients", nil, cfg.clients},
		{http.MethodGet, "/topics", nil, cfg.topics},
		{http.MethodPost, "/topics/{topic}/pause", nil, cfg.setPaused(true)},
		{http.MethodPost, "/topics/{topic}/resume", nil, cfg.setPaused(false)},
		{http.MethodGet, "/messages", filter("limit", "cursor"), cfg.list},
		{http.MethodGet, "/count", filter(), cfg.count},
		{http.MethodGet, "/lookup", []string{"ids"}, cfg.lookUp},
		{http.MethodGet, "/messages/{id}", []string{"topic"}, cfg.show},
		{http.MethodPost, "/messages/{id}/cancel", nil, cfg.edit(adminapi.Cancel)},
		{http.MethodPost, "/messages/{id}/reschedule", nil, cfg.edit(adminapi.Reschedule)},
		{http.MethodPost, "/messages/{id}/release", nil, cfg.edit(adminapi.Release)},
		{http.MethodPost, "/messages/{id}/retry", nil, cfg.edit(adminapi.Retry)},
		{http.MethodGet, "/history", []string{"id", "topic", "limit"}, cfg.history},
		{http.MethodPost, "/purge", nil, cfg.purge},
		{http.MethodPost, "/retry", nil, cfg.retryAll},
		{http.MethodPost, "/move", nil, cfg.move},
		{http.MethodPost, "/handover", nil, cfg.handOver},
		{http.MethodGet, "/export", filter(), cfg.export},
		{http.MethodPost, "/import", []string{"broker", "queues", "again"}, cfg.importLines},
		{http.MethodPost, "/clock/advance", nil, cfg.advanceClock},
	}
}

// Handler returns the routes.
func Handler(cfg Config) http.Handler {
	api := http.NewServeMux()
	for _, r := range cfg.routes() {
		api.Handle("/api/v1"+r.path, r)
	}
	api.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fail(w, refuse(http.StatusNotFound,
			"there is nothing at %.100q; /api/v1/openapi.json lists what there is", r.URL.Path))
	})

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { text(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", cfg.ready)
	mux.Handle("GET /metrics", cfg.metrics())
	mux.HandleFunc("GET /{name}", cfg.nameServer)
	mux.HandleFunc("GET /rocketmq/{name}", cfg.nameServer) // where Apache's clients look, given only a domain
	mux.Handle("/api/", guard(api, cfg.checkHost, checkSite, cfg.checkToken))
	mux.Handle("GET /{$}", guard(http.HandlerFunc(cfg.consolePage), cfg.checkHost))
	mux.Handle("GET /console/{file}", guard(http.FileServerFS(consoleFiles), cfg.checkHost))
	return withSafeHeaders(mux)
}

// ready depends on the store and the ports, and not on the upstream: with the brokers down, delayed
// sends are still accepted, and a load balancer must go on bringing them.
func (cfg Config) ready(w http.ResponseWriter, r *http.Request) {
	if err := cfg.Pending.Schedule.Ready(r.Context()); err != nil {
		text(w, http.StatusServiceUnavailable, "store: "+err.Error())
		return
	}
	if err := cfg.PortTrouble(); err != nil {
		text(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	text(w, http.StatusOK, "ready")
}

// nameServer serves /nsaddr, which clients configured with ONSAddr fetch unsigned.
// They may put a suffix on it, such as a unit's name.
func (cfg Config) nameServer(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.PathValue("name"), "nsaddr") {
		http.NotFound(w, r)
		return
	}
	text(w, http.StatusOK, cfg.nameServerFor(r))
}

// nameServerFor returns the address at which the sender of a request can reach the name server.
func (cfg Config) nameServerFor(r *http.Request) string {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr) // the admin address is always TCP's
	return cfg.NameServer(local.AddrPort().Addr().Unmap())
}

// changed logs a change, with where it came from.
func (cfg Config) changed(r exchange, what string, details ...any) {
	cfg.Logger.With("change", what, "client", r.RemoteAddr).Info("changed through the API", details...)
}

func (cfg Config) now() adminapi.Time { return adminapi.Time(cfg.Pending.Schedule.Now().UnixMilli()) }
