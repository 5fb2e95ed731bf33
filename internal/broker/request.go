package broker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/fastjson"
)

// request is a command and the way back to its sender. Its field readers keep their first error in
// err, which then takes the place of any other answer. So a handler needs to check it only
// before it changes something.
type request struct {
	*codec.Command
	conn *conn
	err  error
}

// detach returns what is needed to answer after the handler has returned.
func (r *request) detach() *request {
	return &request{Command: &codec.Command{Head: r.Head}, conn: r.conn}
}

func (r *request) text(name string) string {
	v := r.Fields.Get(name)
	if v == "" && r.err == nil {
		r.err = fmt.Errorf("%w request %d: it needs the field %s", codec.ErrMalformed, r.Code, name)
	}
	return v
}

func (r *request) int32(name string) int32 {
	n, err := r.Fields.Int32(name)
	r.err = cmp.Or(r.err, err)
	return n
}

func (r *request) int64(name string) int64 {
	n, err := r.Fields.Int64(name)
	r.err = cmp.Or(r.err, err)
	return n
}

func (r *request) int32Or(name string, absent int32) int32 {
	if r.Fields.Get(name) == "" {
		return absent
	}
	return r.int32(name)
}

func (r *request) is(name string) bool { return strings.EqualFold(r.Fields.Get(name), "true") }

// isNot reports whether a field is there and is anything but true, which Java reads as false.
func (r *request) isNot(name string) bool { return r.Fields.Get(name) != "" && !r.is(name) }

func decodeBody[T any](r *request, into *T) error {
	if err := fastjson.Unmarshal(r.Body, into); err != nil {
		return fmt.Errorf("%w body of request %d: %w", codec.ErrMalformed, r.Code, err)
	}
	return nil
}

// answer sends a reply once commit, which may be nil, is durable.
func (r *request) answer(reply *codec.Command, commit *storage.Commit) {
	if r.err != nil {
		r.fail(r.err)
		return
	}
	if r.IsOneWay() {
		return
	}
	// A longer frame would make the client close its connection.
	if limit := codec.MaxFrameSize - 64<<10; len(reply.Body) > limit {
		reply = r.Reply(codec.SystemError,
			fmt.Sprintf("the reply has %d bytes, and the limit is %d", len(reply.Body), limit))
	}
	r.conn.out.add(reply, commit)
}

// The ok methods answer with success. They return nil, for the handler to return.

func (r *request) ok(fields ...codec.Pair) error { return r.okAfter(nil, fields...) }

func (r *request) okAfter(commit *storage.Commit, fields ...codec.Pair) error {
	r.answer(r.Reply(codec.Success, "", fields...), commit)
	return nil
}

func (r *request) okBody(body []byte, fields ...codec.Pair) error {
	reply := r.Reply(codec.Success, "", fields...)
	reply.Body = body
	r.answer(reply, nil)
	return nil
}

func okJSON[T any](r *request, body T, fields ...codec.Pair) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return r.okBody(encoded, fields...)
}

// refusal is an error that has a reply code of its own.
type refusal struct {
	code   codec.Code
	remark string
}

func (e *refusal) Error() string { return e.remark }

func refuse(code codec.Code, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func codeOf(err error) codec.Code {
	if e, ok := errors.AsType[*refusal](err); ok {
		return e.code
	}
	for _, unavailable := range []error{delay.ErrFull, delay.ErrStopped, storage.ErrClosed, storage.ErrLimit} {
		if errors.Is(err, unavailable) {
			return codec.ServiceNotAvailable
		}
	}
	return codec.SystemError
}

// fail answers with an error. It is logged too if the fault is the broker's, or
// if nobody would otherwise hear of it.
func (r *request) fail(err error) {
	code := codeOf(err)
	_, refused := errors.AsType[*refusal](err)
	if !refused || r.IsOneWay() && r.Code.IsSend() || r.Code == codec.SendMessageBack {
		r.conn.b.opts.Logger.Warn("the embedded broker refused a request", "request", int(r.Code), "error", err)
	}
	// rocketmq-client-go v2.1.2 takes any reply to a send-back for success, and
	// would lose the retry. After a time-out it keeps the message.
	if r.Code == codec.SendMessageBack && code == codec.ServiceNotAvailable {
		return
	}
	r.err = nil
	r.answer(r.Reply(code, err.Error()), nil)
}

func pair(name, value string) codec.Pair { return codec.Pair{Name: name, Value: value} }
