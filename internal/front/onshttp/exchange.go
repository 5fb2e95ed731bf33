package onshttp

import (
	"crypto/md5"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
)

// exchange is a request that is being served.
type exchange struct {
	*Server
	w    http.ResponseWriter
	r    *http.Request
	link *gateway.Link

	held       int // bytes that are charged until it ends
	overBudget bool

	from  gateway.Origin
	query url.Values
	topic string // with its instance id
}

// run answers with the error, if serve returns one.
func (e *exchange) run(serve func(*exchange) error) {
	defer e.link.Recover()
	defer func() { e.link.Charge(-e.held) }()
	if err := serve(e); err != nil {
		e.fail(err)
	}
}

// serve writes the reply, unless it returns an error.
func (e *exchange) serve() error {
	if e.r.ContentLength != 0 { // the library reads on even if this request is refused
		e.setReadDeadline(time.Now().Add(e.cfg.RequestTimeout))
	}
	if e.cfg.Refusal != nil {
		return e.cfg.Refusal
	}
	if err := e.readTarget(); err != nil {
		return err
	}
	if err := e.identify(); err != nil {
		return err
	}
	switch e.r.Method {
	case http.MethodPost:
		return e.publish()
	case http.MethodGet:
		if e.query.Has("waitseconds") && e.park() {
			return nil
		}
		return e.consume()
	case http.MethodDelete:
		return e.answerHandles()
	}
	e.w.Header().Set("Allow", "GET, POST, DELETE")
	return refuse(http.StatusMethodNotAllowed, "InvalidRequestURL", "%.20q is not GET, POST or DELETE", e.r.Method)
}

func (e *exchange) setReadDeadline(t time.Time) {
	_ = http.NewResponseController(e.w).SetReadDeadline(t) // on a closed socket the read fails too
}

// readTarget takes the topic from the path as it was sent. SDKs do not escape it, and the library
// has already refused a % that starts no escape.
func (e *exchange) readTarget() (err error) {
	path := "/" + strings.TrimLeft(e.r.URL.Path, "/") // an endpoint that ends in a slash makes two
	rest, isTopic := strings.CutPrefix(path, "/topics/")
	topic, isMessages := strings.CutSuffix(rest, "/messages")
	if !isTopic || !isMessages {
		return refuse(http.StatusBadRequest, "InvalidRequestURL", "%.200q is not /topics/TOPIC/messages. "+
			"This address is for RocketMQ and ONS clients; the console and its API are at --admin", e.r.URL.Path)
	}
	if e.query, err = url.ParseQuery(e.r.URL.RawQuery); err != nil {
		return refuse(http.StatusBadRequest, "InvalidQueryString", "the query cannot be read: %v", err)
	}
	e.topic = e.inInstance(topic)
	return nil
}

func (e *exchange) inInstance(name string) string {
	return gateway.InInstance(strings.TrimSpace(e.query.Get("ns")), name)
}

func (e *exchange) group() string { return e.inInstance(e.query.Get("consumer")) }

// list records the client among the gateway's.
func (e *exchange) list(accessKey string) {
	e.link.Listed.Update(func(listed *gateway.Client) {
		listed.Version = wire.Short(e.r.UserAgent())
		listed.AccessKey = accessKey
		listed.Consumers = gateway.WithGroup(listed.Consumers, e.group())
	})
}

// hold charges bytes until the request ends. It closes a connection that goes over its budget.
func (e *exchange) hold(size int) {
	e.held += size
	if err := e.link.Guest.Charge(size); err != nil {
		e.overBudget = true
		e.link.Drop(err)
	}
}

// Write charges what is read of the body.
func (e *exchange) Write(b []byte) (int, error) {
	e.hold(len(b))
	return len(b), nil
}

// checkRoom is for new work that a client will bring again.
func (e *exchange) checkRoom() error {
	if e.link.Congested() {
		return e.gateway.RefuseForRoom()
	}
	return nil
}

// readBody returns the children of the body's root element, which must have that name.
func (e *exchange) readBody(root string, limit int) ([]element, error) {
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "InvalidArgument",
		"the request takes more than the limit of %d bytes; send less", limit)
	if e.r.ContentLength > int64(limit) {
		return nil, tooLarge
	}
	sum := md5.New()
	body := io.TeeReader(http.MaxBytesReader(e.w, e.r.Body, int64(limit)), io.MultiWriter(sum, e))
	children, err := readDocument(body, root)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "MalformedXML", "%.300v", err)
	}
	e.setReadDeadline(time.Time{})
	return children, checkDigest(e.r.Header.Get("Content-MD5"), sum.Sum(nil))
}
