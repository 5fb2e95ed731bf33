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

// guard passes on only the requests to which no check objects.
func guard(next http.Handler, checks ...handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, check := range checks {
			if err := check(exchange{Request: r, w: w}); err != nil {
				fail(w, err)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// checkHost stops a web page that has pointed its own name at 127.0.0.1. Health checks, metrics
// and /nsaddr are not behind it: clients reach the last under a name in their hosts file.
func (cfg Config) checkHost(r exchange) error {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if ip, _ := netip.ParseAddr(host); cfg.Loopback && host != "localhost" && !ip.IsLoopback() {
		return refuse(http.StatusForbidden,
			"the Host header is %.100q, and on loopback it must be localhost or a loopback address; "+
				"use one, or have the reverse proxy send one", r.Host)
	}
	return nil
}

// checkSite stops the requests that another site's page makes from the operator's browser, reads included.
func checkSite(r exchange) error {
	asChange := *r.Request
	asChange.Method = http.MethodPost
	if http.NewCrossOriginProtection().Check(&asChange) != nil {
		return refuse(http.StatusForbidden,
			"the request comes from another site's page; use the console, or a program that is not a browser")
	}
	return nil
}

func (cfg Config) checkToken(r exchange) error {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got := sha256.Sum256([]byte(strings.TrimSpace(token)))
	want := sha256.Sum256([]byte(cfg.Token))
	if cfg.Token == "" || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
		return nil
	}
	r.w.Header().Set("WWW-Authenticate", "Bearer")
	return refuse(http.StatusUnauthorized, "send the value of --admin-token in the header Authorization: Bearer TOKEN")
}
