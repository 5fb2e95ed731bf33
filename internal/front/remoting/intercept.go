package remoting

import (
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

func (s *session) intercept(f codec.Frame, h codec.Head) bool {
	f = slices.Clone(f)
	req, err := codec.Decode(f)
	if err != nil {
		return false
	}
	taken := s.gateway.Interceptor()(req)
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
