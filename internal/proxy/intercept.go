package proxy

import (
	"context"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

// Interceptor lets a test interfere with requests. It runs on an event loop and must
// not block. It returns nil to let a request be, or a function that takes it over.
type Interceptor func(req *codec.Command) Interception

// Interception runs in a goroutine, and may wait until ctx ends. If it returns a
// reply, the client gets that. Otherwise the request is served after all if resume
// is set, and dropped if not.
type Interception func(ctx context.Context) (reply *codec.Command, resume bool)

func (s *session) intercept(f codec.Frame, h codec.Head) bool {
	f = slices.Clone(f)
	req, err := codec.Decode(f)
	if err != nil {
		return false
	}
	taken := s.p.cfg.Intercept(req)
	if taken == nil {
		return false
	}
	s.client.Charge(len(f) + workerCost)
	s.p.workers.Go(func() {
		defer s.client.Recover()
		defer s.client.Charge(-len(f) - workerCost)
		if reply, resume := taken(s.p.life); reply != nil {
			s.answer(h, reply.Code, reply.Remark, reply.Fields...)
		} else if resume {
			s.client.Post(func() {
				if !s.gone {
					s.link.forward(s.take(f, h))
				}
			})
		}
	})
	return true
}
