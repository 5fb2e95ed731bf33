package admin

import (
	"embed"
	"net/http"
)

var (
	//go:embed console/*.js console/*.css console/*.svg
	consoleFiles embed.FS
	//go:embed console/index.html
	consoleHTML []byte
	//go:embed openapi.json
	openAPI []byte
)

// consolePage holds no data. A browser cannot send the token with it, so it comes with the
// refusal too, and then asks for the token and calls the API.
func (cfg Config) consolePage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if cfg.checkToken(exchange{Request: r, w: w}) != nil {
		w.WriteHeader(http.StatusUnauthorized)
	}
	_, _ = w.Write(consoleHTML) // a client that has gone needs no answer
}

func describeAPI(r exchange) error {
	r.w.Header().Set("Content-Type", "application/json")
	_, _ = r.w.Write(openAPI)
	return nil
}
