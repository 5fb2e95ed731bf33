package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
)

// maxRequest bounds every body but an import's.
const maxRequest = 64 << 10

// exchange is a request, and the way to answer it.
type exchange struct {
	*http.Request
	w     http.ResponseWriter
	query url.Values
}

// A handler answers, or returns the error to answer with.
type handler func(exchange) error

// refusal is an error with its status.
type refusal struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

func badRequest(err error) error { return refusal{err, http.StatusBadRequest} }

// judge is the one place where errors become statuses. What it does not know is the store's.
func judge(err error) (int, adminapi.Failure) {
	if err == nil {
		return http.StatusOK, adminapi.Failure{}
	}
	failure := adminapi.Failure{Error: err.Error()}
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status, failure
	} else if errors.Is(err, pending.ErrBadTime) || errors.Is(err, hold.ErrAdvance) ||
		errors.Is(err, hold.ErrTooManyPaused) {
		return http.StatusBadRequest, failure
	}
	return http.StatusServiceUnavailable, adminapi.Failure{Error: "the store failed: " + err.Error() + "; try again"}
}

func (rt route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		err = refuse(http.StatusBadRequest, "the query cannot be read: %v; percent-encode its values", err)
	}
	for name, values := range query {
		if !slices.Contains(rt.parameters, name) {
			err = refuse(http.StatusBadRequest, "%.40q is not a parameter here; there are: %s", name,
				cmp.Or(strings.Join(rt.parameters, ", "), "none"))
		} else if len(values) > 1 {
			err = refuse(http.StatusBadRequest, "%s is given %d times; give it once", name, len(values))
		}
	}
	if r.Method != rt.method {
		w.Header().Set("Allow", rt.method)
		err = refuse(http.StatusMethodNotAllowed, "this takes %s, and not %.20s", rt.method, r.Method)
	}
	if err == nil {
		err = rt.serve(exchange{Request: r, w: w, query: query})
	}
	if err != nil {
		fail(w, err)
	}
}

var blank = regexp.MustCompile(`^(null|0|"\s*")$`)

// isBlank reports what a script sends for a variable that is not set. Formatted as a time,
// that is the epoch, which would read as no time at all.
func isBlank(value json.RawMessage) bool {
	var t adminapi.Time
	return blank.Match(value) || t.UnmarshalJSON(value) == nil && t == 0
}

// decode takes an empty body for an empty object. It refuses fields that it does not know, and
// blank ones: to ignore either could widen a change to more messages than were meant.
func decode[T any](r exchange) (request T, err error) {
	var fields map[string]json.RawMessage
	text, err := io.ReadAll(http.MaxBytesReader(r.w, r.Body, maxRequest))
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		body := json.NewDecoder(bytes.NewReader(text))
		body.DisallowUnknownFields()
		err = cmp.Or(body.Decode(&request), json.Unmarshal(text, &fields))
	}
	for name, value := range fields {
		if err == nil && name != "cursor" && isBlank(value) {
			return request, refuse(http.StatusBadRequest, "%s is %.40s; give it a value, or leave it out", name, value)
		}
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return request, refuse(http.StatusRequestEntityTooLarge,
			"the body is larger than %d KiB; send only the fields in /api/v1/openapi.json", maxRequest>>10)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return request, refuse(http.StatusBadRequest, "%s cannot be a JSON %.40s; see /api/v1/openapi.json",
			cmp.Or(wrong.Field, "the body"), wrong.Value)
	} else if err != nil {
		return request, refuse(http.StatusBadRequest,
			"the body is not the JSON object that /api/v1/openapi.json describes: %.300v", err)
	}
	return request, nil
}

// number reads a parameter that is from 1 to most.
func number(r exchange, name string, otherwise, most int) (int, error) {
	text := strings.TrimSpace(r.query.Get(name))
	n, err := strconv.Atoi(cmp.Or(text, strconv.Itoa(otherwise)))
	if err != nil || n < 1 || n > most {
		return 0, refuse(http.StatusBadRequest,
			"%s is %.40q, and must be a whole number from 1 to %d", name, text, most)
	}
	return n, nil
}

func text(w http.ResponseWriter, status int, line string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, line) // a client that has gone needs no answer
}

// respond returns nil, as nothing more can be said to the client.
func respond(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
	return nil
}

func (r exchange) ok(body any) error { return respond(r.w, http.StatusOK, body) }

func fail(w http.ResponseWriter, err error) {
	status, failure := judge(err)
	_ = respond(w, status, failure)
}
