package tminustest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/gateway"
)

// Request is a client's request, as a [Hook] sees it.
type Request struct {
	// Code says what is asked. Sends have three codes; see [codec.Code.IsSend].
	Code codec.Code
	// Topic and Group are empty if the request's header names none.
	Topic string
	Group string
}

// Hook chooses what happens to a request. Calls for one server come one at a time,
// and hold up its traffic: a hook must not wait, nor call the server, but it
// may remove itself.
type Hook func(Request) Fault

// Fault is a hook's choice. The zero value lets the request be.
type Fault struct{ take gateway.Interception }

// Fail answers the request with an error code, and the server does not act on it.
// Clients retry a send after [codec.ServiceNotAvailable], and give up at once after
// [codec.MessageIllegal].
func Fail(code codec.Code, remark string) Fault {
	return Fault{func(context.Context) (*codec.Command, bool) { return codec.Head{}.Reply(code, remark), false }}
}

// Stall serves the request only after d of real time. Later requests overtake it.
func Stall(d time.Duration) Fault {
	return Fault{func(ctx context.Context) (*codec.Command, bool) {
		select {
		case <-time.After(d):
			return nil, true
		case <-ctx.Done():
			return nil, false
		}
	}}
}

// Drop loses the request: nothing is done, and the client hears nothing.
func Drop() Fault {
	return Fault{func(context.Context) (*codec.Command, bool) { return nil, false }}
}

// Intercept shows every request from now on to hook, until remove is called; a call
// that has begun may outlast that. Of several hooks, the earliest that returns a
// fault decides.
func (s *Server) Intercept(hook Hook) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks = append(s.hooks, &hook)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hooks = slices.DeleteFunc(s.hooks, func(h *Hook) bool { return h == &hook })
	}
}

func (s *Server) intercept(cmd *codec.Command) gateway.Interception {
	f := cmd.Fields
	r := Request{
		Code: cmd.Code, Topic: f.Get("topic"),
		Group: cmp.Or(f.Get("consumerGroup"), f.Get("producerGroup"), f.Get("group")),
	}
	if cmd.Code.IsSend() {
		send, _ := codec.ParseSend(cmd) // the names are there even if a number is not
		r.Topic = send.Topic
		r.Group = send.Group
	}
	s.calling.Lock()
	defer s.calling.Unlock()
	s.mu.Lock()
	hooks := slices.Clone(s.hooks)
	s.mu.Unlock()
	for _, hook := range hooks {
		if fault := (*hook)(r); fault.take != nil {
			return fault.take
		}
	}
	return nil
}
