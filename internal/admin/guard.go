package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy",
			"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// guardHost stops a web page that has pointed its own name at 127.0.0.1. Health checks, metrics
// and /nsaddr are not behind it: clients reach the last under a name in their hosts file.
func (cfg Config) guardHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
		if ip, _ := netip.ParseAddr(host); cfg.Loopback && host != "localhost" && !ip.IsLoopback() {
			fail(w, refuse(http.StatusForbidden,
				"the Host header is %.100q, and on loopback it must be localhost or a loopback address; "+
					"use one, or have the reverse proxy send one", r.Host))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// guardSite stops what another site's page has the operator's browser ask, reads included.
func guardSite(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asChange := *r
		asChange.Method = http.MethodPost
		if protection.Check(&asChange) != nil {
			fail(w,
				refuse(http.StatusForbidden,
					"the request comes from another site's page; use the console, or a program that is not a browser"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (cfg Config) guardToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !cfg.hasToken(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w,
				refuse(http.StatusUnauthorized,
					"send the value of --admin-token in the header Authorization: Bearer TOKEN"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (cfg Config) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(cfg.Token))
	return cfg.Token == "" || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
