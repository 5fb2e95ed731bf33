package onshttp

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// These two are the limits of ONS.
	maxMessages = 16
	maxWait     = 30

	// defaultAttempts is a day of retries, at the default invisible time.
	defaultAttempts = 1 + 288
	// orderedInvisible is shorter, since a whole queue waits for it.
	orderedInvisible = time.Minute
	checkInvisible   = 10 * time.Second

	// maxHandlesSize has room for the most handles that the gateway takes at once.
	maxHandlesSize = 512 << 10
)

var errNoMessage = refuse(http.StatusNotFound, "MessageNotExist", "no new message")

// number returns a parameter of the query, which may be absent.
func (e *exchange) number(name string, absent, least, most int) (int, error) {
	text := e.query.Get(name)
	if text == "" {
		return absent, nil
	}
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < least || n > most {
		return 0, invalid("%s is %.40q; give a whole number from %d to %d", name, text, least, most)
	}
	return n, nil
}

// transCheck asks for the halves that are due for a check.
const transCheck = "pop"

func (e *exchange) isCheck() bool { return e.query.Get("trans") == transCheck }

func (e *exchange) consume() error {
	delivery, err := e.receive()
	if err != nil {
		return err
	}
	if len(delivery.Messages) == 0 {
		return errNoMessage
	}
	size := consume.SizeOf(delivery.Messages)
	if !e.link.Reserve(size) {
		e.gateway.Release(e.r.Context(), delivery)
		return e.gateway.RefuseForRoom()
	}
	e.held += size
	e.deliver(delivery)
	return nil
}

func (e *exchange) receive() (none gateway.Delivery, err error) {
	most, mostErr := e.number("numOfMessages", 1, 1, maxMessages)
	wait, waitErr := e.number("waitseconds", 0, 0, maxWait)
	if err := cmp.Or(mostErr, waitErr, e.checkRoom()); err != nil {
		return none, err
	}
	r := gateway.Receive{DefaultAttempts: defaultAttempts, Request: consume.Request{
		Subscription: leases.Subscription{Group: e.group(), Topic: e.topic},
		View:         consume.View{Filter: wire.Filter{Expression: e.query.Get("tag")}},
		Start:        consume.Oldest, Most: most, Wait: time.Duration(wait) * time.Second, Invisible: e.cfg.Invisible,
	}}
	switch trans := e.query.Get("trans"); trans {
	case "":
	case "order":
		r.Ordered = true
		r.Invisible = min(r.Invisible, orderedInvisible)
	case transCheck:
		r.Invisible = checkInvisible
		return e.gateway.ReceiveHalves(e.r.Context(), e.from, r.Request)
	default:
		return none, invalid("trans is %.40q; give order or pop, or leave it out", trans)
	}
	return e.gateway.Receive(e.r.Context(), e.from, r)
}

func (e *exchange) deliver(delivery gateway.Delivery) {
	var answer struct {
		Messages []messageXML `xml:"Message"`
	}
	for i := range delivery.Messages {
		answer.Messages = append(answer.Messages, e.messageOf(&delivery.Messages[i]))
	}
	// What is too large for the budget stays hidden. Given back, it would come first in every later poll.
	if e.reply(http.StatusOK, "Messages", answer) != nil && !e.overBudget {
		e.gateway.Release(e.r.Context(), delivery)
	}
}

// handleErrorXML needs exactly these three children, and none empty, or Python cannot read it.
type handleErrorXML struct {
	Code    string `xml:"ErrorCode"`
	Message string `xml:"ErrorMessage"`
	Handle  string `xml:"ReceiptHandle"`
}

// answerHandles acknowledges, commits or rolls back. The reply lists the handles that were refused.
func (e *exchange) answerHandles() error {
	children, err := e.readBody("ReceiptHandles", min(maxHandlesSize, e.cfg.MaxRequest))
	if err != nil {
		return err
	}
	var handles []string
	for _, child := range children {
		if child.name == "ReceiptHandle" {
			handles = append(handles, strings.TrimSpace(child.text))
		}
	}
	if len(handles) == 0 || len(handles) > consume.MaxAcks {
		return invalid("the request has %d ReceiptHandle elements; give from 1 to %d", len(handles), consume.MaxAcks)
	}
	errs, err := e.decide(handles)
	if err != nil {
		return err
	}

	var refused struct {
		Errors []handleErrorXML `xml:"Error"`
	}
	for i, err := range errs {
		if err != nil {
			r := refusalOf(err)
			refused.Errors = append(refused.Errors,
				handleErrorXML{Code: r.code, Message: "tminus: " + r.text, Handle: cmp.Or(handles[i], "(empty)")})
		}
	}
	if len(refused.Errors) > 0 {
		_ = e.reply(http.StatusNotFound, "Errors", refused) // the client has gone
	} else {
		_ = e.reply(http.StatusNoContent, "", nil)
	}
	return nil
}

// decide returns an error or nil for each handle.
func (e *exchange) decide(handles []string) (errs []error, err error) {
	trans := e.query.Get("trans")
	switch trans {
	case "", "order":
		return e.gateway.Ack(e.r.Context(), e.from, leases.Subscription{Group: e.group(), Topic: e.topic}, handles)
	case "commit", "rollback":
	default:
		return nil, invalid("trans is %.40q; give commit or rollback, or leave it out", trans)
	}
	for i, handle := range handles {
		err := e.gateway.DecideHalf(e.r.Context(), e.from, e.topic, handle, trans == "commit")
		if err != nil && i == 0 && !slices.Contains(handleProblems, gateway.ProblemOf(err)) {
			return nil, err // Node does not throw for a list of errors
		}
		errs = append(errs, err)
	}
	return errs, nil
}

var handleProblems = []gateway.Problem{gateway.BadHandle, gateway.StaleHandle}
