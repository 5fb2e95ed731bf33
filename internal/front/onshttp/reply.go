package onshttp

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tminus-mq/tminus/internal/gateway"
)

// namespace has no slash at its end. With one, Java reads every error as an internal one.
const namespace = "http://mq.aliyuncs.com/doc/v1"

// refusal is an error with its status, and the code that SDKs go by.
type refusal struct {
	status     int
	code, text string
}

func (r *refusal) Error() string { return r.text }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, code: code, text: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, "InvalidArgument", format, args...)
}

var refusalsOfProblems = map[gateway.Problem]refusal{
	gateway.Unavailable: {status: http.StatusServiceUnavailable, code: "InternalError"},
	gateway.TimedOut:    {status: http.StatusServiceUnavailable, code: "InternalError"},
	gateway.Busy:        {status: http.StatusTooManyRequests, code: "TooManyRequests"},
	gateway.Forbidden:   {status: http.StatusForbidden, code: "AccessDenied"},
	gateway.NoTopic:     {status: http.StatusNotFound, code: "TopicNotExist"},
	gateway.NoGroup:     {status: http.StatusNotFound, code: "SubscriptionNotExist"},
	gateway.BadHandle:   {status: http.StatusBadRequest, code: "ReceiptHandleError"},
	gateway.StaleHandle: {status: http.StatusNotFound, code: "MessageNotExist"},
}

func refusalOf(err error) *refusal {
	if own, ok := errors.AsType[*refusal](err); ok {
		return own
	}
	known, ok := refusalsOfProblems[gateway.ProblemOf(err)]
	if !ok {
		return invalid("%v", err)
	}
	known.text = err.Error()
	return &known
}

// errorXML needs all four children, or SDKs cannot read it.
type errorXML struct {
	Code      string
	Message   string
	RequestID string `xml:"RequestId"`
	HostID    string `xml:"HostId"`
}

func (e *exchange) fail(err error) {
	r := refusalOf(err)
	id := newID()
	body := errorXML{Code: r.code, Message: "tminus: " + r.text, RequestID: id, HostID: cmp.Or(e.r.Host, "tminus")}
	_ = e.write(r.status, id, "Error", body) // the client has gone
}

// newID returns 32 hex digits, as the ids of ONS are.
func newID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // it never fails
	return fmt.Sprintf("%X", b)
}

// reply fails if the client is known not to have got it.
func (e *exchange) reply(status int, root string, body any) error {
	return e.write(status, newID(), root, body)
}

// write never uses CDATA, which PHP and Python misread. With no root, there is no body.
func (e *exchange) write(status int, id, root string, body any) error {
	var document bytes.Buffer
	if root != "" {
		document.WriteString(xml.Header)
		start := xml.StartElement{Name: xml.Name{Space: namespace, Local: root}}
		if err := xml.NewEncoder(&document).EncodeElement(body, start); err != nil {
			return err
		}
		e.w.Header().Set("Content-Length", strconv.Itoa(document.Len()))
	}
	e.hold(document.Len())
	header := e.w.Header()
	header.Set("Content-Type", "text/xml;charset=utf-8")
	header["x-mq-request-id"] = []string{id} // Python finds it only in lower case

	control := http.NewResponseController(e.w)
	_ = control.SetWriteDeadline(time.Now().Add(e.cfg.RequestTimeout)) // on a closed socket the write fails too
	e.w.WriteHeader(status)
	_, _ = document.WriteTo(e.w) // a failure sticks
	return control.Flush()
}
