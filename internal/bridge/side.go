package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	sourceSide = "source"
	targetSide = "target"

	// callTimeout outlasts a pull that waits, and the 5 s that a broker may take to notice that it is over.
	callTimeout = pullWait + 20*time.Second
)

// side is the source or the target. Its client's errors are faults. It is safe for concurrent use.
type side struct {
	*client.Client
	name  string
	group string
}

func newSide(name string, e client.Endpoint, group string) *side {
	s := &side{name: name, group: e.Qualified(group)}
	s.Client = client.New(e, client.Options{
		Retry:   client.Retry{Times: 4, MinPause: pollPeriod, MaxPause: time.Second},
		Timeout: callTimeout,
		Explain: s.failed,
	})
	return s
}

// fault is a request's failure.
type fault struct {
	error
	side string
	// refusal is the server's answer, or nil if it gave none or was only busy.
	refusal *codec.Command
}

func (f fault) Unwrap() error { return f.error }

func (s *side) failed(err error) error {
	f := fault{error: fmt.Errorf("the %s: %w", s.name, err), side: s.name}
	r, answered := errors.AsType[*client.Refusal](err)
	if !answered {
		return f
	}
	hint := ""
	switch {
	case compat.IsACLRefusal(r.Reply):
		flag := "--from"
		if s.name == targetSide {
			flag = "--to"
		}
		hint = fmt.Sprintf("; check %s-access-key and its rights, which must cover --bridge-group %s", flag, s.group)
	case r.Reply.Code == wire.NoGroup:
		hint = "; create the group there"
	}
	f.error = fmt.Errorf("the %s answered %s with %s: %.300q%s",
		s.name, r.What, wire.DescribeCode(r.Reply.Code), r.Reply.Remark, hint)
	if !compat.IsBusy(r.Reply) {
		f.refusal = r.Reply
	}
	return f
}

// refusalOf returns the answer with which a server refused a request, or nil.
func refusalOf(err error) *codec.Command {
	f, _ := errors.AsType[fault](err)
	return f.refusal
}

// faultSide returns the side at which a request failed, or "".
func faultSide(err error) string {
	f, _ := errors.AsType[fault](err)
	return f.side
}

// ask returns the reply of a queue's broker, if that is a success.
func (s *side) ask(ctx context.Context, q Queue, req *codec.Command, what string) (*codec.Command, error) {
	reply, err := s.Call(ctx, q, req)
	if err == nil && reply.Code != codec.Success {
		return nil, s.Refused(what, reply)
	}
	return reply, err
}

func (s *side) queues(ctx context.Context, topic string, perm int32) ([]Queue, error) {
	route, err := s.Route(ctx, topic)
	if err != nil {
		return nil, err
	}
	return client.Queues(route, topic, perm), nil
}
