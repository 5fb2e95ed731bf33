package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// description is made strict, so that an answer with a field that it lacks fails the test.
var description = sync.OnceValues(func() (routers.Router, error) {
	doc, err := openapi3.NewLoader().LoadFromFile("../admin/openapi.json")
	if err != nil {
		return nil, err
	}
	var tighten func(*openapi3.SchemaRef)
	tighten = func(ref *openapi3.SchemaRef) {
		if ref == nil {
			return
		}
		if len(ref.Value.Properties) > 0 {
			ref.Value.AdditionalProperties.Has = new(false)
		}
		for _, p := range ref.Value.Properties {
			tighten(p)
		}
		tighten(ref.Value.Items)
	}
	for _, schema := range doc.Components.Schemas {
		tighten(schema)
	}
	return legacy.NewRouter(doc) // which also validates it
})

// api makes a request like "POST /purge", and checks the answer against the OpenAPI description.
func api[T any](f *fixture, want int, request, body string) (answer T) {
	f.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	status, text := f.request(method, "/api/v1"+path, body, http.Header{})
	if status != want {
		f.t.Fatalf("%s: status %d, want %d: %s", request, status, want, text)
	}
	must(f.t, json.Unmarshal([]byte(text), &answer))

	req, err := http.NewRequestWithContext(f.t.Context(), method, "/api/v1"+path, nil)
	must(f.t, err)
	router, err := description()
	must(f.t, err)
	route, _, err := router.FindRoute(req)
	must(f.t, err)
	must(f.t, openapi3filter.ValidateResponse(f.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, Route: route},
		Status:                 status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(text)),
	}))
	return answer
}

func (f *fixture) client() adminapi.Client { return adminapi.Client{Base: "http://" + f.AdminAddr()} }

// holdOrder sends an order whose body and UNIQ_KEY follow from its name, and returns its TMINUS_ID.
func (c *client) holdOrder(name, keys string, wait time.Duration) string {
	c.t.Helper()
	return c.expect(codec.Success,
		order(name, "KEYS", keys, "UNIQ_KEY", "U-"+name, startAt, in(wait)).Command()).Fields.Get("msgId")
}

// listed returns what a query matches, by the names given to holdOrder, two to a page.
func (f *fixture) listed(query string) (names []string) {
	f.t.Helper()
	for cursor := ""; ; {
		page := api[adminapi.Page](f, 200, fmt.Sprintf("GET /messages?limit=2&cursor=%s&%s", cursor, query), "")
		for _, m := range page.Messages {
			names = append(names, strings.TrimPrefix(m.UniqueKey, "U-"))
		}
		if cursor = page.Next; cursor == "" {
			equal(f.t, "the count of "+query, api[adminapi.Count](f, 200, "GET /count?"+query, "").Count,
				int64(len(names)))
			return names
		}
	}
}

func (f *fixture) export() string {
	f.t.Helper()
	var lines strings.Builder
	must(f.t, f.client().Export(f.t.Context(), adminapi.Filter{}, func(line []byte) error {
		_, err := lines.Write(line)
		return err
	}))
	return lines.String()
}

// park has the broker refuse an order for good.
func (f *fixture) park(name string) {
	f.t.Helper()
	f.dialBroker().holdOrder(name, name, time.Minute)
	f.broker.setRefuse(func(codec.Send) codec.Code { return codec.MessageIllegal })
	f.advance(time.Minute)
	f.broker.setRefuse(nil)
}
